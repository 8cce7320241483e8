/**
 * The form that Fusion's plugin manager draws. `manifest.json` repeats it.
 *
 * No field has a default, which Fusion would store, and which would then outrank the field's variable.
 */

export interface SettingField {
  type: "string" | "number" | "boolean" | "enum";
  label: string;
  description: string;
  group: string;
  enumValues?: string[];
}

function field(group: string, type: SettingField["type"], label: string, description: string): SettingField {
  return { type, label, description, group };
}

export const settingsSchema: Record<string, SettingField> = {
  binaryPath: field("Hermes", "string", "Program", "A path, or a name on PATH. Blank: hermes"),
  profile: field("Hermes", "string", "Profile", "Blank: the active one"),
  model: field("Hermes", "string", "Model", "Blank: the profile's"),
  provider: field("Hermes", "string", "Provider", "Blank or auto: the profile's"),
  maxTurns: field("Limits", "number", "Model calls for a prompt", "Blank or 0: 12"),
  cliTimeoutMs: field("Limits", "number", "Time for a prompt (ms)", "Blank or 0: 5 minutes"),
  taskMaxTurns: field("Limits", "number", "Model calls for a task's prompt", "Blank or 0: at least 90"),
  taskTimeoutMs: field(
    "Limits",
    "number",
    "Time for a task's prompt (ms)",
    "Blank or 0: at least 90 minutes",
  ),
  budgetUsd: field(
    "Limits",
    "number",
    "US dollars for a session",
    "By Hermes's estimate. A model without a known price is then refused. Blank or 0: no limit",
  ),
  budgetTokens: field(
    "Limits",
    "number",
    "Tokens for a session",
    "Cached ones count too. Blank or 0: no limit",
  ),
  yolo: field(
    "Rules",
    "boolean",
    "Run commands that Hermes finds dangerous",
    "For sessions without a policy of Fusion's, such as a plain chat. It never outranks Fusion's rules",
  ),
  allowUnenforcedRules: field(
    "Rules",
    "boolean",
    "Run sessions whose rules cannot be enforced",
    "Unsafe. If Fusion's companion cannot load in Hermes, such a session runs unchecked instead of being refused",
  ),
  skipReview: field(
    "Learning",
    "boolean",
    "Skip the background review",
    "Hermes otherwise looks back at longer work, with model calls of its own, to save skills and memories",
  ),
  reviewWaitMs: field(
    "Learning",
    "number",
    "Time for the review after a session (ms)",
    "Blank or 0: 3 minutes",
  ),
  transport: {
    ...field("Connection", "enum", "Transport", "Blank or auto: whichever the session needs"),
    // An emptied field is saved as "".
    enumValues: ["", "auto", "chat", "acp", "gateway"],
  },
  coldStart: field(
    "Connection",
    "boolean",
    "Keep no spare process",
    "Saves up to 200 MB of memory. Each session then waits some seconds for Hermes to start",
  ),
  toolWaitMs: field(
    "Connection",
    "number",
    "Wait for one of Fusion's tools over MCP (ms)",
    "After it, the model is told to ask again. Blank or 0: 100 seconds",
  ),
};

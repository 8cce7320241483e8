/**
 * The form that Fusion's plugin manager draws. The build copies it to `manifest.json`.
 *
 * No field has a default, which Fusion would store, and which would then outrank the field's variable.
 */

export interface SettingField {
  type: "string" | "number" | "boolean" | "enum";
  label: string;
  description?: string;
  group?: string;
  enumValues?: string[];
  multiline?: boolean;
}

/**
 * Fusion shows a description in or beside a field, and again below it unless the field is `multiline`.
 * That flag also turns a string's field into a text area, so a string's hint goes into its label.
 */
function field(group: string, type: SettingField["type"], label: string, hint: string): SettingField {
  if (type === "string") return { type, label: `${label} (${hint})`, group };
  return { type, label, description: hint, group, multiline: type !== "enum" };
}

export const settingsSchema: Record<string, SettingField> = {
  // Fusion sorts the fields by the length of their keys, but begins with those that have no group.
  binaryPath: { type: "string", label: "Program (a path, or a name on PATH; blank: hermes)" },
  profile: field("Model", "string", "Profile", "blank: the active one"),
  model: field("Model", "string", "Model", "blank: the profile's"),
  provider: field("Model", "string", "Provider", "blank or auto: the profile's"),
  maxTurns: field("Limits", "number", "Model calls for a small job", "Blank or 0: 12"),
  cliTimeoutMs: field("Limits", "number", "Time for a small job (ms)", "Blank or 0: 5 minutes"),
  taskMaxTurns: field(
    "Limits",
    "number",
    "Model calls for a task or a chat message (taskMaxTurns)",
    "Blank or 0: at least 90",
  ),
  taskTimeoutMs: field(
    "Limits",
    "number",
    "Time for a task or a chat message (taskTimeoutMs)",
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
    "Run dangerous commands",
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

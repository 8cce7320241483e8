/** Hermes's command line, without a session. */

import type { HermesCliSettings, HermesProfileSummary, Json } from "../native/shapes.js";
import { demandType } from "./input.js";
import { cancellable, decode, encode, messageOf, native, variables } from "./native.js";

export type { HermesCliSettings, HermesProfileSummary };

/** What a user sets. A setting that is left out comes from its variable, or has its default. */
export type HermesSettings = { [Name in keyof HermesCliSettings]?: HermesCliSettings[Name] | undefined };

export interface HermesCliResult {
  body: string;
  sessionId: string;
}

export interface HermesBinaryStatus {
  available: boolean;
  binaryPath?: string;
  version?: string;
  reason?: string;
  probeDurationMs: number;
}

export type HermesErrorCode =
  | "ABORTED"
  | "AWAITING_INPUT"
  | "BUDGET_EXCEEDED"
  | "DISPOSED"
  | "EXITED"
  | "INTERNAL"
  | "INVALID_INPUT"
  | "INVALID_OUTPUT"
  | "NO_REPLY"
  | "NOT_CONFIGURED"
  | "NOT_INSTALLED"
  | "OUTPUT_TOO_LARGE"
  | "POLICY_UNENFORCEABLE"
  | "PROFILE"
  | "PROMPT_TOO_LONG"
  | "PROTOCOL"
  | "PROVIDER_ERROR"
  | "SESSION_LOST"
  | "SPAWN_FAILED"
  | "TIMEOUT"
  | "TRANSPORT_UNAVAILABLE";

/** What a failed turn rejects with. */
export interface HermesError extends Error {
  code: HermesErrorCode;
  /** With `INVALID_OUTPUT`, the model's last answer. */
  text?: string;
}

interface BinaryOptions {
  binaryPath?: string;
  timeoutMs?: number;
}

/** Each setting from `settings`, else from its environment variable, else its default. */
export function resolveCliSettings(settings?: HermesSettings): HermesCliSettings {
  const resolved = decode(native().resolveSettings(encodeSettings(settings), variables()));
  return { model: undefined, provider: undefined, profile: undefined, ...resolved };
}

export function buildHermesArgs(prompt: string, settings: HermesCliSettings, resumeId?: string): string[] {
  demandType("string", { prompt });
  demandType("string?", { resumeId });
  return native().chatArguments(prompt, encodeSettings(settings), resumeId);
}

/** The reply and the session id in the output of `hermes chat -Q`. */
export function parseHermesOutput(stdout: string, stderr: string): HermesCliResult {
  demandType("string", { stdout });
  demandType("string?", { stderr });
  const parsed = native().parseOutput(stdout, stderr ?? "");
  if (parsed) return parsed;
  const output = [stdout, stderr].filter(Boolean).map((text) => text.slice(-1000));
  const error = new Error(["hermes: missing session_id in output.", ...output].join("\n"));
  throw Object.assign(error, { code: "EXITED" });
}

/** Runs one turn of `hermes chat -q`. */
export async function invokeHermesCli(
  prompt: string,
  settings: HermesCliSettings,
  resumeId?: string,
  signal?: AbortSignal,
): Promise<HermesCliResult> {
  demandType("string", { prompt });
  demandType("string?", { resumeId });
  return cancellable(signal, (cancellation) =>
    native().invoke(prompt, encodeSettings(settings), resumeId, variables(), cancellation),
  );
}

/** Whether Hermes can be run. It never rejects. */
export async function probeHermesBinary(options?: BinaryOptions): Promise<HermesBinaryStatus> {
  const start = Date.now();
  let found;
  try {
    found = await native().probe(...binaryArguments(options, 2000));
  } catch (error) {
    found = { reason: messageOf(error) };
  }
  return { available: "version" in found, ...found, probeDurationMs: Date.now() - start };
}

export async function listHermesProfiles(options?: BinaryOptions): Promise<HermesProfileSummary[]> {
  return decode(await native().listProfiles(...binaryArguments(options, 5000)));
}

/** The folder of a profile. It throws on a name that is none. */
export function resolveHermesHome(profile?: string): string {
  demandType("string?", { profile });
  return native().homeFolder(profile, variables());
}

/** Settings are plain values. Whatever else the host keeps beside them is left out. */
export function encodeSettings(settings?: object): Json<object> {
  demandType("object?", { settings });
  const isPlain = ([, value]: [string, unknown]): boolean =>
    ["string", "number", "boolean"].includes(typeof value);
  return encode(Object.fromEntries(Object.entries(settings ?? {}).filter(isPlain)));
}

function binaryArguments(
  options: BinaryOptions | undefined,
  limit: number,
): [string, number, Record<string, string>] {
  demandType("string?", { binaryPath: options?.binaryPath });
  const timeoutMs = Number(options?.timeoutMs);
  return [options?.binaryPath?.trim() || "hermes", timeoutMs > 0 ? timeoutMs : limit, variables()];
}

/** Refuses bad input, always with the code `INVALID_INPUT`. */

import type { HermesErrorCode } from "./cli.js";

export function failure(code: HermesErrorCode, message: string): Error {
  return Object.assign(new Error(`hermes: ${message}`), { code });
}

export function demand(holds: boolean, problem: string): void {
  if (!holds) throw failure("INVALID_INPUT", problem);
}

/** Checks values by their `typeof`. Each is named by its key, and may be missing if `type` ends in `?`. */
export function demandType(
  type: `${"string" | "function" | "object"}${"" | "?"}`,
  values: Record<string, unknown>,
): void {
  const wanted = type.replace("?", "");
  for (const [name, value] of Object.entries(values)) {
    const holds = value == null ? type !== wanted : typeof value === wanted;
    demand(holds, `\`${name}\` must be ${wanted === "object" ? "an" : "a"} ${wanted}`);
  }
}

export function demandSignal(signal: AbortSignal | undefined): void {
  demand(!signal || typeof signal.addEventListener === "function", "`signal` must be an AbortSignal");
}

/** Runs code that only reads the caller's values, so that whatever it throws is their fault. */
export function reading<T>(what: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    const [problem] = String(cause instanceof Error ? cause.message : cause).split("\n");
    throw Object.assign(failure("INVALID_INPUT", `${what} cannot be used: ${problem}`), { cause });
  }
}

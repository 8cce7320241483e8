/** The one door to the addon. */

import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import type * as Native from "../native/index.cjs";

let loaded: typeof Native | undefined;

/** The addon. It loads on first use, so that importing the package is cheap and cannot fail. */
export function native(): typeof Native {
  return (loaded ??= createRequire(import.meta.url)("../native/index.cjs") as typeof Native);
}

/** The folder that this package is installed in. */
export function packageFolder(): string {
  return fileURLToPath(new URL("..", import.meta.url));
}

/** An environment for the addon, which cannot see what worker threads or Bun write to `process.env`. */
export function variables(env: Record<string, string | undefined> = process.env): Record<string, string> {
  const entries = Object.entries(env).filter(([, value]) => value != null);
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value)]));
}

/** Runs native work that `signal` cancels. */
export async function cancellable<T>(
  signal: AbortSignal | undefined,
  work: (cancellation: Native.Cancellation) => Promise<T>,
): Promise<T> {
  const cancellation = new (native().Cancellation)();
  const cancel = (): void => cancellation.cancel();
  if (signal?.aborted) cancel();
  signal?.addEventListener("abort", cancel);
  try {
    return await work(cancellation);
  } finally {
    signal?.removeEventListener("abort", cancel);
  }
}

/** JSON for the addon, which takes no lone surrogates. */
export function encode(value: unknown): string {
  return JSON.stringify(value, (_, part: unknown) => (typeof part === "string" ? part.toWellFormed() : part));
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

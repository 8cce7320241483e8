/** The one door to the addon. */

import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import type * as Native from "../native/index.cjs";
import type { Json } from "../native/shapes.js";
import { demandSignal, reading } from "./input.js";

const PACKAGE = "@fusion-plugin-examples/hermes-runtime";

/** Repeats a `HERMES_BIN` that we have set for Fusion's model picker, which is then no setting of ours. */
export const PICKER_MARK = "FUSION_HERMES_PICKER_BIN";

let loaded: typeof Native | undefined;

/** The addon. It loads on first use, so that importing the package is cheap and cannot fail. */
export function native(): typeof Native {
  return (loaded ??= load(join(packageFolder(), "native", "index.cjs")));
}

function load(loader: string): typeof Native {
  try {
    return createRequire(loader)(loader) as typeof Native;
  } catch (error) {
    throw notInstalled(
      `${PACKAGE} has no working addon for ${process.platform}-${process.arch} (${whyNotLoaded(error)}). ` +
        "Install a release's tarball for this platform, or install Rust and run " +
        "`npm install && npm run build` in a clone of it",
    );
  }
}

/** The loader chains an error for each place that it tried. Most only say that nothing was there. */
function whyNotLoaded(error: unknown): string {
  for (let link = error; link instanceof Error; link = link.cause) {
    if (!link.message.startsWith("Cannot find ")) return link.message.replace(/\n.*/s, "");
  }
  return "none is installed";
}

/** The folder that this package is installed in. From inside a bundle, it is found as an import would be. */
export function packageFolder(): string {
  // A CommonJS bundle has an empty `import.meta`.
  const here = import.meta.url ? fileURLToPath(import.meta.url) : __filename;
  const isOurs = (folder: string): boolean => existsSync(join(folder, "bin", "fusion-hermes.js"));
  const above = join(here, "..", "..");
  if (isOurs(above)) return above;
  const places = createRequire(here).resolve.paths(PACKAGE) ?? [];
  const installed = places.map((place) => join(place, PACKAGE)).find(isOurs);
  if (installed) return installed;
  throw notInstalled(
    `${PACKAGE} is bundled into ${here}, and a bundle cannot hold its addon. ` +
      `Install the package in ${dirname(here)} or a folder above it`,
  );
}

function notInstalled(message: string): Error {
  return Object.assign(new Error(message), { code: "NOT_INSTALLED" });
}

/** An environment for the addon, which cannot see what worker threads or Bun write to `process.env`. */
export function variables(env: Record<string, string | undefined> = process.env): Record<string, string> {
  const isForPicker = (name: string): boolean =>
    name === PICKER_MARK || (name === "HERMES_BIN" && env.HERMES_BIN === env[PICKER_MARK]);
  const entries = Object.entries(env).filter(([name, value]) => value != null && !isForPicker(name));
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value)]));
}

/** Runs native work that `signal` cancels. */
export async function cancellable<T>(
  signal: AbortSignal | undefined,
  work: (cancellation: Native.Cancellation) => Promise<T>,
): Promise<T> {
  demandSignal(signal);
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

/** JSON for the addon, which takes no lone surrogates. `value` must have the shape that the export declares. */
export function encode<T>(value: NoInfer<T>): Json<T> {
  const wellFormed = (_: string, part: unknown): unknown =>
    typeof part === "string" ? part.toWellFormed() : part;
  return reading("a value", () => JSON.stringify(value, wellFormed)) as Json<T>;
}

/** The value in JSON from the addon, in the shape that the export declares. */
export function decode<T>(json: Json<T>): T {
  return JSON.parse(json) as T;
}

/** It never throws, whatever the host's code has thrown. */
export function messageOf(error: unknown): string {
  try {
    return String(error instanceof Error ? error.message : error);
  } catch {
    return "a value that cannot be shown as text";
  }
}

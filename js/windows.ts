/** For programs that spawn Hermes themselves on Windows. Sessions do not go through this. */

import { demand, demandType } from "./input.js";
import { native } from "./native.js";

type Environment = Record<string, string | undefined>;

export interface HermesLaunchSpec {
  command: string;
  args: string[];
  windowsVerbatimArguments?: boolean;
  resolvedBinaryPath?: string;
}

export interface HermesLaunchDependencies {
  platform?: string;
  env?: Environment;
  /** Gives the output of `where BINARY`. */
  runWhere?(binary: string, env: Environment): Promise<string | undefined> | string | undefined;
}

const CACHE_LIMIT = 32;
/** Hermes may be installed at any time, so a miss is not believed for long. */
const MISS_LIFE_MS = 30_000;
const WHERE_TIMEOUT_MS = 5000;

const cache = new Map<string, { path: string | undefined; expires: number }>();

export async function resolveHermesBinaryPath(
  binary: string,
  { platform = process.platform, env = process.env, runWhere }: HermesLaunchDependencies = {},
): Promise<string | undefined> {
  demandType("string", { binary });
  if (platform !== "win32") return undefined;
  if (/[\\/:]/.test(binary)) return binary;
  const key = JSON.stringify([binary, variable(env, "PATH"), variable(env, "PATHEXT")]);
  const known = runWhere ? undefined : cache.get(key);
  if (known && known.expires > Date.now()) return known.path;

  const listing = await (async () => (runWhere ?? where)(binary, env))().catch(() => undefined);
  const path = native().pickExecutable(listing ?? "", variable(env, "PATHEXT")) ?? undefined;
  if (!runWhere) {
    cache.set(key, { path, expires: path ? Infinity : Date.now() + MISS_LIFE_MS });
    for (const old of [...cache.keys()].slice(0, -CACHE_LIMIT)) cache.delete(old);
  }
  return path;
}

export async function resolveHermesLaunch(
  binary: string,
  args: readonly string[],
  dependencies: HermesLaunchDependencies = {},
): Promise<HermesLaunchSpec> {
  demand(Array.isArray(args) && args.every((arg) => typeof arg === "string"), "`args` must list strings");
  const resolvedBinaryPath = await resolveHermesBinaryPath(binary, dependencies);
  if (resolvedBinaryPath === undefined) return { command: binary, args: [...args] };
  const batch = native().batchArguments(resolvedBinaryPath, [...args]);
  if (!batch) return { command: resolvedBinaryPath, args: [...args], resolvedBinaryPath };
  const command = variable(dependencies.env ?? process.env, "COMSPEC") || "cmd.exe";
  return { command, args: batch, windowsVerbatimArguments: true, resolvedBinaryPath };
}

export function escapeWindowsShellCommand(command: string): string {
  demandType("string", { command });
  return native().escapeCommand(command);
}

export function escapeWindowsShellArgument(argument: string): string {
  demandType("string", { argument });
  return native().escapeArgument(argument);
}

export function __resetHermesLaunchCacheForTests(): void {
  cache.clear();
}

function variable(env: Environment, name: string): string | undefined {
  return Object.entries(env).find(([key]) => key.toUpperCase() === name)?.[1];
}

async function where(binary: string, env: Environment): Promise<string> {
  const { execFile } = await import("node:child_process");
  return new Promise((resolve) => {
    execFile("where", [binary], { env, timeout: WHERE_TIMEOUT_MS, windowsHide: true }, (_, stdout) =>
      resolve(stdout),
    );
  });
}

/** Where the project's files are, and how its scripts run a step. */

import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("../..", import.meta.url));
export const cache = join(root, ".cache");
export const windows = process.platform === "win32";

/**
 * The `package.json` in a folder.
 * @param {string} folder
 */
export function readManifest(folder) {
  return JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
}

/** The oldest Rust that builds the crate, such as `1.89`. */
export function minimumRust() {
  return readFileSync(join(root, "Cargo.toml"), "utf8").match(/^rust-version = "(.*)"/m)?.[1];
}

/** @param {string} text */
export function announce(text) {
  console.error(`==> ${text}`);
}

/**
 * Runs a program in the project's folder, and exits if it fails.
 * @param {string} program
 * @param {string[]} args
 * @param {import("node:child_process").SpawnSyncOptions} [options]
 */
export function run(program, args, options = {}) {
  // On Windows npm is a batch file, which only a shell runs.
  const shell = windows && program === "npm";
  // Progress goes to stderr, which leaves stdout to `npm pack` and to replies.
  const { status, error } = spawnSync(program, args, {
    cwd: root,
    stdio: ["ignore", 2, 2],
    shell,
    ...options,
  });
  if (error) console.error(`Could not run ${program}: ${error.message}. Is it installed and on PATH?`);
  if (status !== 0) process.exit(status ?? 1);
}

/**
 * Runs a command of cargo that compiles. napi names the target, and only a command that does so too
 * shares the dependencies that napi has compiled.
 * @param {string} command
 * @param {string[]} args
 * @param {import("node:child_process").SpawnSyncOptions} [options]
 */
export function cargo(command, args, options) {
  run("cargo", [command, "--locked", "--target", hostTarget(), ...args], options);
}

/** Rust's name for this machine. */
export function hostTarget() {
  return execFileSync("rustc", ["--print", "host-tuple"], { encoding: "utf8" }).trim();
}

/**
 * Runs a command of the development dependencies, installing those first if need be.
 * @param {string} command
 * @param {string[]} args
 * @param {import("node:child_process").SpawnSyncOptions} [options]
 */
export function runDependency(command, args, options = {}) {
  const path = join(root, "node_modules", ".bin", windows ? `${command}.cmd` : command);
  if (!existsSync(path)) {
    announce("Installing the development dependencies");
    run("npm", ["ci", "--ignore-scripts", "--include=dev"]);
  }
  run(windows ? `"${path}"` : path, args, { shell: windows, ...options });
}

/** The targets that a release has an addon for, and how each addon is built. */

import { dirname, join, resolve } from "node:path";
import { program } from "../../testkit/programs.js";
import { root, run } from "./project.js";

/** Each of Rust's targets, with the name under which the addon's loader knows its platform. */
export const PLATFORMS = new Map([
  ["aarch64-apple-darwin", "darwin-arm64"],
  ["aarch64-unknown-linux-gnu", "linux-arm64-gnu"],
  ["x86_64-apple-darwin", "darwin-x64"],
  ["x86_64-pc-windows-msvc", "win32-x64-msvc"],
  ["x86_64-unknown-linux-gnu", "linux-x64-gnu"],
  ["x86_64-unknown-linux-musl", "linux-x64-musl"],
]);

/** The oldest glibc that Node 20 runs on. */
export const GLIBC = "2.28";

const VARIABLES = {
  // Users then need no Visual C++ runtime.
  CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: "-C target-feature=+crt-static",
  // Node has loaded musl already, and Rust cannot link it into a library.
  CARGO_TARGET_X86_64_UNKNOWN_LINUX_MUSL_RUSTFLAGS: "-C target-feature=-crt-static",
  MACOSX_DEPLOYMENT_TARGET: "11.0",
};

/**
 * Builds an addon that needs no more of its system than Node does, and gives the path of the library.
 * On Linux, Zig compiles the C and links, because it can do so for any version of the C library.
 * @param {string} target
 * @param {{ debug?: boolean, args?: string[], env?: NodeJS.ProcessEnv }} [options]
 */
export function buildAddon(target, { debug = false, args = [], env = process.env } = {}) {
  const flags = ["--locked", "--package", "fusion-hermes-node", "--profile", debug ? "dev" : "dist", ...args];
  if (process.platform === "linux") {
    const zigbuild = program("zigbuild");
    const versioned = target.endsWith("linux-gnu") ? `${target}.${GLIBC}` : target;
    run(zigbuild, ["rustc", "--target", versioned, ...flags], {
      env: { ...env, ...VARIABLES, CARGO_ZIGBUILD_PYTHON_PATH: join(dirname(zigbuild), "python") },
    });
  } else {
    run("cargo", ["build", "--target", target, ...flags], { env: { ...env, ...VARIABLES } });
  }
  const folder = debug ? "debug" : "dist";
  return resolve(root, env.CARGO_TARGET_DIR ?? "target", target, folder, libraryName(target));
}

/** @param {string} target */
function libraryName(target) {
  if (target.includes("windows")) return "fusion_hermes_node.dll";
  return `libfusion_hermes_node.${target.includes("apple") ? "dylib" : "so"}`;
}

/** Builds the addons of other platforms on Linux x64, with a Rust from conda-forge. */

import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { announce, root } from "../../scripts/lib/project.js";
import { buildAddon } from "../../scripts/lib/targets.js";
import { fromCondaForge, installOnce } from "../programs.js";

const RUST = ["rust", "rust-src", "rust-std-x86_64-unknown-linux-gnu", "rust-std-aarch64-unknown-linux-gnu"];

/**
 * The path of a debug addon.
 * @param {string} target
 */
export function crossBuild(target) {
  const packages = RUST.map((name) => `${name}=1.94.0`);
  const rust = fromCondaForge("cross-rust", packages, ["--no-deps"]);
  announce(`Building the addon for ${target}`);
  const hasStandardLibrary = RUST.includes(`rust-std-${target}`);
  const mingw = filesForMingw();
  const exports = target.includes("windows") ? ["--", `-Clink-arg=${join(mingw, "addon.def")}`] : [];
  return buildAddon(target, {
    debug: true,
    args: hasStandardLibrary ? [] : ["-Zbuild-std=std,panic_unwind", ...exports],
    env: {
      ...process.env,
      PATH: [join(rust, "bin"), process.env.PATH].join(delimiter),
      CARGO_TARGET_DIR: join(root, "target/cross"),
      // It lets a stable Rust build its standard library.
      RUSTC_BOOTSTRAP: "1",
      LIBNODE_PATH: mingw,
    },
  });
}

/**
 * For MinGW, napi links to a `libnode`, although it looks up Node's symbols as it loads. And
 * cargo-zigbuild drops Rust's list of exports.
 */
function filesForMingw() {
  const files = {
    "libnode.dll": "",
    "libnode.a": "!<arch>\n",
    "addon.def": "EXPORTS\nnapi_register_module_v1\n",
  };
  return installOnce("libnode", files, (folder) => {
    mkdirSync(folder);
    for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  });
}

/** Makes the crate something that the fuzz targets can link. */

import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "./project.js";

const subject = join(root, "fuzz/subject");

/**
 * The addon is a `cdylib` and nothing else, since cargo does no link-time optimisation for a crate
 * that is also an `rlib`. So `fuzz/subject` gets a manifest of its own, for the same sources and
 * the same versions of their dependencies.
 */
export function writeSubject() {
  const manifest = readFileSync(join(root, "Cargo.toml"), "utf8");
  const library = manifest.replace('crate-type = ["cdylib"]', 'path = "../../src/lib.rs"');
  mkdirSync(subject, { recursive: true });
  update("Cargo.toml", library);
  // `cargo fuzz` sets this flag for every crate. Setting it here lets a plain check see the hooks too.
  update("build.rs", 'fn main() { println!("cargo::rustc-cfg=fuzzing"); }');
  copyFileSync(join(root, "Cargo.lock"), join(root, "fuzz/Cargo.lock"));
}

/**
 * Leaves a file that is right untouched, or cargo would build the crate again.
 * @param {string} name
 * @param {string} text
 */
function update(name, text) {
  const path = join(subject, name);
  if (!existsSync(path) || readFileSync(path, "utf8") !== text) writeFileSync(path, text);
}

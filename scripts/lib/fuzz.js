/** Makes the crate something that the fuzz targets can link. */

import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "./project.js";

/**
 * The addon is a `cdylib` and nothing else, since cargo does no link-time optimisation for a crate
 * that is also an `rlib`. So `fuzz/subject` gets a manifest of its own, for the same sources and
 * the same versions of their dependencies.
 */
export function writeSubject() {
  const manifest = readFileSync(join(root, "Cargo.toml"), "utf8");
  const library = manifest.replace('crate-type = ["cdylib"]', 'path = "../../src/lib.rs"');
  mkdirSync(join(root, "fuzz/subject"), { recursive: true });
  writeFileSync(join(root, "fuzz/subject/Cargo.toml"), library);
  // `cargo fuzz` sets this flag for every crate. Setting it here lets a plain check see the hooks too.
  writeFileSync(join(root, "fuzz/subject/build.rs"), 'fn main() { println!("cargo::rustc-cfg=fuzzing"); }');
  copyFileSync(join(root, "Cargo.lock"), join(root, "fuzz/Cargo.lock"));
}

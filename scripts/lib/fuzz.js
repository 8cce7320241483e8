/** The fuzz targets, which are a workspace of their own so that only they need libFuzzer. */

import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "./project.js";

/** Gives the fuzz targets the same versions of the dependencies as the library has. */
export function shareLockFile() {
  copyFileSync(join(root, "Cargo.lock"), join(root, "fuzz/Cargo.lock"));
}

/** Builds the addon into `native/` and the TypeScript into `dist/`. */

import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { announce, minimumRust, root, runDependency } from "./project.js";

/** @param {{ debug?: boolean }} [options] */
export function build({ debug = false } = {}) {
  if (spawnSync("cargo", ["--version"]).error) {
    console.error(
      `Building needs Rust ${minimumRust()} or later, and \`cargo\` is not on PATH. See https://rustup.rs`,
    );
    process.exit(1);
  }
  announce("Building the addon (a first build takes a few minutes)");
  const output = ["--output-dir", "native", "--js", "index.cjs", "--dts", "index.d.cts"];
  runDependency("napi", [
    "build",
    "--platform",
    "--package",
    "fusion-hermes-node",
    ...output,
    ...(debug ? [] : ["--release"]),
  ]);

  announce("Building the TypeScript");
  runDependency("tsc", []);
  // As one file, the entry is imported in a fraction of the time.
  const bundle = ["--bundle", "--format=esm", "--platform=node", "--target=node20", "--log-level=warning"];
  runDependency("esbuild", ["js/index.ts", "--outfile=dist/index.js", ...bundle]);
  const types = readFileSync(join(root, "dist/index.d.ts"), "utf8").replaceAll('"./', '"./dist/');
  writeFileSync(join(root, "index.d.ts"), `// Generated from js/index.ts by \`npm run build\`.\n${types}`);
}

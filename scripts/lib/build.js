/** Builds the addon into `native/` and the TypeScript into `dist/`. */

import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { announce, minimumRust, root, runDependency } from "./project.js";

const SHAPES_HEAD = `// Generated from the Rust types that binding/src/json.rs lists.

/** The JSON text of a \`T\`. The property exists only for the type checker. */
export type Json<T> = string & { readonly shape: T };

export type Variables = Record<string, string>;

`;

/** It exists while the addon in `native/` is a debug build. */
const DEBUG_MARK = join(root, "target/native-is-debug");

/** Whether `native/` holds an optimised addon. */
export function isOptimised() {
  const folder = join(root, "native");
  const hasAddon = existsSync(folder) && readdirSync(folder).some((name) => name.endsWith(".node"));
  return hasAddon && !existsSync(DEBUG_MARK);
}

/** The quick build, unless that would take the place of an optimised addon that someone may be using. */
export function buildQuickly() {
  build({ debug: !isOptimised() });
}

/** @param {{ debug?: boolean }} [options] */
export function build({ debug = false } = {}) {
  if (spawnSync("cargo", ["--version"]).error) {
    console.error(
      `Building needs Rust ${minimumRust()} or later, and \`cargo\` is not on PATH. See https://rustup.rs`,
    );
    process.exit(1);
  }
  const [kind, minutes] = debug ? ["debug", 2] : ["optimised", 4];
  announce(`Building the ${kind} addon. A first build takes about ${minutes} minutes on two cores`);
  announce("Cargo is silent for the second half of that time, while it compiles fusion-hermes itself");
  const output = ["--output-dir", "native", "--js", "index.cjs", "--dts", "index.d.cts"];
  runDependency("napi", [
    "build",
    "--platform",
    "--package",
    "fusion-hermes-node",
    ...output,
    ...(debug ? [] : ["--release"]),
  ]);
  mkdirSync(dirname(DEBUG_MARK), { recursive: true });
  if (debug) writeFileSync(DEBUG_MARK, "");
  else rmSync(DEBUG_MARK, { force: true });

  announce("Building the TypeScript");
  writeShapes();
  runDependency("tsc", []);
  // As one file, the entry is imported in a fraction of the time.
  const bundle = ["--bundle", "--format=esm", "--platform=node", "--target=node20", "--log-level=warning"];
  const { version } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  const entry = ["js/index.ts", "--outfile=dist/index.js", `--define:VERSION=${JSON.stringify(version)}`];
  runDependency("esbuild", [...entry, ...bundle]);
  writeManifest();
  const types = readFileSync(join(root, "dist/index.d.ts"), "utf8").replaceAll('"./', '"./dist/');
  writeFileSync(join(root, "index.d.ts"), `// Generated from js/index.ts by \`npm run build\`.\n${types}`);
}

/** Writes `manifest.json`, which Fusion reads before it loads the plugin, from the plugin's own manifest. */
function writeManifest() {
  const print = 'console.log(JSON.stringify((await import("./dist/index.js")).default.manifest, null, 2))';
  const text = execFileSync(process.execPath, ["--input-type=module", "--eval", print], { cwd: root });
  writeFileSync(join(root, "manifest.json"), text);
  runDependency("prettier", ["--write", "--log-level=warn", "manifest.json"]);
}

/** Writes the types of the JSON that crosses to the addon, and has the addon's signatures import them. */
function writeShapes() {
  const shapes = SHAPES_HEAD + createRequire(import.meta.url)("../../native/index.cjs").typeDeclarations();
  writeFileSync(join(root, "native/shapes.d.ts"), shapes);
  const layout = ["--tab-width=4", "--print-width=1000", "--quote-props=as-needed"];
  runDependency("prettier", [
    "--write",
    "--log-level=warn",
    "--ignore-path=",
    ...layout,
    "native/shapes.d.ts",
  ]);

  // A name that is declared twice, or used and not declared, is then an error of `tsc`.
  const names = [...shapes.matchAll(/^export \w+ (\w+)/gm)].map(([, name]) => name);
  const signatures = join(root, "native/index.d.cts");
  const imports = `import type { ${names.join(", ")} } from "./shapes.js" with { "resolution-mode": "import" };`;
  writeFileSync(signatures, `${imports}\n${readFileSync(signatures, "utf8")}`);
}

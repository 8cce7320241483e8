/** `npm run lint`: every formatter, linter and type checker. */

import { buildQuickly } from "./lib/build.js";
import { program } from "../testkit/programs.js";
import { announce, cargo, run, runDependency } from "./lib/project.js";

announce("Checking the Rust");
run("cargo", ["fmt", "--all", "--check"]);
// The fuzz targets' one feature compiles libFuzzer, which a check does not need.
cargo("clippy", ["--workspace", "--all-targets", "--no-default-features", "--", "--deny", "warnings"]);

// The build generates the addon's types, and checks `js/` against them.
buildQuickly();
announce("Checking the TypeScript and the scripts");
runDependency("tsc", ["--project", "scripts"]);
runDependency("oxlint", ["--deny-warnings"]);
runDependency("prettier", ["--check", "**/*.{js,ts}", "!index.d.ts"]);

announce("Checking the Python");
run(program("ruff"), ["check", "--no-cache"]);
run(program("ruff"), ["format", "--check", "--no-cache"]);
run(program("mypy"), ["--strict", "--cache-dir", ".cache/mypy/cache", "python"]);

/** `npm run lint`: every formatter, linter and type checker. */

import { join } from "node:path";
import { build } from "./lib/build.js";
import { shareLockFile } from "./lib/fuzz.js";
import { program } from "../testkit/programs.js";
import { announce, root, run, runDependency } from "./lib/project.js";

announce("Checking the Rust");
run("cargo", ["fmt", "--check"]);
run("cargo", ["clippy", "--locked", "--all-targets", "--", "--deny", "warnings"]);

announce("Checking the fuzz targets");
shareLockFile();
run("cargo", ["fmt", "--check"], { cwd: join(root, "fuzz") });
run(
  "cargo",
  ["clippy", "--target-dir", "../target", "--config", "profile.dev.opt-level=0", "--", "--deny", "warnings"],
  {
    cwd: join(root, "fuzz"),
  },
);

// The build generates the addon's types, and checks `js/` against them.
build();
announce("Checking the TypeScript and the scripts");
runDependency("tsc", ["--project", "scripts"]);
runDependency("oxlint", ["--deny-warnings"]);
runDependency("prettier", ["--check", "**/*.{js,ts}", "!index.d.ts"]);

announce("Checking the Python");
run(program("ruff"), ["check", "--no-cache"]);
run(program("ruff"), ["format", "--check", "--no-cache"]);
run(program("mypy"), ["--strict", "--cache-dir", ".cache/mypy/cache", "companion"]);

/** `npm test`: builds, installs the real programs, and runs both suites. Arguments go to vitest. */

import { build } from "./lib/build.js";
import { PROGRAMS, program } from "../testkit/programs.js";
import { announce, run, runDependency } from "./lib/project.js";

build();
for (const name of /** @type {(keyof typeof PROGRAMS)[]} */ (Object.keys(PROGRAMS))) {
  if (name !== "ruff" && name !== "mypy") program(name);
}

announce("Running the Rust tests");
run("cargo", ["test", "--locked"], { stdio: "inherit" });
announce("Running the tests against real programs");
runDependency("vitest", ["run", ...process.argv.slice(2)], { stdio: "inherit" });

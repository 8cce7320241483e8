/** `npm test`: builds, installs the real programs, and runs both suites. Arguments go to vitest. */

import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { buildQuickly, isOptimised } from "./lib/build.js";
import { announce, cargo, root, runDependency } from "./lib/project.js";

// The programs are installed while Rust compiles.
const installed = once(fork(join(root, "scripts/install.js")), "exit");
buildQuickly();
process.on("exit", () => {
  if (!isOptimised()) announce("The addon was built for testing. `npm run build` makes the optimised one");
});

announce("Running the Rust tests");
cargo("test", [], { stdio: "inherit" });

const [code] = await installed;
if (code !== 0) process.exit(1);
announce("Running the tests against real programs");
runDependency("vitest", ["run", ...process.argv.slice(2)], { stdio: "inherit" });

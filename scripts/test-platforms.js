/** `npm run test:full -- platforms`: checks and runs each other platform, as far as Linux x64 can. */

import { join } from "node:path";
import { announce, root, run, runDependency } from "./lib/project.js";

for (const script of ["lint-platforms.js", "package.js"])
  run(process.execPath, [join(root, "scripts", script)]);
announce("Running the other platforms, and rehearsing a release");
// The files build and install what they need, into the same folders.
runDependency("vitest", ["run", "--mode", "platforms", "--maxWorkers=1"], { stdio: "inherit" });

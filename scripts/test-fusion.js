/** `FUSION_BIN=/path/to/fn npm run test:fusion`. Arguments go to vitest. */

import { buildQuickly } from "./lib/build.js";
import { NO_FUSION, fusionBin } from "../testkit/fusion-server.js";
import { program } from "../testkit/programs.js";
import { runDependency } from "./lib/project.js";

if (!fusionBin) {
  console.error(NO_FUSION);
  process.exit(2);
}

buildQuickly();
program("hermes-0.19.0");
program("hermes-no-extras");
runDependency("vitest", ["run", "--mode=fusion", ...process.argv.slice(2)], {
  stdio: "inherit",
  env: { ...process.env, FUSION_BIN: fusionBin },
});

/** `FUSION_BIN=/path/to/fn npm run test:fusion`. Arguments go to vitest. */

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { buildForChecks } from "./lib/build.js";
import { program } from "../testkit/programs.js";
import { runDependency } from "./lib/project.js";

const fusion = process.env.FUSION_BIN && resolve(process.env.INIT_CWD ?? "", process.env.FUSION_BIN);
if (!fusion || !existsSync(fusion)) {
  console.error(
    "Set FUSION_BIN to the path of Fusion's `fn` command, and run this with a Node that suits it.",
  );
  process.exit(2);
}

buildForChecks();
program("hermes-0.19.0");
program("hermes-no-extras");
runDependency("vitest", ["run", "--mode=fusion", ...process.argv.slice(2)], {
  stdio: "inherit",
  env: { ...process.env, FUSION_BIN: fusion },
});

/** `npm run soak [-- SEED]`: the long form of the test of faults under load. */

import { build } from "./lib/build.js";
import { MAIN } from "../testkit/matrix.js";
import { hermes } from "../testkit/programs.js";
import { announce, runDependency } from "./lib/project.js";

const seed = process.argv[2] ?? `${Date.now() % 1_000_000}`;

build();
hermes(MAIN);
announce(`Soaking with the seed ${seed}, which takes up to half an hour`);
runDependency("vitest", ["run", "--reporter=verbose", "soak"], {
  stdio: "inherit",
  env: {
    ...process.env,
    TEST_MATRIX: "full",
    SOAK_SEED: seed,
    SOAK_FAKE_TURNS: "10000",
    SOAK_REAL_TURNS: "200",
  },
});

/** `npm run test:full [-- PART...]`: all that takes too long for CI, on an optimised build. */

import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { build } from "./lib/build.js";
import { announce, root } from "./lib/project.js";

/** Each part's script, and its arguments. */
const PARTS = new Map([
  ["matrix", ["test.js", "--exclude=**/{soak,live}.full.ts"]],
  ["live", ["test.js", "live.full.ts"]],
  ["soak", ["soak.js"]],
  ["platforms", ["test-platforms.js"]],
  ["bench", ["bench.js"]],
]);

const given = process.argv.slice(2);
const unknown = given.find((name) => !PARTS.has(name));
if (unknown !== undefined) {
  console.error(`There is no part "${unknown}". The parts are: ${[...PARTS.keys()].join(", ")}.`);
  process.exit(2);
}

const results = [];
for (const [name, [script = "", ...args]] of PARTS) {
  if (given.length > 0 && !given.includes(name)) continue;
  const start = Date.now();
  // The other parts build for themselves, and the tests keep an optimised addon that they find.
  if (name === "matrix") build();
  const { status, signal } = spawnSync(process.execPath, [join(root, "scripts", script), ...args], {
    stdio: "inherit",
    env: { ...process.env, TEST_MATRIX: "full" },
  });
  if (signal) process.exit(1);
  if (status !== 0) process.exitCode = 1;
  const minutes = ((Date.now() - start) / 60_000).toFixed(1);
  results.push(`${name} ${status === 0 ? "passed" : "FAILED"} in ${minutes} min`);
}
for (const result of results) announce(result);

/** `node scripts/install.js [NAME...]`: installs pinned programs, by default those that the tests run. */

import { once } from "node:events";
import { fork } from "node:child_process";
import { isInstalled, program, programsOfTests } from "../testkit/programs.js";

const given = /** @type {import("../testkit/programs.js").ProgramName[]} */ (process.argv.slice(2));

if (given.length > 0) {
  for (const name of given) program(name);
} else {
  // An install mostly waits for the network, so each gets a process of its own.
  const missing = programsOfTests().filter((name) => !isInstalled(name));
  const ends = await Promise.all(missing.map((name) => once(fork(process.argv[1] ?? "", [name]), "exit")));
  if (ends.some(([code]) => code !== 0)) process.exit(1);
}

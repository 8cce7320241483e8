/** What the MCP server adds to Node's start, and to a run of the real Claude Code. */

import { execFile, execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { startWorkerServer } from "../testkit/mcp.js";
import { program } from "../testkit/programs.js";
import { makeScratch } from "../testkit/scratch.js";
import { configureWorkers } from "../testkit/clis.js";
import { startProvider } from "../testkit/provider.js";
import { median, race, report, round, time } from "./measure.js";

const scratch = makeScratch();
const model = await startProvider(() => "Done.");
const claude = program("claude");
const env = { ...scratch.env, ...configureWorkers(scratch.home, model.url), CLAUDE_BIN: claude };
const place = { env, cwd: scratch.project };

for (let count = 0; count < 500; count++) writeFileSync(join(scratch.project, `file-${count}`), "");
execFileSync("git", ["init", "--quiet"], place);
execFileSync("git", ["add", "."], place);

/** @type {(file: string, args: string[], input?: string) => Promise<unknown>} */
function run(file, args, input) {
  const running = promisify(execFile)(file, args, place);
  running.child.stdin?.end(input);
  return running;
}

const starts = [];
const bareStarts = [];
for (let count = 0; count < 20; count++) {
  const begin = performance.now();
  const server = await startWorkerServer(place);
  await server.request("tools/list");
  starts.push(performance.now() - begin);
  await server.close();
  bareStarts.push(await time(() => run(process.execPath, ["--eval=0"])));
}
report("tools listed after start", {
  value: median(starts),
  unit: " ms",
  atMost: 150,
  from: `${round(median(starts) / median(bareStarts))}× an empty Node program`,
});

const server = await startWorkerServer(place);
const { delegated, bare } = await race(30, {
  async delegated() {
    const { error } = await server.call("claude_delegate", { task: "Hello." });
    if (error) throw new Error(error);
  },
  bare: () => run(claude, ["-p", "--output-format=json"], "Hello."),
});
report("delegation ÷ claude -p, in 500 files", {
  value: delegated / bare,
  unit: "×",
  atMost: 1.05,
  from: `${round(delegated)} ms, ${round(bare)} ms`,
});

await server.close();
model.close();
scratch.remove();

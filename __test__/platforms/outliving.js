/** Has Hermes answer through a shim that it starts, ends the session, and prints what is still running. */

import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { HermesRuntimeAdapter } from "@fusion-plugin-examples/hermes-runtime";

const read = (file) => readFileSync(join(process.env.HERMES_HOME, "plugins", file), "utf8");

writeFileSync("answer.cmd", "@echo Hello.\r\n");
execFileSync(process.execPath, [
  process.argv[2],
  "setup",
  "--yes",
  "--shim",
  "--command",
  resolve("answer.cmd"),
]);

const { session } = await new HermesRuntimeAdapter().createSession({ systemPrompt: "" });
await session.prompt("Hello");
const reply = session.state.messages.at(-1).content;
await session.dispose();

const { port } = JSON.parse(read("hermes-shim/settings.json")).options;
const shim = await fetch(`http://127.0.0.1:${port}/proof/any`).then(
  ({ ok }) => ok,
  () => false,
);
console.log(JSON.stringify({ reply, shim, child: isRunning(Number(read("leaver/pid"))) }));

function isRunning(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** A session ends as Hermes's own would: the profile's hooks run, and no file stays behind. */

import { spawn } from "node:child_process";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { root } from "../../scripts/lib/project.js";
import { never } from "../../testkit/chat.js";
import { MAIN, TRANSPORTS, cases, makeWorld, shell } from "../../testkit/world.js";

const PLUGIN = `import os
def register(ctx):
    ctx.register_hook("on_session_finalize", lambda **_: open(os.environ["HOME"] + "/finalized", "w").close())
`;
const taskEnv = { DEPLOY_KEY: "made-up-secret" };

/** Runs a command, which makes Hermes save its shell's variables in a file, and then ends in one way. */
const ENDS = {
  async dispose(world, settings) {
    const { session, say } = await world.open(settings, { taskEnv });
    world.script(shell("true"), "Done.");
    await say("Work.");
    await session.dispose();
  },
  async abort(world, settings) {
    const { session, say } = await world.open(settings, { taskEnv });
    world.script(shell("true"), () => (session.abort(), never()));
    await expect(say("Work.")).rejects.toMatchObject({ code: "ABORTED" });
  },
  async exit(world, settings) {
    world.script(shell("true"), "Done.");
    await inHost(world, settings, "process.exit();").ended;
  },
  async kill(world, settings) {
    const { host, ended } = inHost(world, settings, "");
    world.script(shell("true"), () => (host.kill("SIGKILL"), never()));
    await ended;
  },
};

function inHost(world, settings, last) {
  const source = `import { HermesRuntimeAdapter } from ${JSON.stringify(join(root, "dist/index.js"))};
    const runtime = new HermesRuntimeAdapter(${JSON.stringify(settings)});
    const { session } = await runtime.createSession(${JSON.stringify({ taskEnv })});
    await session.prompt("Work.");${last}`;
  const host = spawn(process.execPath, ["--input-type=module", "--eval", source], { cwd: world.project });
  const ended = new Promise((resolve) => host.on("exit", resolve));
  // The watchdog tidies up after the host, and ends with the files.
  return { host, ended: ended.then(() => expect.poll(() => readdirSync(world.env.TMPDIR)).toEqual([])) };
}

const ALL = Object.keys(ENDS).flatMap((end) => TRANSPORTS.map((transport) => [end, transport]));
const isUsual = ([end, transport]) => end === "dispose" && transport === "acp";

test.each(
  cases(
    ALL.filter(isUsual),
    ALL.filter((each) => !isUsual(each)),
  ),
)("after %s over %s the profile's hook has run, and no temporary file is left", async (end, transport) => {
  const world = await makeWorld(MAIN, { config: { plugins: { enabled: ["witness"] } } });
  world.addPlugin("witness", PLUGIN);
  await ENDS[end](world, { transport, yolo: true });

  const files = readdirSync(world.root, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));
  expect(files.filter((file) => readFileSync(file).includes(taskEnv.DEPLOY_KEY))).toEqual([]);
  expect(readdirSync(world.env.TMPDIR)).toEqual([]);
  expect(files).toContain(join(world.home, "finalized"));
});

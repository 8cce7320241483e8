/** What a spare saves. `FURTHER_HERMES` names another Hermes to measure. */

import { execFile } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import plugin, { HermesRuntimeAdapter } from "../dist/index.js";
import { root } from "../scripts/lib/project.js";
import { MAIN } from "../testkit/matrix.js";
import { startModel } from "../testkit/model.js";
import { hermes } from "../testkit/programs.js";
import { configureHermes, makeScratch } from "../testkit/scratch.js";
import { readySpare } from "../testkit/spare.js";
import { report, round, sample, time } from "./measure.js";

const run = promisify(execFile);
const binary = hermes(MAIN);
const scratch = makeScratch();
let modelTime = 0;
const model = await startModel(() => sleep(modelTime, "Hello."));
configureHermes(scratch.hermesHome, model.url);
process.env = { ...scratch.env, HERMES_BIN: binary, HERMES_COLD_START: "" };

const newFolder = () => mkdtempSync(join(scratch.project, "task-"));
/** A task's session, with as many tools as Fusion's chat has, and a rule to enforce. */
const TASK = {
  taskId: "KB-1",
  customTools: Array.from({ length: 38 }, (_, number) => ({
    name: `fn_tool_${number}`,
    description: "It does one of Fusion's jobs. ".repeat(20),
    execute: () => ({ content: [] }),
  })),
  actionGateContext: {
    agentId: "agent-1",
    permissionPolicy: { rules: { git_write: /** @type {const} */ ("block") } },
    createApprovalRequest: async () => ({}),
  },
};

/**
 * The time from `createSession` to the reply.
 * @param {object} settings
 * @param {object} [options]
 */
async function firstReply(settings, options) {
  const [start, adapter] = [performance.now(), new HermesRuntimeAdapter(settings, {})];
  const { session } = await adapter.createSession({ cwd: newFolder(), ...options });
  await session.prompt("Hello");
  const reply = performance.now() - start;
  await session.dispose();
  return reply;
}

/**
 * Measures once the spare is ready, so that making it slows no contender.
 * @param {() => Promise<number>} measure
 */
const atRest = (measure) => () => readySpare().then(measure);

/** @type {(name: string, value: number, base: number, atMost?: number) => void} */
const ratio = (name, value, base, atMost) =>
  report(name, { value: value / base, unit: "×", atMost, from: `${round(value)} ÷ ${round(base)} ms` });

await firstReply({});
const first = await sample(5, {
  bare: atRest(() => time(() => run(binary, ["chat", "-q", "Hello", "-Q"], { cwd: newFolder() }))),
  plain: atRest(() => firstReply({})),
  task: atRest(() => firstReply({}, TASK)),
});
ratio("First reply in a spare ÷ hermes chat -q", first.plain, first.bare, 0.3);
ratio("  with Fusion's tools and rules", first.task, first.bare, 0.3);
report("The memory of a spare", { value: (await readySpare()).kilobytes / 1024, unit: " MB" });

/**
 * How long eight sessions in a row take until they are disposed, beyond the model's own time.
 * @param {boolean} coldStart
 */
async function task(coldStart) {
  let waited = 0;
  for (let count = 0; count < 8; count++) {
    waited += (await time(() => firstReply({ coldStart }, TASK))) - modelTime;
  }
  return waited;
}
modelTime = 2000;
const cold = await atRest(() => task(true))();
ratio("Eight sessions in a row ÷ the same cold", await task(false), cold, 0.4);
await plugin.hooks.onUnload();
ratio("  where no spare waits for the first", await task(false), cold, 0.4);
await plugin.hooks.onUnload();

/** @param {boolean} coldStart */
function oneShot(coldStart) {
  const source = `import { HermesRuntimeAdapter } from ${JSON.stringify(join(root, "dist/index.js"))};
    const { session } = await new HermesRuntimeAdapter({ coldStart: ${coldStart} }).createSession({});
    await session.prompt("Hello");
    await session.dispose();`;
  return time(() => run(process.execPath, ["--input-type=module", "--eval", source], { cwd: newFolder() }));
}
const whole = await sample(3, { cold: () => oneShot(true), usual: () => oneShot(false) });
ratio("A one-shot program ÷ the same without spares", whole.usual, whole.cold, 1.02);

model.close();
scratch.remove();

/** What the package costs its host: time on the event loop and at the bridge, and memory. */

import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { Worker } from "node:worker_threads";
import plugin, { HermesRuntimeAdapter, parseHermesOutput } from "../dist/index.js";
import { program } from "../testkit/programs.js";
import { root } from "../scripts/lib/project.js";
import { configureHermes, makeScratch } from "../testkit/scratch.js";
import { median, race, report, round, sample } from "./measure.js";

const run = promisify(execFile);
const hermes = program("hermes-0.19.0");
const scratch = makeScratch();
process.env = { ...scratch.env };
const customTools = [{ name: "fn_note", execute: () => ({ content: [] }) }];

/** @param {string} file */
async function importTime(file) {
  const source = `const start = performance.now(); await import(${JSON.stringify(file)}); console.log(performance.now() - start)`;
  return Number((await run(process.execPath, ["--input-type=module", "--eval", source])).stdout);
}
writeFileSync(join(scratch.root, "empty.mjs"), "");
const imports = await sample(21, {
  empty: () => importTime(join(scratch.root, "empty.mjs")),
  ours: () => importTime(join(root, "dist/index.js")),
});
report("Import, over an empty module", {
  value: imports.ours - imports.empty,
  unit: " ms",
  atMost: 15,
  from: `${round(imports.ours)} − ${round(imports.empty)} ms`,
});

/** @param {number} megabytes */
function parsing(megabytes) {
  const output = `  ┊ review diff\r\n${"\u001b[1mA line\u001b[0m of\tthe reply, 語\n".repeat((megabytes << 20) / 32)}`;
  return () => parseHermesOutput(output, "session_id: a");
}
const parsed = await race(9, { small: parsing(1), large: parsing(10) });
report("Parsing 10 MB ÷ 1 MB (10 is linear)", {
  value: parsed.large / parsed.small,
  unit: "×",
  atMost: 12,
  from: `${round(parsed.large)} ÷ ${round(parsed.small)} ms`,
});

// On this thread, the model's own work would count as ours.
const model = new Worker(
  `import(${JSON.stringify(join(root, "testkit/model.js"))})
    .then(({ startModel }) => startModel(() => ({ text: Array(600).fill("語".repeat(100)) })))
    .then(({ url }) => require("node:worker_threads").parentPort.postMessage(url))`,
  { eval: true },
);
configureHermes(scratch.hermesHome, (await once(model, "message"))[0]);

/** @param {() => Promise<unknown>} work */
async function longestHold(work) {
  const delay = monitorEventLoopDelay({ resolution: 1 });
  globalThis.gc?.();
  await sleep(200);
  delay.enable();
  await work();
  delay.disable();
  return delay.max / 1e6;
}
const holds = await sample(3, {
  bare: () => longestHold(() => run(hermes, ["chat", "-q", "Hello", "-Q"], { cwd: scratch.project })),
  ours: () =>
    longestHold(async () => {
      await plugin.hooks.onLoad({});
      for (const transport of /** @type {const} */ (["chat", "acp"])) {
        const runtime = new HermesRuntimeAdapter({ binaryPath: hermes, transport });
        const { session } = await runtime.createSession({ cwd: scratch.project });
        await session.prompt("Hello");
        await session.dispose();
      }
    }),
});
await model.terminate();
report("Longest hold of the event loop, two long turns", {
  value: holds.ours,
  unit: " ms",
  atMost: 10,
  from: `${round(holds.bare)} ms beside a bare Hermes`,
});

// 100 MB, in messages of 10 kB.
const entries = Array.from({ length: 10_000 }, (_, number) => ({
  message: {
    role: number % 2 ? "assistant" : "user",
    content: [{ text: `${number} `.padEnd(10_000, "語x") }],
  },
}));
const { longLog } = await sample(5, {
  longLog: () =>
    longestHold(async () => {
      await sleep(5);
      const runtime = new HermesRuntimeAdapter({ binaryPath: hermes });
      const { session } = await runtime.createSession({
        cwd: scratch.project,
        sessionManager: { getBranch: () => entries },
      });
      await session.dispose();
      await sleep(5);
    }),
});
entries.length = 0;
report("  opening a session on a chat log of 100 MB", { value: longLog, unit: " ms", atMost: 50 });

// An empty package beside the launcher shows the stand-in as a Hermes with both extras.
const agent = join(scratch.root, "venv/bin/hermes");
const libraries = join(scratch.root, "venv/lib/python/site-packages");
for (const folder of ["hermes_cli", "plugins", "acp", "mcp", "../../../bin"])
  mkdirSync(join(libraries, folder), { recursive: true });
writeFileSync(join(libraries, "hermes_cli/__init__.py"), "");
symlinkSync(realpathSync(join(hermes, "../python")), join(agent, "../python"));
writeFileSync(agent, `#!${join(agent, "../python")}\n${readFileSync(join(root, "bench/agent.py"))}`, {
  mode: 0o755,
});
Object.assign(process.env, { HERMES_BIN: agent, HERMES_HOME: scratch.hermesHome });

/** @type {(prompt: string, options?: object) => Promise<import("../js/index.js").HermesSession>} */
async function ask(prompt, options) {
  const { session } = await new HermesRuntimeAdapter().createSession({
    cwd: scratch.project,
    customTools,
    ...options,
  });
  await session.prompt(prompt);
  return session;
}
/** @type {(prompt: string, options?: object) => Promise<number>} */
async function timed(prompt, options) {
  const session = await ask(prompt, options);
  await session.dispose();
  return Number(session.messages[1]?.content);
}

async function settledMemory() {
  await sleep(200);
  globalThis.gc?.();
  return process.memoryUsage.rss();
}
const idle = [await ask("nothing")];
const before = await settledMemory();
while (idle.length <= 50) idle.push(await ask("nothing"));
report("Growth of the host for each idle session", {
  value: ((await settledMemory()) - before) / 50 / 2 ** 20,
  unit: " MB",
  atMost: 1,
  from: "50 sessions",
});
await Promise.all(idle.map((session) => session.dispose()));

const talker = await ask("nothing");
const ways = await race(301, {
  prompt: () => talker.prompt("nothing"),
  run: () => talker.run("nothing"),
  stream: async () => {
    for await (const event of talker.stream("nothing")) void event;
  },
});
await talker.dispose();
for (const way of /** @type {const} */ (["run", "stream"])) {
  report(`What ${way} adds to a follow-up by prompt`, {
    value: ways[way] - ways.prompt,
    unit: " ms",
    atMost: 1,
    from: `${round(ways[way])} − ${round(ways.prompt)} ms`,
  });
}

report("A host tool call, there and back", { value: await timed("tool"), unit: " ms", atMost: 2 });
// Git writes need approval, so each line is parsed.
const actionGateContext = { agentId: "a", permissionPolicy: { rules: { command_execution: "allow" } } };
report("The gate: the check and the report of a call", {
  value: await timed("gate", { actionGateContext }),
  unit: " ms",
  atMost: 2,
});
report("  with a command line of 100 kB", {
  value: await timed("long", { actionGateContext }),
  unit: " ms",
  atMost: 50,
});
const starts = [];
while (starts.length < 9) starts.push(await timed("start"));
report("Loading the companion", { value: median(starts), unit: " ms", atMost: 10 });

scratch.remove();

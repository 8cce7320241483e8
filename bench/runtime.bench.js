/** What a turn costs after a cold start, beside real Hermes on a model that answers at once. */

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import plugin, { HermesRuntimeAdapter, probeHermesBinary } from "../dist/index.js";
import { startModel, textOf } from "../testkit/model.js";
import { program } from "../testkit/programs.js";
import { configureHermes, makeScratch } from "../testkit/scratch.js";
import { startOnTerminal } from "../testkit/terminal.js";
import { median, race, report, round, sample, time } from "./measure.js";

const run = promisify(execFile);
const hermes = program("hermes-0.19.0");
const scratch = makeScratch();
const model = await startModel(({ messages }) =>
  // A background review is never answered.
  textOf(messages.at(-1)).startsWith("Review the") ? new Promise(() => {}) : "Hello.",
);
configureHermes(scratch.hermesHome, model.url);
configureHermes(join(scratch.hermesHome, "profiles/learner"), model.url, { memory: { nudge_interval: 1 } });
process.env = { ...scratch.env, HERMES_BIN: hermes };

/** As many as Fusion's chat has. */
const customTools = Array.from({ length: 38 }, (_, number) => ({
  name: `fn_tool_${number}`,
  description: "It does one of Fusion's jobs. ".repeat(20),
  execute: () => ({ content: [] }),
}));
/** @param {number} value */
const ms = (value) => `${round(value)} ms`;

/**
 * The time from `createSession` to the reply, and to the end of `dispose`.
 * @param {object} settings
 * @param {Partial<import("../js/index.js").AgentRuntimeOptions>} [options]
 */
async function turn(settings, options) {
  const start = performance.now();
  const { session } = await new HermesRuntimeAdapter(settings).createSession({
    cwd: scratch.project,
    ...options,
  });
  await session.prompt("Hello");
  const reply = performance.now() - start;
  await session.dispose();
  return { reply, whole: performance.now() - start };
}

/** The least that a client of `hermes acp` can do for one reply. */
async function minimalAcp() {
  const start = performance.now();
  const child = spawn(hermes, ["acp"], { cwd: scratch.project, stdio: ["pipe", "pipe", "ignore"] });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  /** @type {(method: string, params: object) => Promise<{ sessionId?: string }>} */
  const call = async (method, params) => {
    child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: method, method, params })}\n`);
    for (;;) {
      const { id, result } = JSON.parse((await lines.next()).value);
      if (id === method) return result;
    }
  };
  await call("initialize", { protocolVersion: 1, clientCapabilities: {} });
  const { sessionId } = await call("session/new", { cwd: scratch.project, mcpServers: [] });
  await call("session/prompt", { sessionId, prompt: [{ type: "text", text: "Hello" }] });
  const reply = performance.now() - start;
  child.kill();
  await once(child, "exit");
  return reply;
}

/** @type {number[]} */
const wholeTurns = [];
const first = await sample(9, {
  bare: () => time(() => run(hermes, ["chat", "-q", "Hello", "-Q"], { cwd: scratch.project })),
  chat: () => turn({}).then(({ reply, whole }) => (wholeTurns.push(whole), reply)),
  minimalAcp,
  acp: async () => (await turn({ transport: "acp" })).reply,
  tools: async () => (await turn({}, { customTools })).reply,
});
/** @type {(name: string, value: number, atMost: number, base?: number) => void} */
const ratio = (name, value, atMost, base = first.bare) =>
  report(name, { value: value / base, unit: "×", atMost, from: `${ms(value)} ÷ ${ms(base)}` });
ratio("A turn, until Hermes is gone ÷ hermes chat -q", median(wholeTurns.slice(1)), 1.02);
ratio("First reply on chat ÷ hermes chat -q", first.chat, 0.7);
ratio("First reply with 38 tools (ACP) ÷ hermes chat -q", first.tools, 0.7);
ratio("First reply on ACP ÷ a minimal ACP client", first.acp, 1.05, first.minimalAcp);

/** @type {object[]} */
const entries = [];
const sessionManager = {
  getBranch: () => entries,
  appendMessage: (/** @type {object} */ message) => entries.push({ message }),
  appendCustomEntry: (/** @type {string} */ customType, /** @type {unknown} */ data) =>
    entries.push({ customType, data }),
};
const { followUp } = await sample(15, {
  followUp: async () => (await turn({}, { customTools, sessionManager })).whole,
});
await plugin.hooks.onUnload();
report("hermes chat -q ÷ a follow-up chat message", {
  value: first.bare / followUp,
  unit: "×",
  atLeast: 20,
  from: `${ms(first.bare)} ÷ ${ms(followUp)}`,
});

const terminal = startOnTerminal(["chat"], scratch.project);
await terminal.shows("> ");
const typed = await race(15, {
  followUp: async () => {
    terminal.type("Again\r");
    await terminal.shows("Hello.");
    await terminal.shows("> ");
  },
});
terminal.type("/exit\r");
await terminal.exited;
report("hermes chat -q ÷ a follow-up at the terminal", {
  value: first.bare / typed.followUp,
  unit: "×",
  atLeast: 20,
  from: `${ms(first.bare)} ÷ ${ms(typed.followUp)}`,
});

/** @param {boolean} skipReview */
async function disposal(skipReview) {
  const adapter = new HermesRuntimeAdapter({ profile: "learner", skipReview });
  const { session } = await adapter.createSession({ cwd: scratch.project, taskId: "KB-1", customTools });
  await session.prompt("Hello");
  const spent = await time(session.dispose);
  await plugin.hooks.onUnload();
  return spent;
}
const disposed = await sample(7, { reviewing: () => disposal(false), plain: () => disposal(true) });
ratio("dispose with a review pending ÷ without", disposed.reviewing, 1, disposed.plain);

const probe = await race(9, {
  bare: () => run(hermes, ["--version"]),
  ours: () => probeHermesBinary({ binaryPath: hermes, timeoutMs: 60_000 }),
});
report("hermes --version ÷ a repeated probe", {
  value: probe.bare / probe.ours,
  unit: "×",
  atLeast: 100,
  from: `${ms(probe.bare)} ÷ ${ms(probe.ours)}`,
});

model.close();
scratch.remove();

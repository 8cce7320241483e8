/** Many turns at once, with faults drawn from a seed. `npm run soak` runs the long form. */

import { execFile } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, onTestFinished, test } from "vitest";
import plugin, { HermesRuntimeAdapter } from "../../dist/index.js";
import { textOf } from "../../testkit/model.js";
import { zombies } from "../../testkit/processes.js";
import { MAIN, enterScratch, makeWorld, shell } from "../../testkit/world.js";

const { SOAK_SEED = "1", SOAK_FAKE_TURNS = "320", SOAK_REAL_TURNS = "16" } = process.env;
const HALF_AN_HOUR = { timeout: 1_800_000 };
/** Over 9,000 turns, a leak of little more than 1 kB a turn would exceed this. */
const MEMORY_SLACK = 10e6;
const LONG_REPLY = "word ".repeat(20_000);
const LONG_LOG = Array.from({ length: 1000 }, () => ({
  message: { role: "assistant", content: LONG_REPLY },
}));

test(`${SOAK_FAKE_TURNS} turns over fakes, 32 at a time`, HALF_AN_HOUR, async () => {
  const scratch = enterScratch();
  scratch.fake(`require(${JSON.stringify(join(import.meta.dirname, "../../testkit/faulty-hermes.cjs"))})`);
  const faults = {
    none: 120,
    badBytes: 10,
    logFlood: 6,
    orphan: 10,
    killed: 10,
    halfLine: 10,
    stall: 10,
    stubborn: 3,
    flood: 1,
    toolFlood: 1,
    abort: 20,
  };
  await soak(scratch, { turns: Number(SOAK_FAKE_TURNS), lanes: 32, faults, timeout: 2000, delay: 600 });
});

test(`${SOAK_REAL_TURNS} turns over real Hermes, 8 at a time`, HALF_AN_HOUR, async () => {
  const otherwise = ({ messages }) => {
    // The kit keeps each request, which would pass for a leak.
    world.requests.length = 0;
    const [token, fault] = textOf(messages.findLast(({ role }) => role === "user"))
      .split(/\s/)
      .slice(-2);
    if (fault === "stall") return shell("sleep 600");
    return fault === "refused" ? { error: [401, "No."] } : token;
  };
  const world = await makeWorld(MAIN, { otherwise });
  delete process.env.HERMES_COLD_START;
  const faults = { none: 10, refused: 2, stall: 2, abort: 3, kill: 2 };
  await soak(world, { turns: Number(SOAK_REAL_TURNS), lanes: 8, faults, timeout: 20_000, delay: 15_000 });
});

/** The codes with which each fault may end. `undefined` is the right reply. */
const ENDINGS = {
  killed: ["EXITED"],
  halfLine: ["EXITED"],
  flood: ["OUTPUT_TOO_LARGE"],
  toolFlood: ["OUTPUT_TOO_LARGE"],
  refused: ["PROVIDER_ERROR"],
  stall: ["TIMEOUT", "ABORTED"],
  stubborn: ["TIMEOUT", "ABORTED"],
  abort: [undefined, "ABORTED"],
  kill: [undefined, "EXITED"],
};

async function soak(scratch, { turns, lanes, faults, timeout, delay }) {
  const deck = Object.entries(faults).flatMap(([fault, weight]) => Array(weight).fill(fault));
  const tally = {};

  /** One session of up to `count` turns. Returns how many it took. */
  async function converse(name, count, draw) {
    const script = Array.from({ length: Math.min(count, 1 + draw(8)) }, () => deck[draw(deck.length)]);
    const isTimed = script.some((fault) => ENDINGS[fault]?.includes("TIMEOUT")) && draw(2) === 0;
    const settings = { transport: ["chat", "acp"][draw(2)], cliTimeoutMs: isTimed ? timeout : 600_000 };
    let heard;
    if (draw(8) === 0) await giveUpOnAStart();
    const { session } = await new HermesRuntimeAdapter(settings, {}).createSession({
      cwd: scratch.project,
      taskEnv: { SOAK_SESSION: name },
      onText(text) {
        heard += text;
        throw Object.create(null);
      },
    });
    for (const [index, fault] of script.entries()) {
      const token = `${name}-${index}`;
      heard = "";
      const turn = session.prompt(`${token} ${["abort", "kill"].includes(fault) ? "none" : fault}`);
      const ending = turn.then(
        () => undefined,
        (error) => error,
      );
      if (fault === "kill" || (ENDINGS[fault]?.includes("ABORTED") && !isTimed)) {
        const isRunning = await Promise.race([ending.then(() => false), sleep(draw(delay), true)]);
        if (fault !== "kill") await session.abort();
        else if (isRunning) killHermes(scratch, name);
      }
      const error = await ending;
      const allowed = [...(ENDINGS[fault] ?? [undefined]), ...(isTimed ? ["TIMEOUT"] : [])];
      expect(allowed, `${token} ${fault} over ${settings.transport}: ${error}`).toContain(error?.code);
      if (!error) expect([heard, session.messages.at(-1).content]).toEqual([token, token]);
      tally[error?.code ?? "replied"] = (tally[error?.code ?? "replied"] ?? 0) + 1;
    }
    await session.dispose();
    return script.length;
  }

  /** Disposes of a session while Hermes is starting. Its log is too long to be read whole. */
  async function giveUpOnAStart() {
    const options = { cwd: scratch.project, sessionManager: { getBranch: () => LONG_LOG } };
    const { session } = await new HermesRuntimeAdapter({ transport: "acp" }, {}).createSession(options);
    await session.dispose();
  }

  async function round(label, count) {
    const lane = async (number) => {
      const draw = seeded(`${SOAK_SEED}${label}${number}`);
      let left = Math.floor((count + number) / lanes);
      while (left > 0) left -= await converse(`${label}${number}x${left}x`, left, draw);
    };
    await Promise.all(Array.from({ length: lanes }, (_, number) => lane(number)));
    await plugin.hooks.onUnload();
    await expect.poll(scratch.processes).toEqual([]);
  }

  // Node takes SIGCHLD over whenever it starts a child of its own.
  const children = setInterval(() => execFile("true"), 100);
  onTestFinished(() => clearInterval(children));
  // The first tenth starts the threads and fills the caches.
  const opening = Math.max(turns / 10, lanes);
  await round("a", opening);
  const before = await footprint();
  await round("b", turns - opening);
  clearInterval(children);
  await expect.poll(zombies).toEqual([]);
  await expect.poll(async () => (await footprint()).descriptors).toBeLessThanOrEqual(before.descriptors);
  const after = await footprint();
  console.log({ tally, before, after });
  expect(readdirSync(scratch.env.TMPDIR).filter((name) => name.startsWith("fusion-hermes"))).toEqual([]);
  expect(after.memory - before.memory).toBeLessThan(MEMORY_SLACK);
  expect(tally.replied).toBeGreaterThan(turns / 5);
}

function killHermes(scratch, session) {
  for (const { pid, command } of scratch.processes(`SOAK_SESSION=${session}`)) {
    try {
      if (command.includes("bin/hermes")) process.kill(pid, "SIGKILL");
    } catch {
      // It ended by itself meanwhile.
    }
  }
}

async function footprint() {
  setFlagsFromString("--expose-gc");
  // This kind also gives the empty part of V8's heap back.
  runInNewContext("gc")({ type: "major", execution: "sync", flavor: "last-resort" });
  await sleep(1000);
  return {
    descriptors: readdirSync("/dev/fd").length,
    memory: process.memoryUsage.rss(),
    heap: process.memoryUsage().heapTotal,
  };
}

/** Whole numbers below a bound, the same for the same seed. */
function seeded(seed) {
  let state = [...seed].reduce((sum, letter) => Math.imul(sum ^ letter.charCodeAt(0), 16_777_619), 1);
  return (bound) => {
    state = Math.imul(state, 1_664_525) + 1_013_904_223;
    return Math.floor(((state >>> 0) / 2 ** 32) * bound);
  };
}

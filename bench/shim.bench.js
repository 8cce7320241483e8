/** What the shim saves over a bare `claude -p`, and what it and the gateway cost. */

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { configure } from "../testkit/clis.js";
import { startProvider } from "../testkit/provider.js";
import { program } from "../testkit/programs.js";
import { root } from "../scripts/lib/project.js";
import { makeScratch } from "../testkit/scratch.js";
import { median, race, report, round, time } from "./measure.js";

/** A live model and Hermes's tools leave at least this between requests, in which `claude` starts. */
const PAUSE = 1000;

const scratch = makeScratch();
const provider = await startProvider();
const env = {
  ...configure("claude", scratch, provider.url),
  // The bare `claude` gets no handicap from the user's hooks or from side requests.
  CLAUDE_CONFIG_DIR: join(scratch.root, "claude"),
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
};

/** @param {string[]} flags */
async function serve(...flags) {
  const args = [join(root, "bin/hermes-shim-http.js"), "--port=0", ...flags];
  const child = spawn(process.execPath, args, { env, stdio: ["ignore", "pipe", "ignore"] });
  const [greeting] = await once(child.stdout, "data");
  return {
    url: String(greeting).match(/http:\/\/[\d.:]+/)?.[0] ?? "",
    pid: child.pid,
    megabytes: () => Number(execFileSync("ps", ["-o", "rss=", "-p", `${child.pid}`], { env })) / 1024,
    stop: () => (child.kill(), once(child, "close")),
  };
}

/** @type {(command: string, ...args: string[]) => Promise<void>} */
async function run(command, ...args) {
  const child = spawn(command, args, { env, cwd: scratch.project, stdio: ["ignore", "pipe", "inherit"] });
  const [, [code]] = await Promise.all([text(child.stdout), once(child, "close")]);
  if (code !== 0) throw new Error(`${command} failed`);
}

/** @type {(server: { url: string }, body: string, headers?: Record<string, string>) => Promise<string>} */
async function chat({ url }, body, headers) {
  const sent = request(`${url}/v1/chat/completions`, { method: "POST", headers }).end(body);
  const [response] = await once(sent, "response");
  const answer = await text(response);
  if (response.statusCode !== 200) throw new Error(answer);
  provider.requests.length = 0;
  return answer;
}

/** A request whose `length` messages, made odd, end with the user's. */
function conversation(length = 1, fields = {}, content = "word ".repeat(40)) {
  const roles = Array.from({ length: length | 1 }, (_, index) => (index % 2 ? "assistant" : "user"));
  return JSON.stringify({ messages: roles.map((role) => ({ role, content })), ...fields });
}

/**
 * As `race`, with a pause before each run.
 * @template {string} Name
 * @param {number} rounds
 * @param {Record<Name, () => unknown>} contenders
 * @returns {Promise<Record<Name, number>>}
 */
async function paced(rounds, contenders) {
  const entries = Object.entries(contenders).map(([name, work]) => ({ name, work, times: [0] }));
  for (let count = 0; count <= rounds; count++) {
    for (const { work, times } of entries) times[count] = await sleep(PAUSE).then(() => time(work));
  }
  const medians = entries.map(({ name, times }) => [name, median(times.slice(1))]);
  return Object.fromEntries(medians);
}

/** @type {(name: string, ours: number, theirs: number, atMost?: number) => void} */
const ratio = (name, ours, theirs, atMost) =>
  report(name, { value: ours / theirs, unit: "×", atMost, from: `${round(ours)} ms, ${round(theirs)} ms` });

/** @type {(name: string, ours: number, theirs: number, atMost: number) => void} */
const added = (name, ours, theirs, atMost) =>
  report(name, {
    value: ours - theirs,
    unit: " ms",
    atMost,
    from: `${round(ours / theirs)}×: ${round(ours)} ms, ${round(theirs)} ms`,
  });

/** @type {(name: string, atMost: number, times: { long: number, short: number }) => void} */
const growth = (name, atMost, { long, short }) => ratio(`1,000 ÷ 100 messages, ${name}`, long, short, atMost);

const [one, hundred, thousand] = [conversation(), conversation(100), conversation(1000)];

async function overClaude() {
  const shim = await serve("--command", program("claude"));
  const parameters = { type: "object", properties: { path: { type: "string" } } };
  const tools = Array.from({ length: 30 }, (_, index) => ({
    type: "function",
    function: { name: `tool_${index}`, description: "word ".repeat(200), parameters },
  }));
  provider.respond = ({ raw }) =>
    raw.includes("tool_0") ? { calls: [["tool_0", { path: "a" }]] } : "Hello.";
  const times = await paced(9, {
    bare: () => run(program("claude"), "-p", "Hi"),
    plain: () => chat(shim, one),
    tools: () => chat(shim, conversation(1, { tools })),
  });
  ratio("request ÷ claude -p", times.plain, times.bare, 0.5);
  ratio("request with 30 tools ÷ claude -p", times.tools, times.bare, 0.5);
  const { rushed } = await race(20, { rushed: () => chat(shim, one) });
  ratio("requests back to back ÷ claude -p", rushed, times.bare, 0.5);
  // A conversation keeps its process, so only these pay for a start each.
  let opened = 0;
  const { unrelated } = await race(20, { unrelated: () => chat(shim, conversation(1, {}, `${++opened}`)) });
  ratio("the same, each opening a conversation ÷ claude -p", unrelated, times.bare);
  growth("claude", 3, await paced(5, { short: () => chat(shim, hundred), long: () => chat(shim, thousand) }));

  provider.respond = ({ raw }) => ({ text: Array(50).fill(raw.match(/mark-\d+;/)?.[0]) });
  const marks = Array.from({ length: 16 }, (_, index) => `mark-${index};`);
  const streams = await Promise.all(marks.map((mark) => chat(shim, conversation(1, { stream: true }, mark))));
  const mixed = marks.filter(
    (mark, index) => streams[index]?.match(/mark-\d+;/g)?.join("") !== mark.repeat(50),
  );
  report("mixed streams, of 16 at once", { value: mixed.length, unit: "", atMost: 0 });
  await shim.stop();
}

async function overNothing() {
  const reply = ["-c", "echo Hello."];
  const shim = await serve("--command", "sh", "--", ...reply);
  const times = await race(300, { shim: () => chat(shim, one), bare: () => run("sh", ...reply) });
  added("time added to a trivial command", times.shim, times.bare, 2);
  growth(
    "the shim alone",
    10,
    await race(50, { short: () => chat(shim, hundred), long: () => chat(shim, thousand) }),
  );

  const before = shim.megabytes();
  for (let count = 0; count < 1000; count++) await chat(shim, hundred);
  const after = shim.megabytes();
  const from = `${round(after)} MB, ${round(before)} MB`;
  report("memory after ÷ before 1,000 requests", { value: after / before, unit: "×", atMost: 1.1, from });
  await shim.stop();
}

async function starting() {
  const [shim, node] = /** @type {[number[], number[]]} */ ([[], []]);
  for (let count = 0; count < 9; count++) {
    const start = performance.now();
    const { stop } = await serve("--command", program("claude"));
    shim.push(performance.now() - start);
    await stop();
    node.push(await time(() => run(process.execPath, "-e", "")));
  }
  const from = `${round(median(shim) / median(node))}× an empty Node script`;
  report("from the command to listening", { value: median(shim), unit: " ms", atMost: 150, from });
}

/** The most memory that one request adds, for each way to fill it. Only Linux tells. */
async function peakMemory() {
  /** @param {number} count */
  const zeros = (count) => ({
    tools: [{ type: "function", function: { name: "f", parameters: { enum: Array(count).fill(0) } } }],
  });
  const bodies = {
    "4 MiB of history": conversation(2001, {}, "word ".repeat(415)),
    "a schema of 4 MiB, which is refused": conversation(1, zeros(2 << 20)),
    "the densest schema that is taken": conversation(1, zeros(213_000)),
  };
  for (const [name, body] of process.platform === "linux" ? Object.entries(bodies) : []) {
    const shim = await serve("--command", "sh", "--", "-c", "cat > /dev/null; echo Hello.");
    const peak = () =>
      Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${shim.pid}/status`, "utf8"))?.[1]) * 1024;
    const before = await chat(shim, one).then(peak);
    const cost = (await chat(shim, body).then(peak, peak)) - before;
    const from = `${round(cost / 1e6)} MB, ${round(body.length / 1e6)} MB`;
    report(`memory ÷ size: ${name}`, { value: cost / body.length, unit: "×", atMost: 10, from });
    await shim.stop();
  }
}

async function asGateway() {
  provider.respond = () => "Hello.";
  const gateway = await serve("--upstream", provider.url);
  const git = {
    branch: "main",
    mainBranch: "main",
    status: " M a.js\n".repeat(50),
    recentCommits: "1 First",
  };
  const headers = {
    "x-hermes-environment": JSON.stringify({ cwd: scratch.project, platform: process.platform }),
    "x-hermes-git-status": JSON.stringify(git),
  };
  for (const body of [one, conversation(100, {}, "word ".repeat(200))]) {
    const times = await race(500, {
      gateway: () => chat(gateway, body, headers),
      direct: () => chat(provider, body, headers),
    });
    added(
      `time added by the gateway, ${round(body.length / 1000)} kB request`,
      times.gateway,
      times.direct,
      1,
    );
  }
  await gateway.stop();
}

for (const part of [overClaude, overNothing, starting, peakMemory, asGateway]) await part();
provider.close();
scratch.remove();

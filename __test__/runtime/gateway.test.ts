/**
 * What only a gateway has: it is shared, it outlasts us, and a connection to it can be lost. All
 * else is in the other files, which a full run repeats on the gateway. A gateway takes seconds to
 * start, so a test here shows several things.
 */

import { spawn } from "node:child_process";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import plugin, { invokeHermesCli, resolveCliSettings } from "../../dist/index.js";
import { root } from "../../scripts/lib/project.js";
import { ChatLog, makeGate } from "../../testkit/fusion.js";
import { EARLY, LATE } from "../../testkit/gateway/index.js";
import { makeGateway } from "../../testkit/gateway/world.js";
import { call, callHost, cases, deferred, hostTool, shell } from "../../testkit/world.js";

const NO_GIT = () => ({ actionGateContext: makeGate({ git_write: "block" }) });
const BLOCKED = shell("touch made; git add .");
const containing = (...texts) => texts.map((text) => expect.stringContaining(text));
const ends = (tools) => tools.filter(([kind]) => kind === "end").map((end) => end.slice(1));

test.each(cases([[LATE]], [[["plugin-rpc", "session-env", "foreign-ids"]]]))(
  "rules and variables reach our session and no other, in a gateway with %j",
  async (traits) => {
    const world = await makeGateway({ traits });
    const note = hostTool("fn_note");
    const taskEnv = { OF_THE_TASK: "ours", HERMES_OWN: "1", PATH: `/of/the/task:${process.env.PATH}` };
    const { say, tools, session, warnings } = await world.open(
      { yolo: true },
      { ...NO_GIT(), customTools: [note], taskEnv },
    );
    world.script(BLOCKED, shell("echo $OF_THE_TASK $PATH"), callHost("fn_note"), "Done.");
    expect(await say("Work")).toBe("Done.");
    expect(ends(tools)).toEqual([
      ["terminal", true, expect.stringContaining("permission policy")],
      ["terminal", false, expect.stringContaining("ours /of/the/task:")],
      ["fn_note", false, "ok"],
    ]);
    expect(warnings).toEqual([expect.stringMatching(/`taskEnv`: HERMES_OWN$/)]);
    expect(readFileSync(`/proc/${world.pid()}/environ`, "utf8")).not.toMatch(/FUSION|OF_THE_TASK|the\/task/);

    // The user's own session, beside ours.
    world.script(shell("echo [$OF_THE_TASK] > free; git add ."), "Done.");
    await world.hermes("chat", "-q", "Work");
    expect(world.read("free")).toBe("[]\n");

    // The gateway dies in a turn. The next turn is bound again, and the lost one is not repeated.
    world.script(() => (process.kill(world.pid(), "SIGKILL"), new Promise(() => {})));
    await expect(say("Crash")).rejects.toMatchObject({ code: "PROTOCOL" });
    const id = session.sessionId;
    world.script(BLOCKED, callHost("fn_note"), "Back.");
    expect([await say("Again"), session.sessionId]).toEqual(["Back.", id]);
    expect([world.has("made"), note.calls.length]).toEqual([false, 2]);

    // While we have the session, a turn that someone else starts in it can call no tool.
    world.script(shell("touch made"), "Done.");
    await world.hermes("chat", "--resume", id, "-q", "Work");
    expect([world.has("made"), world.said("tool").at(-1)]).toEqual([false, ...containing("ended this turn")]);
  },
);

test("a turn goes on after its events or its connection are lost, and nothing comes twice", async () => {
  const world = await makeGateway();
  const { say, text } = await world.open();
  const pieces = ["One, ", "two, ", "three."];
  for (const faults of [["lost-socket"], ["replay-gap"], ["lost-socket", "no-replay"]] as const) {
    world.fail(...faults);
    text.length = 0;
    // The gateway asks about the edit while we are away.
    const name = `${faults.join()}.txt`;
    world.script({ text: "I write.", ...call("write_file", { path: name, content: "" }) }, { text: pieces });
    expect([await say("Count"), world.has(name)]).toEqual([pieces.join(""), true]);
    expect(text.join("")).toBe(`${faults.length === 1 ? "I write.\n\n" : ""}${pieces.join("")}`);
  }
  expect(world.requests).toHaveLength(6);

  // A notice of the gateway's own is no reply.
  world.fail("notice");
  await expect(say("Hello")).rejects.toThrow("Hermes is paused.");
});

test("the gateway's own methods change a chat, and nothing else writes its store", async () => {
  const compression = { protect_last_n: 2, protect_first_n: 1 };
  const world = await makeGateway({ config: { compression, model: { context_length: 64_000 } } });
  const log = new ChatLog();
  const open = (settings = {}, options = {}) =>
    world.open(settings, { sessionManager: log.reopen(), ...options });
  async function send(prompt, settings?, options?) {
    const { say, session, warnings } = await open(settings, options);
    await say(prompt).finally(session.dispose);
    return { id: session.sessionId, warnings };
  }
  const changes = () =>
    world.methods().flatMap((line) => line.match(/^session\.mutate (?!delete|editor_mcp)(.*)/)?.[1] ?? []);

  const { id } = await send("One");
  // Hermes wants a costly model confirmed, and changes nothing until it is.
  world.script(shell("pwd"), "Done.");
  const moved = await send("Two", { model: "costly" }, { cwd: world.home, defaultThinkingLevel: "high" });
  expect(moved).toEqual({ id, warnings: containing("costs much more") });
  expect([world.requests.at(-1).model, world.said("tool")]).toEqual(["costly", containing(`${world.home}"`)]);
  expect(changes()).toEqual(["rename", "model", "model", "workspace", "reasoning"]);

  // Fusion's level `off` is none that Hermes knows.
  expect(await send("Three", {}, { defaultThinkingLevel: "off" })).toEqual({ id, warnings: [] });
  expect(world.requests.at(-1).model).toBe("scripted-model");

  // A turn that the log lacks may be another host's, and stays in its session.
  const kept = log.entries.length;
  await send("Elsewhere");
  log.entries.length = kept;
  const branched = await send("Four");
  expect([branched.id === id, changes().at(-1)]).toEqual([false, "branch"]);
  world.script({ error: [401, "Incorrect API key provided"] });
  await expect(send("Refused")).rejects.toThrow("401");
  expect([(await send("Five")).id, changes().at(-1)]).toEqual([branched.id, "rewind"]);
  expect(world.said("user")).toEqual(["One", "Two", "Three", "Four", "Five"]);

  const { say, session } = await open();
  world.script(...[1, 2, 3, 4, 5].map((n) => shell(`seq ${n} 3000`)), "Counted.");
  await say("Count");
  await session.compact();
  await say("Go on");
  expect([changes().at(-1), world.seen()]).toEqual(["compress", expect.stringContaining("A summary.")]);
  // The sessions that only asked what the profile allows are gone.
  expect(readdirSync(join(world.hermesHome, "gateway-sessions"))).toHaveLength(2);
});

test("a call that outlasts `toolWaitMs` is neither lost nor run twice", async () => {
  const world = await makeGateway();
  let result = deferred<string>();
  const slow = hostTool("fn_slow", () => result.promise);
  const { say } = await world.open({ toolWaitMs: 1000 }, { customTools: [slow] });

  const again = (request) => (result.resolve("First result."), callHost("fn_slow")(request));
  world.script(callHost("fn_slow"), again, "Got it.");
  await say("Ask again");
  expect(world.said("tool")).toEqual(containing("still running", "First result."));

  result = deferred<string>();
  world.script(callHost("fn_slow"), () => (result.resolve("Second result."), "I give up."), "Now I have it.");
  expect(await say("Give up")).toBe("Now I have it.");
  expect([world.said("user").at(-1), slow.calls.length]).toEqual([...containing("Second result."), 2]);
});

test("a turn is cancelled, and its session ended, when its host is killed", async () => {
  const world = await makeGateway();
  world.script(call("terminal", { command: "sleep 986", background: true }), shell("sleep 987 | cat"));
  const source = `import { HermesRuntimeAdapter } from ${JSON.stringify(join(root, "dist/index.js"))};
    const { session } = await new HermesRuntimeAdapter({ yolo: true }).createSession({ toolsAllowlist: ["bash"] });
    await session.prompt("Sleep");`;
  const host = spawn(process.execPath, ["--input-type=module", "--eval", source], {
    cwd: world.project,
    stdio: "ignore",
  });
  onTestFinished(() => void host.kill("SIGKILL"));
  await world.running("sleep 987");
  await world.running("sleep 986");
  host.kill("SIGKILL");
  await expect.poll(world.processes).toEqual([]);
  expect([world.requests.length, world.gateways().map(({ pid }) => pid)]).toEqual([2, [world.pid()]]);

  // The companion has dropped the session's rules, so the user can go on with it.
  const [{ id }] = JSON.parse((await world.command(["sessions", "--json"])).stdout);
  world.script(call("read_file", { path: "a.txt" }), "Done.");
  writeFileSync(world.file("a.txt"), "readable");
  await world.hermes("chat", "--resume", id, "-q", "Read");
  expect(world.said("tool").at(-1)).toContain("readable");
});

test.each(cases([], [[LATE]]))(
  "a call that the host is slow to judge is blocked within Hermes's time for a hook",
  async (traits) => {
    const world = await makeGateway({ traits });
    const [gate, verdict] = [makeGate({ git_write: "require-approval" }), deferred()];
    gate.findApprovalByDedupeKey = () => verdict.promise;
    world.script(BLOCKED, () => (verdict.resolve(), shell("echo next")), "Done.");
    await (await world.open({}, { actionGateContext: gate })).say("Work");
    expect([world.said("tool"), world.has("made")]).toEqual([
      containing("could not be asked", "next"),
      false,
    ]);
  },
);

test.each(cases([], [[EARLY]]))("a gateway that cannot call a plugin gives plain replies", async (traits) => {
  const world = await makeGateway({ traits });
  const refusal = { code: "POLICY_UNENFORCEABLE", message: expect.stringContaining("hermes update") };
  for (const options of [NO_GIT(), { tools: "readonly" }]) {
    await expect((await world.open({}, options)).say("Work")).rejects.toMatchObject(refusal);
  }
  expect(world.requests).toEqual([]);

  const { say, tools, session } = await world.open({}, { systemPrompt: "Be brief." });
  const calls = [
    ["write_file", { path: "a.txt", content: "private" }],
    ["write_file", { path: "../outside", content: "" }],
  ];
  world.script({ calls }, "Hello Ada.");
  expect([await say("I am Ada."), world.said("system")]).toEqual(["Hello Ada.", containing("Be brief.")]);
  expect(ends(tools)).toEqual([
    ["write_file", false, expect.any(String)],
    ["write_file", true, expect.stringContaining("denied")],
  ]);
  expect(session.getSessionStats().tokens).toEqual({ input: 120, output: 20, cacheRead: 80, cacheWrite: 0 });

  // `chat` and `acp` would start a gateway with a session's variables, so nothing runs them.
  world.script("Once.");
  expect(await invokeHermesCli("Hello", resolveCliSettings())).toMatchObject({ body: "Once." });
  await world.command(["doctor"]);
  await plugin.hooks.onUnload();
  expect(world.commands().filter((line) => /^(chat|acp)/.test(line))).toEqual([]);
});

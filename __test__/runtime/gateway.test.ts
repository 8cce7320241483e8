/** Releases whose turns run in a gateway. A gateway takes seconds to start, so a test shows many things. */

import { execFile, spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import plugin, { invokeHermesCli, resolveCliSettings } from "../../dist/index.js";
import { root } from "../../scripts/lib/project.js";
import { ChatLog, makeGate } from "../../testkit/fusion.js";
import { EARLY, LATE, gatewayHermes } from "../../testkit/gateway/index.js";
import { call, callHost, cases, hostTool, makeWorld, shell } from "../../testkit/world.js";

const PNG =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const NO_GIT = () => ({ actionGateContext: makeGate({ git_write: "block" }) });
const BLOCKED = shell("touch made; git add .");
const LONG_TOOL = shell("sleep 987 | cat");

async function makeGateway(traits, { companion = false, ...options } = {}) {
  const binaryPath = gatewayHermes(traits);
  const world = await makeWorld("0.19.0", options);
  process.env.HERMES_BIN = binaryPath;
  if (companion) expect(await world.command(["setup", "--yes"])).toMatchObject({ code: 0 });
  const hermes = (...args) => promisify(execFile)(binaryPath, args, { cwd: world.project });
  const kept = (name) => readFileSync(join(world.hermesHome, name), "utf8");
  const stop = () => hermes("gateway", "stop", "--yes");
  onTestFinished(async () => void (await plugin.hooks.onUnload(), await stop()));
  return {
    ...world,
    hermes,
    stop,
    pid: () => Number(kept("gateway.pid")),
    commands: () => kept("commands.log").trim().split("\n"),
    sleeps: () => world.processes().filter(({ command }) => command.includes("sleep 987")),
  };
}

test.each([["late", LATE]])("a conversation on a %s gateway", async (_, traits) => {
  const world = await makeGateway(traits, { companion: true, config: { model: { supports_vision: true } } });
  const [log, note] = [new ChatLog(), hostTool("fn_note", () => "Noted.")];
  const open = (settings = {}) =>
    world.open(
      { transport: "chat", maxTurns: 3, ...settings },
      {
        systemPrompt: "Be brief.",
        customTools: [note],
        sessionManager: log.reopen(),
        taskEnv: { TASK_SECRET: "1" },
      },
    );
  const first = await open();
  const { session, say } = first;

  // Streaming, tools of both kinds, the exact reply, and usage.
  const calls = [
    ["terminal", { command: "pwd" }],
    ["write_file", { path: "a.txt", content: "private" }],
    ["write_file", { path: "../outside", content: "" }],
    ["clarify", { question: "Which?" }],
  ];
  world.script({ calls }, callHost("fn_note", { note: "a" }), {
    thinking: "Hm.",
    text: ["Hello ", "Ada."],
  });
  expect(await say("I am Ada.")).toBe("Hello Ada.");
  expect([first.text.join("").trim(), first.text.at(-1), first.thinking]).toEqual([
    "Hello Ada.",
    "Ada.",
    ["Hm."],
  ]);
  expect(first.tools.filter(([kind]) => kind === "end").map((end) => end.slice(1))).toEqual([
    ["terminal", false, expect.stringContaining(world.project)],
    ["write_file", false, expect.any(String)],
    ["clarify", false, expect.stringContaining("Nobody is here")],
    ["write_file", true, expect.stringContaining("denied")],
    ["fn_note", false, "Noted."],
  ]);
  expect([note.calls, world.said("system")[0].includes("Be brief.")]).toEqual([[{ note: "a" }], true]);
  expect(session.getSessionStats().tokens).toEqual({
    input: 180,
    output: 30,
    cacheRead: 120,
    cacheWrite: 0,
  });
  expect(first.warnings).toEqual(["transport", "taskEnv"].map((name) => expect.stringContaining(name)));

  // Nothing of ours is in the gateway, which stands in no task's folder.
  const gateway = world.processes().find(({ pid }) => pid === world.pid());
  expect(gateway).toBeDefined();
  expect(readFileSync(`/proc/${gateway.pid}/environ`, "utf8")).not.toMatch(
    /FUSION|TASK_SECRET|SAFE_ROOT|MANAGED_DIR/,
  );

  // A prompt stays text, and an image arrives.
  await say("/reset @file:a.txt", { images: [{ type: "image", data: PNG, mimeType: "image/png" }] });
  expect(world.said("user").at(-1).replaceAll("\u2060", "")).toBe("/reset @file:a.txt");
  expect(JSON.stringify(world.requests.at(-1))).toContain(`data:image/png;base64,${PNG}`);

  // A comment joins the running tool's result.
  world.script(shell("until [ -e go ]; do sleep 0.1; done"), "Tabs it is.");
  const steered = say("Work");
  await world.running("until");
  await session.steer("Use tabs.");
  await expect
    .poll(() => readFileSync(join(world.hermesHome, "methods.log"), "utf8"))
    .toContain("session.steer");
  writeFileSync(world.file("go"), "");
  expect([await steered, world.said("tool").at(-1)]).toEqual([
    "Tabs it is.",
    expect.stringContaining("Use tabs."),
  ]);

  // The turn limit, and a provider's failure.
  const todo = call("todo");
  world.script(todo, todo, todo);
  await say("Go on for ever");
  expect(first.warnings.at(-1)).toContain("maxTurns");
  world.script({ error: [401, "Bad key"] });
  await expect(say("Fail")).rejects.toMatchObject({
    code: "PROVIDER_ERROR",
    message: expect.stringContaining("Bad key"),
  });
  expect(world.commands().filter((line) => line !== "config path")).toEqual([
    expect.stringMatching(/^gateway (ensure|attach)$/),
    "gateway run",
  ]);

  // An abort ends the command, and not the gateway.
  world.script(LONG_TOOL);
  const aborted = say("Sleep").catch((error) => error);
  await world.running("sleep 987");
  await session.abort();
  expect([(await aborted).code, world.sleeps(), world.pid()]).toEqual(["ABORTED", [], gateway.pid]);
  await say("Still there?");

  // Another host goes on with the session, with another model and another bridge.
  const id = session.sessionId;
  await session.dispose();
  await plugin.hooks.onUnload();
  const second = await open({ model: "other-model" });
  world.script(callHost("fn_note"), "You are Ada.");
  expect([await second.say("Who am I?"), second.session.sessionId]).toEqual(["You are Ada.", id]);
  expect([world.requests.at(-1).model, note.calls.length]).toEqual(["other-model", 2]);
  expect(world.said("user").at(-1)).toBe("Who am I?");
  expect(second.session.getSessionStats().tokens).toMatchObject({ input: 120, output: 20 });

  // Nor do a single call and the doctor start `chat` or `acp`.
  world.script("Once.");
  expect(await invokeHermesCli("Hello", resolveCliSettings())).toMatchObject({ body: "Once." });
  expect((await world.command(["doctor"])).stdout).toContain("gateway");
  expect(world.commands().filter((line) => /^(chat|acp)/.test(line))).toEqual([]);
});

test("where plugins cannot be called, rules are refused, and a plain prompt is answered", async () => {
  const world = await makeGateway(EARLY, { companion: true });
  const refusal = (words) => ({ code: "POLICY_UNENFORCEABLE", message: expect.stringContaining(words) });
  const say = async (options) => (await world.open({ yolo: true }, options)).say("Work");
  await expect(say(NO_GIT())).rejects.toMatchObject(refusal("hermes update"));
  await expect(say({ tools: "readonly" })).rejects.toMatchObject(refusal("hermes update"));
  world.script("Plain.");
  expect(await say({})).toBe("Plain.");
  expect(world.requests).toHaveLength(1);
});

test.each(cases([[["attach", "plugin-rpc"]]], [[LATE], [["plugin-rpc", "foreign-ids"]]]))(
  "the companion holds our session to its rules, and no other, in a gateway with %j",
  async (traits) => {
    const world = await makeGateway(traits, { companion: true });
    const note = hostTool("fn_note");
    const { say, tools, session } = await world.open({ yolo: true }, { ...NO_GIT(), customTools: [note] });
    world.script(BLOCKED, shell("echo allowed"), callHost("fn_note"), "Done.");
    expect(await say("Work")).toBe("Done.");
    expect(tools.filter(([kind]) => kind === "end").map((end) => end.slice(1))).toEqual([
      ["terminal", true, expect.stringContaining("permission policy")],
      ["terminal", false, expect.stringContaining("allowed")],
      ["fn_note", false, "ok"],
    ]);
    expect(session.getSessionStats().tokens).toMatchObject({ input: 240, output: 40 });

    // A sub-agent of ours.
    const step = async (request) => {
      const isChild = world.said("user", request)[0].includes("Make a file");
      if (request.messages.at(-1).role !== "tool")
        return isChild ? BLOCKED : call("delegate_task", { goal: "Make a file" });
      if (isChild) refusals.push(world.said("tool", request).at(-1));
      await expect.poll(() => refusals).toHaveLength(1);
      return "Done.";
    };
    const refusals = [];
    world.script(step, step, step, step);
    await say("Delegate");
    expect([refusals, world.has("made")]).toEqual([[expect.stringContaining("permission policy")], false]);

    // The user's own session.
    world.script(shell("touch free; git add ."), "Done.");
    await world.hermes("chat", "-q", "Work");
    expect(world.has("free")).toBe(true);

    // The gateway dies in a turn. The next one is bound again, and the lost one is not repeated.
    world.script(() => (process.kill(world.pid(), "SIGKILL"), new Promise(() => {})));
    await expect(say("Crash")).rejects.toMatchObject({ code: "PROTOCOL" });
    const id = session.sessionId;
    world.script(BLOCKED, callHost("fn_note"), "Back.");
    expect([await say("Again"), session.sessionId, world.has("made"), note.calls.length]).toEqual([
      "Back.",
      id,
      false,
      2,
    ]);
  },
);

test("a turn is cancelled when its host is killed, and a companion enabled too late is not relied on", async () => {
  const world = await makeGateway(LATE);
  world.script(LONG_TOOL, shell("touch made"));
  const source = `import { HermesRuntimeAdapter } from ${JSON.stringify(join(root, "dist/index.js"))};
    const { session } = await new HermesRuntimeAdapter({ yolo: true }).createSession({});
    await session.prompt("Sleep");`;
  const host = spawn(process.execPath, ["--input-type=module", "--eval", source], {
    cwd: world.project,
    stdio: "ignore",
  });
  onTestFinished(() => void host.kill("SIGKILL"));
  await world.running("sleep 987");
  host.kill("SIGKILL");
  await expect.poll(() => world.processes().map(({ pid }) => pid)).toEqual([world.pid()]);

  await world.command(["setup", "--yes"]);
  await expect((await world.open({}, NO_GIT())).say("Work")).rejects.toMatchObject({
    code: "POLICY_UNENFORCEABLE",
    message: expect.stringContaining("hermes gateway restart"),
  });
  expect([world.requests.length, world.has("made")]).toEqual([1, false]);
});

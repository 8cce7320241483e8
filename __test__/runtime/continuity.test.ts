import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import plugin from "../../dist/index.js";
import { ChatLog } from "../../testkit/fusion.js";
import {
  MAIN,
  VERSIONS,
  callHost,
  callTodo,
  cases,
  hostTool,
  mainOver,
  makeWorld,
  shell,
} from "../../testkit/world.js";

/** A dashboard chat: every message is a session of its own. */
async function makeChat(version?) {
  const world = await makeWorld(version);
  onTestFinished(plugin.hooks.onUnload);
  const log = new ChatLog();
  async function send(text, { settings = { transport: "acp" }, ...options } = {}) {
    const opened = await world.open(settings, {
      systemPrompt: "Be brief.",
      sessionManager: log.reopen(),
      ...options,
    });
    await opened.say(text);
    await opened.session.dispose();
    return opened;
  }
  return {
    world,
    log,
    send,
    pids: () =>
      world
        .processes()
        .filter(({ command }) => command.endsWith(" acp"))
        .map(({ pid }) => pid),
  };
}

test.each(VERSIONS)(
  "keeps its process, with each message's own callbacks and tools, and survives a restart (Hermes %s)",
  async (version) => {
    const { world, send, pids } = await makeChat(version);
    const [first, second] = [hostTool("fn_note"), hostTool("fn_note")];
    world.script("Hello Ada.", callHost("fn_note"), "Noted.", "You are Ada.");
    const one = await send("I am Ada.", { customTools: [first] });
    // For a moment, a child that Hermes has forked looks like Hermes.
    await expect.poll(pids).toHaveLength(1);
    const [pid] = pids();
    const two = await send("Note that.", { customTools: [second] });
    await expect.poll(pids).toEqual([pid]);
    expect([first.calls, second.calls, one.text, two.text]).toEqual([[], [{}], ["Hello Ada."], ["Noted."]]);
    expect(two.session.getSessionStats().tokens).toMatchObject({ input: 120, output: 20 });

    await plugin.hooks.onUnload();
    expect(pids()).toEqual([]);
    const three = await send("Who am I?", { customTools: [second] });
    expect([three.text, three.tools, three.session.sessionId]).toEqual([
      ["You are Ada."],
      [],
      one.session.sessionId,
    ]);
    expect(world.said("user").slice(1)).toEqual(["Note that.", "Who am I?"]);
    expect(world.seen().match(/Be brief\./g)).toHaveLength(1);
  },
);

test.each(cases([], VERSIONS))("survives changes of transport (Hermes %s)", async (version) => {
  const { world, send } = await makeChat(version);
  for (const [index, transport] of ["chat", "acp", "chat", "acp"].entries()) {
    await send(`Message ${index}.`, { settings: { transport } });
  }
  expect(world.seen().match(/Message \d/g)).toEqual(["Message 0", "Message 1", "Message 2", "Message 3"]);
});

test.each(mainOver("acp"))(
  "after an edit the model no longer sees the removed turns (Hermes %s over %s)",
  async (version, transport) => {
    const { world, log, send } = await makeChat(version);
    const settings = { transport };
    await send("I am Ada.", { settings });
    const kept = log.entries.length;
    await send("My secret is swordfish.", { settings });
    log.entries.length = kept;
    await send("I have no secret.", { settings });
    expect(world.seen()).toContain("I am Ada.");
    expect(world.seen()).not.toContain("swordfish");
  },
);

test("a process is never reused across a folder, a profile, an environment or a policy", async () => {
  const { world, send, pids } = await makeChat();
  world.addProfile("work");
  await send("I am Ada.");
  const options = {};
  const changes = cases<object>(
    [{ cwd: world.home }],
    [
      { taskEnv: { COLOUR: "red" } },
      { customTools: [hostTool("fn_note")] },
      { tools: "readonly" },
      { defaultProvider: "hermes", defaultModelId: "work" },
    ],
  );
  for (const change of changes) {
    const before = pids();
    await send("Who am I?", Object.assign(options, change));
    expect(pids().filter((pid) => !before.includes(pid))).toHaveLength(1);
    expect(world.seen()).toContain("I am Ada.");
  }
});

test.each(cases([], [MAIN]))("the pool keeps four processes (Hermes %s)", async (version) => {
  const { world, send, pids } = await makeChat(version);
  await Promise.all([1, 2, 3, 4, 5].map(() => send("Hello", { sessionManager: new ChatLog().reopen() })));
  await expect.poll(pids).toHaveLength(4);
  expect(world.requests).toHaveLength(5);
});

test("a stored checkpoint of version 1 resumes its session", async () => {
  const { world, log, send } = await makeChat();
  const settings = { transport: "chat" };
  const { session } = await send("I am Ada.", { settings });
  const sample = readFileSync(join(import.meta.dirname, "samples/checkpoint-1.json"), "utf8");
  const fields = { LOG: log.id, SESSION: session.sessionId, HOME: world.hermesHome };
  log.entries.splice(-1, 1, JSON.parse(sample.replace(/LOG|SESSION|HOME/g, (name) => fields[name])));
  await send("Who am I?", { settings });
  expect(world.said("user")).toEqual(["I am Ada.", "Who am I?"]);
});

test.each(mainOver("chat"))(
  "the model id names a profile, and default outranks a sticky one (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    world.addProfile("work", { model: { default: "work-model" } });
    writeFileSync(join(world.hermesHome, "active_profile"), "work\n");
    await (await world.open({ transport })).say("Hello");
    await (
      await world.open({ transport }, { defaultProvider: "hermes", defaultModelId: "default" })
    ).say("Hello");
    const { say, session, adapter } = await world.open({ transport, model: "gpt-5", provider: "custom" });
    await say("Hello");
    expect(world.requests.map(({ model }) => model)).toEqual(["work-model", "scripted-model", "gpt-5"]);
    expect(adapter.describeModel(session)).toBe("hermes/custom/gpt-5");
    await expect((await world.open({ transport, profile: "nope" })).say("Hello")).rejects.toMatchObject({
      code: "PROFILE",
    });
  },
);

test.each(mainOver("chat"))(
  "the fallback takes over once, and repeats no effect (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    world.addProfile("spare", { model: { default: "spare-model" } });
    const overloaded = { error: [401, "Incorrect API key provided"] };
    const used = [];
    const open = (fallbackProvider, fallbackModelId) =>
      world.open(
        { transport },
        {
          defaultProvider: "hermes",
          defaultModelId: "default",
          fallbackProvider,
          fallbackModelId,
          taskId: "KB-1",
          onFallbackModelUsed: async (event) => used.push(event),
        },
      );

    const first = await open("hermes", "spare");
    world.script(overloaded, "From the spare.", overloaded);
    expect(await first.say("Hello")).toBe("From the spare.");
    await expect(first.say("Again")).rejects.toMatchObject({ code: "PROVIDER_ERROR" });
    await first.settleFallbackDispatch();
    expect(used).toEqual([
      {
        primaryModel: "hermes/default",
        fallbackModel: "hermes/spare",
        triggerPoint: "prompt-time",
        timestamp: expect.stringMatching(/^\d{4}-.*Z$/),
        failureCategory: "authentication",
        taskId: "KB-1",
      },
    ]);
    expect([world.requests.at(-1).model, first.session.model]).toEqual([
      "spare-model",
      { provider: "hermes", id: "spare-model" },
    ]);

    world.script(shell("echo once >> log"), overloaded);
    await expect((await open("hermes", "spare")).say("Work")).rejects.toMatchObject({
      code: "PROVIDER_ERROR",
    });
    expect(used).toHaveLength(1);

    world.script(shell("echo twice >> log"), overloaded, "Carried on.");
    expect(await (await open("custom", "other-model")).say("Work")).toBe("Carried on.");
    expect([world.requests.at(-1).model, world.said("tool").length, world.read("log")]).toEqual([
      "other-model",
      1,
      "once\ntwice\n",
    ]);
  },
);

test.each(mainOver("acp"))(
  "a task has room beyond the chat's limits (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const { say } = await world.open({ transport, maxTurns: 1, cliTimeoutMs: 1 }, { taskId: "KB-1" });
    world.script(shell("true"), shell("false"), shell("pwd"), "Done.");
    expect(await say("Work")).toBe("Done.");
  },
);

test.each(cases([], VERSIONS))(
  "over ACP a task goes on past the 90 calls at which Hermes %s stops by itself",
  async (version) => {
    const world = await makeWorld(version);
    const { session, say } = await world.open({ transport: "acp", taskMaxTurns: 100 }, { taskId: "KB-1" });
    const todo = (id) => callTodo({ todos: [{ id: `${id}`, content: "Count", status: "pending" }] });
    world.script(...Array.from({ length: 95 }, (_, id) => todo(id)), "All done.");
    expect([await say("Count"), session.state.limitReached, world.requests.length]).toEqual([
      "All done.",
      false,
      96,
    ]);
  },
);

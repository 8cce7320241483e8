/** A profile means the same in a session as under a bare `hermes chat -q`. */

import { execFile } from "node:child_process";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import plugin from "../../dist/index.js";
import { ChatLog } from "../../testkit/fusion.js";
import { textOf } from "../../testkit/model.js";
import { PROFILES, writeProfile } from "../../testkit/profiles.js";
import { makeRepository } from "../../testkit/task.js";
import {
  GATEWAY,
  MAIN,
  TRANSPORTS,
  call,
  cases,
  deferred,
  hostTool,
  mainOver,
  makeWorld,
  shell,
  withoutGateway,
} from "../../testkit/world.js";

async function withProfile(name, version = MAIN) {
  const world = await makeWorld(version);
  writeProfile(name, world);
  world.setUp();
  return world;
}

/** What the model is sent, less what differs between any two runs and what a session adds. */
function essence({ messages, tools, origin, ...settings }) {
  const names = tools.map((tool) => tool.function.name).filter((name) => !/^(clarify|fn_note)$/.test(name));
  const system = textOf(messages[0]).replace(/^(Conversation started|Session ID): .*$/gm, "");
  return { origin, settings, names: names.toSorted(), system, others: messages.slice(1).map(textOf) };
}

const NAMES = Object.keys(PROFILES);

test.each(cases(NAMES.slice(0, 1), NAMES.slice(1)))(
  "the model is sent the same as by a bare Hermes: %s",
  async (name) => {
    const world = await withProfile(name);
    const bare = promisify(execFile)(world.binaryPath, ["chat", "-q", "Hello", "-Q"], { cwd: world.project });
    bare.child.stdin.end();
    await bare;
    const { system, ...expected } = essence(world.requests.at(-1));
    // Newer releases mark `chat -q` in this way, and then offer no skill writing. ACP keeps that.
    const taskEnv = { HERMES_SINGLE_QUERY_SESSION: "1" };
    for (const transport of TRANSPORTS) {
      const options = { systemPrompt: "The host's rule.", customTools: [hostTool("fn_note")], taskEnv };
      const { say, warnings } = await world.open({ transport }, options);
      await say("Hello");
      const { system: ours, ...actual } = essence(world.requests.at(-1));
      expect({ transport, warnings, ...actual }).toEqual({ transport, warnings: [], ...expected });
      expect(ours.slice(0, system.length)).toBe(system);
      expect(ours.slice(system.length)).toContain("The host's rule.");
      expect(world.offered()).toContain("fn_note");
    }
  },
);

test.each(mainOver("acp"))(
  "the profile's own fallback answers, and is named as the model (Hermes %s over %s)",
  async (version, transport) => {
    const world = await withProfile("a fallback chain", version);
    world.script({ error: [429, "Slow down"] }, "From the spare.");
    const { say, session } = await world.open({ transport });
    expect([await say("Hello"), session.model.id]).toEqual(["From the spare.", "spare-model"]);
  },
);

test("a named provider gets its own key, in a new process too", async () => {
  const world = await withProfile("named providers");
  const log = new ChatLog();
  world.script(shell("echo swordfish"), "Done.");
  for (const prompt of ["Look", "Again"]) {
    const settings = { transport: "acp", provider: "second", model: "second-model" };
    const { say, session } = await world.open(settings, { sessionManager: log.reopen() });
    await say(prompt);
    await session.dispose();
    await plugin.hooks.onUnload();
  }
  const sent = new Set(world.requests.map(({ model, origin }) => `${model} ${origin.path} ${origin.key}`));
  expect([...sent]).toEqual(["second-model /v1/second/chat/completions Bearer key-of-second"]);
  expect(world.seen()).toContain("swordfish");
});

test.each(mainOver("chat"))(
  "work stays in the session's folder, whatever the profile says (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version, { config: { worktree: true, terminal: { cwd: "~" } } });
    writeFileSync(join(world.hermesHome, ".env"), `TERMINAL_CWD=${world.home}\n`);
    makeRepository(world.project);
    world.script(call("write_file", { path: "made.txt", content: "x" }), shell("touch run.txt"), "Done.");
    const { say, session } = await world.open({ transport });
    await say("Write");
    await session.dispose();
    expect(readdirSync(world.project).toSorted()).toEqual([".git", ".gitignore", "made.txt", "run.txt"]);
  },
);

test.each(mainOver())(
  "a terminal that cannot see the folder is named (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version, { config: { terminal: { backend: "docker" } } });
    const { say, warnings } = await world.open({ transport });
    await say("Hello");
    expect(warnings).toEqual([expect.stringContaining('"docker"')]);
  },
);

test.each(mainOver("acp"))(
  "a sub-agent's late answer reaches its parent within the turn (Hermes %s over %s)",
  async (version, transport) => {
    const late = () => new Promise((resolve) => setTimeout(resolve, 2000, "The answer is 42."));
    const world = await makeWorld(version);
    world.script(call("delegate_task", { goal: "Find the answer" }), late, "It is 42.");
    const { say, text } = await world.open({ transport });
    expect([await say("Ask"), text.join("")]).toEqual(["It is 42.", "It is 42."]);
    expect(world.said("tool")).toEqual([expect.stringContaining("The answer is 42.")]);
  },
);

test.each(mainOver("acp"))(
  "a rewritten reply comes once, and a content filter is a refusal (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version, { config: { plugins: { enabled: ["check"] } } });
    const hook = `lambda response_text, **_: response_text + " Checked."`;
    world.addPlugin("check", `def register(ctx): ctx.register_hook("transform_llm_output", ${hook})\n`);
    const { say, text } = await world.open({ transport });
    world.script("All done.", { text: "About your billing", finish: "content_filter" });
    expect([await say("Work"), text.join("")]).toEqual(["All done. Checked.", "All done. Checked."]);
    const { code, message } = await say("Go on").catch((error) => error);
    expect([code, /provider refused/.test(message), /billing/.test(message)]).toEqual([
      "PROVIDER_ERROR",
      true,
      false,
    ]);
  },
);

// Later releases cancel a review when the next turn begins.
test("the background review's calls are no part of the next turn (Hermes 0.19.0)", async () => {
  const [review, next] = [deferred(), deferred()];
  const otherwise = async (request) => {
    const last = request.messages.at(-1);
    if (last.role === "tool") return (review.resolve(), "Saved.");
    if (textOf(last) === "Second") return (next.resolve(), await review.promise, "Two.");
    if (textOf(last) === "First") return "One.";
    await next.promise;
    return call("memory", { action: "add", target: "memory", content: "Likes tabs." });
  };
  const world = await makeWorld("0.19.0", { otherwise, config: { memory: { nudge_interval: 1 } } });
  onTestFinished(plugin.hooks.onUnload);
  const { say, tools } = await world.open({}, { sessionPurpose: "triage" });
  expect([await say("First"), await say("Second"), tools]).toEqual(["One.", "Two.", []]);
  expect(readFileSync(join(world.hermesHome, "memories/MEMORY.md"), "utf8")).toContain("Likes tabs.");
});

test.each(cases([], [MAIN, GATEWAY]))(
  "a chat that compression has moved is loaded whole (Hermes %s)",
  async (version) => {
    const compression = { threshold: 0.1, protect_last_n: 2, protect_first_n: 1, in_place: false };
    const world = await makeWorld(version, {
      config: { compression, model: { context_length: 64_000 } },
    });
    const log = new ChatLog();
    const step = (n) => ({ ...shell(`seq ${n} 3000`), promptTokens: n === 5 ? 70_000 : 100 });
    world.script(...[1, 2, 3, 4, 5].map(step), "Counted.", shell("echo swordfish"), "Noted.");
    for (const prompts of [["Count", "Look"], ["Again"]]) {
      const { say, session, warnings } = await world.open(
        { transport: version === GATEWAY ? GATEWAY : "acp" },
        { sessionManager: log.reopen() },
      );
      for (const prompt of prompts) await say(prompt);
      await session.dispose();
      await plugin.hooks.onUnload();
      expect(warnings).toEqual([]);
    }
    expect(world.said("tool").join()).toContain("swordfish");
  },
);

test.each(withoutGateway(mainOver("acp")))(
  "the host can have the conversation compressed in a turn (Hermes %s over %s)",
  async (version, transport) => {
    const compression = { protect_last_n: 2, protect_first_n: 1 };
    const world = await makeWorld(version, {
      config: { compression, model: { context_length: 64_000 } },
    });
    const { say, session } = await world.open({ transport });
    const steps = [1, 2, 3, 4, 5].map((n) => shell(`seq ${n} 3000`));
    let compacted;
    world.script(...steps, async () => ((compacted = await session.compact()), shell("true")), "Counted.");
    expect([await say("Count"), compacted]).toEqual(["Counted.", { summary: "", tokensBefore: 110 }]);
    const hasSummary = world.requests.map((request) =>
      JSON.stringify(request.messages).includes("A summary."),
    );
    expect(hasSummary).toEqual([...steps.map(() => false), false, true]);
  },
);

test("without the companion, a request to compress is refused, and a broken config.yaml is told of", async () => {
  const world = await makeWorld();
  writeFileSync(join(world.hermesHome, "config.yaml"), "model: [");
  const { say, session, warnings } = await world.open({
    binaryPath: world.fake(`console.log("Hi"); console.error("session_id: a")`),
  });
  await expect(session.compact()).rejects.toMatchObject({ code: "TRANSPORT_UNAVAILABLE" });
  await say("Hello");
  expect(warnings).toEqual(
    ["plain replies", "config.yaml cannot be read"].map((text) => expect.stringContaining(text)),
  );
});

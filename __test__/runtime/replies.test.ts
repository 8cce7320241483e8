import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { invokeHermesCli, resolveCliSettings } from "../../dist/index.js";
import { GATEWAY, VERSIONS_AND_GATEWAY, call, cases, makeWorld, over, shell } from "../../testkit/world.js";

const AWKWARD = [
  "Query: this first line is the model's",
  "build:\n\tcc -o a a.c\n    indented",
  "  ┊ review diff\n╭─ a box ─╮\n↻ Resumed session 1",
  "session_id: 20200101_000000_abcdef",
  "\u001b[31mred\u001b[0m [bold]x[/bold] CRLF\r\nafter it",
  "OPENAI_API_KEY=sk-proj-abcdefghijklmnopqrstuvwxyz123456",
  "日本語".repeat(20_000),
].join("\n");

test.each(over("chat", "acp"))(
  "a conversation has exact replies, its instructions, its folder and its usage (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    // Hermes keeps the second name from its commands, unless it has this prefix.
    const taskEnv = { SHIP: "Ar", _HERMES_FORCE_GH_TOKEN: "go" };
    const options = { systemPrompt: "Speak like a pirate.", skills: ["sailing"], taskEnv };
    const { session, say, text, tools } = await world.open({ transport }, options);
    expect(session.sessionId).toBe("");

    world.script(call("write_file", { path: "a.txt", content: "one\n" }), {
      text: AWKWARD,
      thinking: "Let me\nthink.",
    });
    expect(await say("My name is Ada.")).toBe(AWKWARD);
    expect(text.join("")).toBe(AWKWARD);
    expect(text).toHaveLength(1);
    expect(world.read("a.txt")).toBe("one\n");
    expect(session.sessionId).not.toMatch(/^$|20200101/);

    world.script(shell("echo $SHIP$GH_TOKEN; pwd"), "HTTP 429: is only what this reply is about");
    expect(await say("And now?")).toBe("HTTP 429: is only what this reply is about");
    expect(world.said("tool").at(-1)).toContain(`Argo\\n${world.project}`);
    expect(world.said("user")).toEqual([expect.stringMatching(/My name is Ada\.$/), "And now?"]);
    expect(world.seen().match(/Speak like a pirate\.|sailing/g)).toEqual(["Speak like a pirate.", "sailing"]);

    expect(tools.map((event) => event.slice(0, 3))).toEqual([
      ["start", "write_file", expect.objectContaining({ path: "a.txt" })],
      ["end", "write_file", false],
      ["start", "terminal", { command: "echo $SHIP$GH_TOKEN; pwd" }],
      ["end", "terminal", false],
    ]);
    expect(session.getSessionStats().tokens).toEqual({
      input: 240,
      output: 40,
      cacheRead: 160,
      cacheWrite: 0,
    });
    expect(session.messages).toBe(session.state.messages);
    expect(session.messages.map(({ role }) => role)).toEqual(["user", "assistant", "user", "assistant"]);
  },
);

test.each(over("acp"))(
  "prompts arrive as typed, and in order (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const { say } = await world.open({ transport });
    const prompts = ["--help", "-p", "/reset", `"a" 'b'\n$(touch x) \`touch y\` @file:a.txt \\ 日本語`];
    await Promise.all(prompts.map((prompt) => say(prompt)));
    // Only a sign without width keeps a gateway from acting on a command or a reference.
    const guarded = prompts.map((prompt) => prompt.replace(/^(?=\/)|(?<=@)/, "\u2060"));
    expect(world.said("user")).toEqual(transport === GATEWAY ? guarded : prompts);
    expect(world.has("x") || world.has("y")).toBe(false);
  },
);

test.each(VERSIONS_AND_GATEWAY)(
  "invokeHermesCli joins a reply that was cut off, and resumes (Hermes %s)",
  async (version) => {
    const world = await makeWorld(version);
    world.script({ text: "The first half,\n  and", finish: "length" }, " the second.", "Still here.");
    const first = await invokeHermesCli("Hello", resolveCliSettings());
    expect(first.body).toBe("The first half,\n  and the second.");
    const second = await invokeHermesCli("Again", resolveCliSettings(), first.sessionId);
    expect(second).toEqual({ body: "Still here.", sessionId: first.sessionId });
    expect(world.said("user")[0]).toBe("Hello");
  },
);

test.each(cases([], VERSIONS_AND_GATEWAY))(
  "a prompt that opens with the path of an image stays text (Hermes %s)",
  async (version) => {
    const world = await makeWorld(version);
    writeFileSync(world.file("a.png"), "not really");
    await (await world.open()).say(`${world.file("a.png")} is in the wrong folder`);
    expect(world.said("user")).toEqual([`\u2060${world.file("a.png")} is in the wrong folder`]);
  },
);

test.each(VERSIONS_AND_GATEWAY)(
  "the user's own system prompt stays beside Fusion's (Hermes %s)",
  async (version) => {
    const world = await makeWorld(version, { config: { agent: { system_prompt: "Mine first." } } });
    await (await world.open({}, { systemPrompt: "Then Fusion's." })).say("Hello");
    expect(world.said("system")[0]).toContain("Mine first.\n\nThen Fusion's.");
  },
);

test.each(VERSIONS_AND_GATEWAY)(
  "a prompt of 400 kB arrives whole, with the conversation before it (Hermes %s)",
  async (version) => {
    const world = await makeWorld(version, { config: { model: { context_length: 1_000_000 } } });
    const { say } = await world.open();
    await say("My name is Ada.");
    const long = `${"All work and no play. ".repeat(18_200)}\0The end.`;
    await say(long);
    expect(world.said("user").at(-1).endsWith(long)).toBe(true);
    expect(world.seen()).toContain("My name is Ada.");
  },
);

test.each(over("acp"))(
  "Hermes %s over %s keeps the reply and the session through compression",
  async (version, transport) => {
    const compression = { threshold: 0.1, protect_last_n: 2, protect_first_n: 1 };
    const world = await makeWorld(version, { config: { compression, model: { context_length: 64_000 } } });
    const { session, say } = await world.open({ transport });
    const step = (n) => ({ ...shell(`seq ${n} 3000`), promptTokens: n === 5 ? 70_000 : 100 });
    world.script(...[1, 2, 3, 4, 5].map(step), "All\tdone.", "Still here.");
    expect(await say("Count")).toBe("All\tdone.");
    expect(world.seen()).toContain("A summary.");
    // The summary is a model call too, of which 0.13 keeps no account.
    expect(session.getSessionStats().tokens.output).toBe(version === "0.13.0" ? 60 : 70);
    expect(await say("Again")).toBe("Still here.");
    expect(world.said("assistant").join()).toContain("All\tdone.");
  },
);

test("the thinking level reaches the model on chat, and is reported where it cannot", async () => {
  const world = await makeWorld();
  const options = { defaultThinkingLevel: "high" };
  const [chat, acp] = [await world.open({}, options), await world.open({ transport: "acp" }, options)];
  await chat.say("Think");
  expect([JSON.stringify({ ...world.requests[0], messages: [], tools: [] }), chat.warnings]).toEqual([
    expect.stringContaining('"high"'),
    [],
  ]);
  await acp.say("Think");
  const hasArrived = JSON.stringify({ ...world.requests[1], messages: [], tools: [] }).includes('"high"');
  expect(acp.warnings).toEqual(hasArrived ? [] : [expect.stringContaining("thinking level")]);
});

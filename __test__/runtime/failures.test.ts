import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { VERSIONS, call, cases, mainOver, makeWorld, over, shell } from "../../testkit/world.js";

test.each(over("chat", "acp"))(
  "a failure has the provider's words and no transcript, and the session goes on (Hermes %s over %s)",
  async (version, transport) => {
    // Newer releases try a failed call again.
    const world = await makeWorld(version, {
      otherwise: () => ({ error: [500, "The server had an error"] }),
    });
    const { session, say, text } = await world.open({ transport });
    const failure = (prompt) => say(prompt).then(expect.unreachable, (error) => error);

    world.script({ error: [401, "Incorrect API key provided"] });
    const refused = await failure("Hello");
    expect(refused).toMatchObject({
      code: "PROVIDER_ERROR",
      message: expect.stringMatching(/^hermes: .*401.*Incorrect API key/),
    });
    expect([session.state.errorMessage, session.messages, text]).toEqual([refused.message, [], []]);

    world.script({ text: "About your billing quota.", ...shell("true") });
    const late = await failure("Go on");
    expect(late).toMatchObject({
      code: "PROVIDER_ERROR",
      message: expect.stringContaining("The server had an error"),
    });
    expect(late.message).not.toContain("billing");

    world.script(call("no_such_tool"), call("no_such_tool"), call("no_such_tool"));
    expect(await failure("Try")).toMatchObject({
      code: "NO_REPLY",
      message: expect.stringMatching(/invalid tool call/i),
    });

    world.script("Back again.");
    expect(await say("Hello?")).toBe("Back again.");
    expect(session.state.errorMessage).toBeUndefined();
  },
);

test.each(over("chat", "acp"))(
  "the turn limit is reported, with the summary (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const { session, say, warnings } = await world.open({ transport, maxTurns: 2 });
    const slowly = (step) => async () => (await new Promise((resolve) => setTimeout(resolve, 1500)), step);
    world.script(shell("echo 1 >> log"), shell("echo 2 >> log"), slowly(shell("echo 3 >> log")));
    expect(await say("Count")).toBe("A summary.");
    expect(world.read("log")).toBe("1\n2\n");
    expect(JSON.stringify(world.asides)).toContain("echo 2");
    expect(session.state.limitReached).toBe(true);
    expect(warnings).toEqual([expect.stringContaining("limit of 2")]);
  },
);

test.each(over("chat"))(
  "a lost session is replaced by one that knows the conversation (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const { session, say, warnings } = await world.open({ transport }, { systemPrompt: "Be brief." });
    world.script("Hello Ada.");
    await say("I am Ada.");
    const lost = session.sessionId;
    // On chat it is on its way out already. On ACP the next prompt meets it while it is dying.
    if (transport === "chat") await expect.poll(world.processes).toEqual([]);
    else process.kill(world.agentProcess().pid, "SIGKILL");
    rmSync(join(world.hermesHome, "gateway-sessions"), { recursive: true, force: true });
    for (const end of ["", "-wal", "-shm"]) rmSync(join(world.hermesHome, `state.db${end}`), { force: true });

    await say("Who am I?");
    expect(world.seen()).toMatch(/Be brief\..*I am Ada\..*Hello Ada\..*Who am I\?/s);
    expect(session.sessionId).not.toBe(lost);
    expect(warnings).toEqual([expect.stringContaining("lost the session")]);
  },
);

test.each(over("chat"))(
  "a Hermes without a provider says so (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    writeFileSync(join(world.hermesHome, "config.yaml"), "");
    const { say } = await world.open({ transport });
    await expect(say("Hello")).rejects.toMatchObject({
      code: "NOT_CONFIGURED",
      message: expect.stringContaining("hermes model"),
    });
  },
);

test.each(mainOver("acp"))("an empty reply is a failure (Hermes %s over %s)", async (version, transport) => {
  const world = await makeWorld(version);
  const { say, text } = await world.open({ transport });
  world.script("", "", "", "", "");
  await expect(say("Hello")).rejects.toMatchObject({ code: "NO_REPLY" });
  expect(text).toEqual([]);
});

describe.each(VERSIONS)("Hermes %s over chat", (version) => {
  const own = { approvals: { timeout: 600 }, agent: { disabled_toolsets: ["memory"] } };
  test.each(cases([["by default", {}]], [["where the user has set those keys", own]]))(
    "nothing waits for a keyboard, %s",
    async (_, config) => {
      const world = await makeWorld(version, { config });
      // Either wait would outlast this.
      const { say } = await world.open({ cliTimeoutMs: 55_000 });
      writeFileSync(world.file("keep"), "");
      world.script(shell("rm -rf ./keep"), "It was refused.");
      expect(await say("Clean up")).toBe("It was refused.");
      expect(world.has("keep")).toBe(true);
      expect(world.said("tool")).toEqual([expect.stringMatching(/nobody can be asked.*`yolo`/)]);
      expect(world.offered()).toContain("terminal");
      expect(world.offered()).not.toContain("clarify");
    },
  );

  test("a read-only session reads, and neither writes nor runs", async () => {
    const world = await makeWorld(version);
    const { say } = await world.open({ yolo: true }, { tools: "readonly" });
    writeFileSync(world.file("a.txt"), "one\n");
    const calls = [
      ["read_file", { path: "a.txt" }],
      ["write_file", { path: "b.txt", content: "x" }],
      ["patch", { path: "a.txt", old_string: "one", new_string: "two" }],
    ];
    world.script({ calls }, "Done.");
    expect(await say("Try")).toBe("Done.");
    expect(world.offered()).not.toContain("terminal");
    expect(world.said("tool")[0]).toContain("one");
    expect([world.read("a.txt"), world.has("b.txt")]).toEqual(["one\n", false]);
  });
});

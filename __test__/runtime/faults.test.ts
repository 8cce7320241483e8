/** What the installable releases cannot be made to show, played by a stand-in. */

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { makeGate } from "../../testkit/fusion.js";
import { enterScratch, open } from "../../testkit/world.js";

async function withFake(body, options = {}) {
  const scratch = enterScratch();
  scratch.fake(body);
  return { ...scratch, ...(await open({}, { cwd: scratch.project, ...options })) };
}

test("an id is followed when it changes, on either stream", async () => {
  const { say, session } = await withFake(`
    const resumed = args.includes("--resume") ? args[args.indexOf("--resume") + 1] : "none";
    console.log("resumed " + resumed);
    console[resumed === "none" ? "log" : "error"]("\\x1b[2msession_id: " + resumed + "-next\\x1b[0m");`);
  expect([await say("1"), await say("2"), await say("3")]).toEqual([
    "resumed none",
    "resumed none-next",
    "resumed none-next-next",
  ]);
  expect(session.sessionId).toBe("none-next-next-next");
});

test("a reply that is logged about on stderr, with bytes that are no UTF-8, still arrives", async () => {
  const { say } = await withFake(`
    process.stdout.write(Buffer.from([0x61, 0xff, 0x62, 0x0a]));
    console.error("Error: an MCP server did not start\\n\\nsession_id: a");`);
  expect(await say("Hello")).toBe("a\ufffdb");
});

test("a failure to start names its real cause", async () => {
  const scratch = enterScratch();
  const failure = async (settings, options = {}) =>
    (await open(settings, options)).say("Hello").catch(({ code, message }) => `${code} ${message}`);
  expect(await failure({})).toMatch(/^NOT_INSTALLED hermes: binary not found at "hermes"/);
  writeFileSync(scratch.file("plain"), "");
  expect(await failure({ binaryPath: scratch.file("plain") })).toMatch(
    /^SPAWN_FAILED hermes: spawn error — .*may not be run/,
  );
  scratch.fake("");
  expect(await failure({}, { cwd: scratch.file("gone") })).toMatch(
    /^SPAWN_FAILED .*working folder ".*gone" does not exist/,
  );
});

test("input of the wrong kind is refused by its name, and its value is not quoted", async () => {
  const { say, adapter } = await withFake("");
  const mistakes = [
    [() => say(" \n"), "empty"],
    [() => say(7), "string"],
    [() => say("Hi", { signal: new AbortController() }), "`signal`"],
    [() => say("Hi", { images: ["secret"] }), "`images[0]`: expected { data, mimeType }"],
    [() => adapter.createSession(), "an object"],
    [() => adapter.promptWithFallback({}, "Hi"), "`session`"],
    [() => open({}, { tools: "read-only" }), "`tools`"],
    [() => open({}, { onText: "secret" }), "`onText`"],
    [() => open({}, { customTools: [{ name: "a" }] }), "`customTools`"],
    [() => open({}, { toolsAllowlist: "secret" }), "toolsAllowlist`"],
    [() => open({}, { mcpServers: [{ name: "a", args: "secret" }] }), "`mcpServers[0].args`"],
  ];
  for (const [mistake, name] of mistakes) {
    const { code, message } = await mistake().catch((error) => error);
    expect([code, message, message.includes("secret")]).toEqual([
      "INVALID_INPUT",
      expect.stringContaining(name),
      false,
    ]);
  }
});

describe("a release whose turns run in a gateway", () => {
  const GATEWAY = `
    if (args.includes("--version")) return console.log("Hermes Agent v0.22.5+1.gabc");
    if (args.includes("--help")) return console.log("--query-file PATH");
    if (args.includes("tools")) return console.log("  ✓ enabled  file\\n  ✓ enabled  clarify");
    if (args.includes("acp")) return console.error("ACP dependencies not installed."), process.exit(1);
    if (args.includes("-s")) return console.error("Error: Unknown skill(s): fusion:rules"), process.exit(1);
    const prompt = args.includes("--query-file") ? fs.readFileSync(0, "utf8") : args[args.indexOf("-q") + 1];
    fs.appendFileSync("runs", ".");
    console.error("Session: local-ab12");
    if (prompt === "ask") process.exit(3);
    console.log(prompt.length + " " + (args.includes("-t") ? args[args.indexOf("-t") + 1] : "all"));
    console.error("session_id: local-ab12");`;

  test("gets no file tools when read-only, since our environment would not reach them", async () => {
    const { say, warnings } = await withFake(GATEWAY, { tools: "readonly" });
    expect(await say("Hello")).toBe("5 todo");
    expect(warnings).toEqual([expect.stringContaining("cannot read files either")]);
  });

  test("takes a long prompt on stdin, and is not sent a waiting turn again", async () => {
    const { say, read } = await withFake(GATEWAY);
    expect(await say("x".repeat(400_000))).toBe("400000 file");
    await expect(say("ask")).rejects.toMatchObject({ code: "AWAITING_INPUT" });
    expect(read("runs")).toBe("..");
  });

  test("refuses a policy, although the companion is set up", async () => {
    const scratch = enterScratch();
    scratch.fake(GATEWAY);
    mkdirSync(join(scratch.hermesHome, "plugins"));
    expect(await scratch.command(["setup", "--yes"])).toMatchObject({ code: 0 });
    const { say } = await open(
      {},
      { cwd: scratch.project, actionGateContext: makeGate({ git_write: "block" }) },
    );
    await expect(say("Hello")).rejects.toMatchObject({ code: "POLICY_UNENFORCEABLE" });
    expect(scratch.has("runs")).toBe(false);
  });
});

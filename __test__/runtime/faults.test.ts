/** What the installable releases cannot be made to show, played by a stand-in. */

import { once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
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
  /** It notes each command. `attach` is what it does when told to attach. */
  const hermes = (attach) => `
    if (args.includes("--version")) return console.log("Hermes Agent v0.22.5+1.gabc");
    if (args.includes("--help") && fs.existsSync(process.env.HOME + "/broken")) throw new Error("Half updated");
    if (args.includes("--help")) return console.log("usage: hermes");
    fs.appendFileSync(process.env.HOME + "/runs", args.join(" ") + "\\n");
    ${attach}`;
  const commands = (home) => new Set(readFileSync(join(home, "runs"), "utf8").trim().split("\n"));

  test("is not taken for an older one when it fails to answer, nor started with `chat` when it is not ready", async () => {
    const scratch = enterScratch();
    scratch.fake(hermes(`console.log('{"state":"draining","reason_code":"update"}'); process.exit(6)`));
    writeFileSync(join(scratch.home, "broken"), "");
    const { say } = await open({ transport: "chat" }, { cwd: scratch.project });
    await expect(say("Hello")).rejects.toMatchObject({ code: "EXITED" });
    rmSync(join(scratch.home, "broken"));
    await expect(say("Hello")).rejects.toMatchObject({
      code: "TRANSPORT_UNAVAILABLE",
      message: expect.stringContaining("draining: update"),
    });
    expect(commands(scratch.home)).toEqual(new Set(["gateway attach --start --json"]));
  });

  test("says so when its ticket is refused, without showing the ticket", async () => {
    const server = createServer((_, response) => response.writeHead(403).end()).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const endpoint = {
      profile_id: "/",
      instance_id: "a",
      api_origin: `http://127.0.0.1:${server.address().port}`,
    };
    const verdict = JSON.stringify({ state: "ready", ticket: "secret", endpoint });
    const { say } = await withFake(hermes(`console.log('${verdict}')`));
    const { code, message } = await say("Hello").catch((error) => error);
    expect([code, message, message.includes("secret")]).toEqual([
      "TRANSPORT_UNAVAILABLE",
      expect.stringContaining("403"),
      false,
    ]);
  });
});

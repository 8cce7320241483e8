/** `fusion-hermes chat` for a script, and its question to a person. */

import { mkdirSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { startOnTerminal } from "../../testkit/terminal.js";
import { enterScratch, makeWorld, over, shell, withoutGateway } from "../../testkit/world.js";

const SCHEMA = '\uFEFF{\r\n  // What we need.\r\n  "type": "object",\r\n  "required": ["count"],\r\n}\r\n';
const linesOf = ({ stdout }) =>
  stdout
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));

test("--json prints the events of a stream, and last the result", async () => {
  const world = await makeWorld(undefined, { isPriced: true });
  writeFileSync(world.file("schema.json"), SCHEMA);
  world.script(shell("echo hi"), '{"count": 2}');
  const ended = await world.command(["chat", "--json", "--schema", "schema.json", "How many?"]);
  expect([ended.code, ...linesOf(ended)]).toEqual([
    0,
    { type: "tool_start", name: "terminal", args: { command: "echo hi" } },
    { type: "tool_end", name: "terminal", isError: false, text: expect.stringContaining("hi") },
    { type: "text", text: '{"count": 2}' },
    {
      type: "result",
      text: '{"count": 2}',
      output: { count: 2 },
      sessionId: ended.stderr.match(/^session_id: (.+)/m)[1],
      usage: { input: 120, output: 20, cacheRead: 80, cacheWrite: 0 },
      costUsd: expect.closeTo(0.0168, 6),
      limitReached: false,
    },
  ]);
});

test("--schema prints only the JSON that fits", async () => {
  const world = await makeWorld(undefined, { otherwise: () => "Two.", aside: () => '{ "count": 2 }' });
  writeFileSync(world.file("schema.json"), SCHEMA);
  const ended = await world.command(["chat", "--schema", "schema.json", "How many?"]);
  expect(ended).toMatchObject({ code: 0, stdout: '{"count":2}\n' });
});

test("--budget-usd stops the work, and --json ends in the error", async () => {
  const world = await makeWorld(undefined, { isPriced: true, otherwise: () => shell("echo again") });
  const ended = await world.command(["chat", "--json", "--budget-usd", "0.005", "Work."]);
  expect([ended.code, world.requests.length]).toEqual([1, 1]);
  expect(linesOf(ended).at(-1)).toEqual({
    type: "error",
    code: "BUDGET_EXCEEDED",
    message: expect.any(String),
  });
  expect(ended.stderr).toMatch(/^session_id: /m);
});

test("a bad schema or budget is refused with its name", async () => {
  const { command, file } = enterScratch();
  writeFileSync(file("prose.json"), "An object, please.");
  for (const name of ["prose.json", "missing.json"]) {
    const ended = await command(["chat", "--json", "--schema", name, "Hi"]);
    expect(linesOf(ended)).toEqual([
      { type: "error", code: "INVALID_INPUT", message: expect.stringContaining(name) },
    ]);
  }
  for (const amount of ["0", "$1", "nan"]) {
    const stderr = expect.stringContaining("a number above 0");
    expect(await command(["chat", "--budget-usd", amount, "Hi"])).toMatchObject({ code: 2, stderr });
  }
});

test.each(withoutGateway(over("acp")))(
  "at a terminal, %s over %s asks before a dangerous command, and no other",
  async (version, transport) => {
    const world = await makeWorld(version);
    for (const name of ["first", "second", "third"]) mkdirSync(world.file(name));
    world.script(
      shell("touch harmless"),
      shell("rm -rf first"),
      shell("rm -rf second"),
      shell("rm -rf third"),
    );
    const terminal = startOnTerminal(["chat", "--transport", transport], world.project);
    onTestFinished(() => void terminal.kill());
    await terminal.shows("> ");
    terminal.type("Tidy up.\r");
    for (const [name, keys] of [
      ["first", "y\r"],
      ["second", "\r"],
      ["third", "\x03"],
    ]) {
      await terminal.shows("dangerous");
      expect(await terminal.shows("[y/N]")).toContain(`rm -rf ${name}`);
      terminal.type(keys);
    }
    await terminal.shows("[stopped]");
    await terminal.shows("> ");
    terminal.type("/exit\r");
    expect(await terminal.exited).toBe(0);
    expect(["harmless", "first", "second", "third"].filter(world.has)).toEqual([
      "harmless",
      "second",
      "third",
    ]);
  },
);

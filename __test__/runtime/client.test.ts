/** `fusion-hermes chat`, for a person at a terminal and for a pipe. */

import { writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { startOnTerminal } from "../../testkit/terminal.js";
import { MAIN, deferred, makeWorld, shell } from "../../testkit/world.js";
import { PIXEL } from "../shim/support.js";

const [UP, HOME, CTRL_C, CTRL_D] = ["\u001b[A", "\u0001", "\u0003", "\u0004"];

test("at a terminal it streams, shows tools, edits lines, stops a reply and continues", async () => {
  const world = await makeWorld();
  const start = async (...args) => {
    const terminal = startOnTerminal(["chat", "--yolo", ...args], world.project);
    onTestFinished(terminal.kill);
    await terminal.shows("> ");
    return terminal;
  };
  const hermes = () => world.processes().find(({ command }) => command.endsWith(" acp")).pid;
  const seen = deferred();
  async function* inPieces() {
    yield "The first half, ";
    await seen.promise;
    yield "and the second.";
  }

  const first = await start();
  world.script(shell("until [ -e shown ]; do sleep 0.1; done; echo RESULT"), { text: inPieces() });
  first.type(`Ada.${HOME}I am \r`);
  await first.shows("[terminal] until [ -e shown ]");
  writeFileSync(world.file("shown"), "");
  await first.shows("The first half,");
  seen.resolve();
  await first.shows("and the second.\r\n");
  await first.shows("> ");

  const pid = hermes();
  world.script(() => (first.type(CTRL_C), new Promise(() => {})));
  first.type(`never sent${CTRL_C}`);
  await first.shows("never sent");
  await first.shows("\n");
  await first.shows("> ");
  world.script(() => "Still here.");
  expect(hermes()).toBe(pid);
  first.type("Delete it all.\r");
  await first.shows("[stopped]");
  await first.shows("> ");
  first.type("Hello?\r");
  await first.shows("Still here.");
  await first.shows("> ");
  first.type("/exit\r");
  await first.shows("session_id: ");
  expect([await first.exited, world.processes()]).toEqual([0, []]);

  const second = await start("-c");
  world.script("Again.", "And again.");
  // The second line is typed ahead.
  second.type(`${UP}\rMore.\r`);
  await second.shows("Again.");
  const resumed = hermes();
  await second.shows("And again.");
  await second.shows("> ");
  expect(hermes()).toBe(resumed);
  second.type(CTRL_D);
  expect(await second.exited).toBe(0);
  expect(world.said("user")).toEqual(["I am Ada.", "Hello?", "Hello?", "More."]);
  expect(world.said("tool")).toEqual([expect.stringContaining("RESULT")]);
});

test("a pipe is sent only when asked for, and one that is left unread gets a hint", async () => {
  const world = await makeWorld(MAIN, { config: { model: { supports_vision: true } } });
  const input = "--- a\r\n+++ b\n";
  const unread = await world.command(["chat", "-q", "--review this"], { input });
  expect([world.said("user"), unread.stderr]).toEqual([
    ["--review this"],
    expect.stringContaining("add --stdin"),
  ]);

  writeFileSync(world.file("dot.PNG"), Buffer.from(PIXEL, "base64"));
  const read = await world.command(["chat", "--stdin", "--continue", "--image", "dot.PNG", "review this"], {
    input,
  });
  expect(read).toMatchObject({ code: 0, stderr: expect.stringMatching(/^session_id: \S+\n$/) });
  expect(world.said("user")).toEqual([
    "--review this",
    expect.stringContaining("review this\n\n--- a\r\n+++ b"),
  ]);
  expect(JSON.stringify(world.requests.at(-1))).toContain(`data:image/png;base64,${PIXEL}`);
});

test.each([
  [["--image", "missing.png", "Hi"], /"missing.png", which cannot be read/],
  [["--image", "notes.png", "Hi"], /is no PNG/],
  [["--image", "large.png", "Hi"], /is over 20 MiB/],
  [["--continue", "Hi"], /no chat to continue/],
])("%j is refused before Hermes starts", async (args, refusal) => {
  const world = await makeWorld();
  // The first is as large as an image may be, so it is refused only for what it holds.
  writeFileSync(world.file("notes.png"), "x".repeat(20 << 20));
  writeFileSync(world.file("large.png"), "x".repeat((20 << 20) + 1));
  expect(await world.command(["chat", ...args])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(refusal),
  });
});

/** What the model still has of a chat after a stop, an edit, a time-out or a loss. */

import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import plugin from "../../dist/index.js";
import { ChatLog } from "../../testkit/fusion.js";
import { FURTHER } from "../../testkit/matrix.js";
import { MAIN, cases, mainOver, makeWorld, over, shell } from "../../testkit/world.js";

const never = () => new Promise(() => {});

/** A dashboard chat. Each message runs a command, whose result is its word in capitals. */
async function makeChat(version, transport, worldOptions = {}) {
  const world = await makeWorld(version, worldOptions);
  onTestFinished(plugin.hooks.onUnload);
  const log = new ChatLog();
  const open = (settings = {}) =>
    world.open({ transport, yolo: true, ...settings }, { sessionManager: log.reopen() });
  const command = (word) => shell(`echo ${word} | tr a-z A-Z`);
  return {
    world,
    log,
    async send(word, settings = {}) {
      const { say, session, warnings } = await open(settings);
      world.script(command(word), "Done.");
      await say(`Say ${word}.`);
      await session.dispose();
      return { id: session.sessionId, warnings };
    },
    /** Presses Stop as Fusion does, once the model is asked, or once it has run the command. */
    async stop(word, { afterTool = false, partial = "" } = {}) {
      const { say, session } = await open();
      world.script(...(afterTool ? [command(word)] : []), () => (session.dispose(), never()));
      await expect(say(`Say ${word}.`)).rejects.toMatchObject({ code: "ABORTED" });
      await session.dispose();
      if (partial) log.entries.push({ message: { role: "assistant", content: partial } });
    },
    /** The prompts and the tools' results that the model was last sent, as messages of their own. */
    known: () => ({
      prompts: world
        .said("user")
        .map((text) => text.match(/^Say (\w+)\.$/)?.[1] ?? text)
        // Newer releases keep a prompt that got no answer, and mark it as not processed.
        .filter((word) => !(version === FURTHER && word === "cancelled")),
      results: world.said("tool").map((text) => text.match(/[A-Z]{3,}/)?.[0]),
    }),
  };
}

test.each(over("acp"))(
  "after Stop, an edit and a restart the model has every earlier tool result (Hermes %s over %s)",
  async (version, transport) => {
    const { log, send, stop, known } = await makeChat(version, transport);
    const first = await send("one");
    await stop("cancelled");
    await send("two");
    expect(known()).toEqual({ prompts: ["one", "two"], results: ["ONE", "TWO"] });

    const kept = log.entries.length;
    await send("removed");
    await plugin.hooks.onUnload();
    Object.assign(log, { id: "a branch", entries: log.entries.slice(0, kept) });
    const last = await send("three");
    expect(known()).toEqual({ prompts: ["one", "two", "three"], results: ["ONE", "TWO", "THREE"] });
    expect([last.warnings, last.id === first.id]).toEqual([[], false]);
  },
);

test.each(cases([], [MAIN]))(
  "the tools of stopped turns are kept too, from the first message on (Hermes %s)",
  async (version) => {
    const { send, stop, known } = await makeChat(version, "acp");
    await stop("one", { afterTool: true, partial: "I was" });
    await stop("cancelled");
    await stop("two", { afterTool: true });
    await send("three");
    expect(known()).toEqual({ prompts: ["one", "two", "three"], results: ["ONE", "TWO", "THREE"] });
  },
);

test.each(cases([], mainOver()))(
  "a time-out within a session loses no tool result (Hermes %s over %s)",
  async (_, transport) => {
    const { world, known } = await makeChat(MAIN, transport);
    const { say } = await world.open({ transport, yolo: true, cliTimeoutMs: 25_000 });
    world.script(shell("echo ONE"), "Done.", never);
    await say("Say one.");
    await expect(say("Say late.")).rejects.toMatchObject({ code: "TIMEOUT" });
    await say("Say two.");
    expect([known().results, known().prompts.at(-1)]).toEqual([["ONE"], "two"]);
  },
);

test.each(cases([], [MAIN]))(
  "neither a change of transport nor another runtime's turn loses anything (Hermes %s)",
  async (version) => {
    const { log, send, known } = await makeChat(version, "chat");
    await send("one");
    log.entries.push(
      { message: { role: "user", content: "Look." } },
      { message: { role: "toolResult", toolName: "read", content: [{ type: "text", text: "elsewhere" }] } },
      { message: { role: "assistant", content: "Seen." } },
    );
    await send("two", { transport: "acp" });
    expect(known()).toEqual({
      prompts: [
        "one",
        expect.stringMatching(/^This was said in between[^O]*Look.*elsewhere.*Seen.*Say two/s),
      ],
      results: ["ONE", "TWO"],
    });
  },
);

test.each(cases([], [MAIN]))("an edit reaches back behind a compression (Hermes %s)", async (version) => {
  const { world, log, send, known } = await makeChat(version, "acp", {
    config: { compression: { protect_first_n: 0, protect_last_n: 2 } },
  });
  await send("one");
  await send("two");
  const kept = log.entries.length;
  await send("long".repeat(9000));
  world.script({ ...shell("true"), promptTokens: 190_000 });
  await send("removed");
  expect(world.asides).not.toEqual([]);
  log.entries.length = kept;
  await send("three");
  expect(known()).toEqual({ prompts: ["one", "two", "three"], results: ["ONE", "TWO", "THREE"] });
});

test("where Hermes's record is gone, the retelling has the tools' results", async () => {
  const { world, send } = await makeChat(MAIN, "acp");
  await send("one");
  await plugin.hooks.onUnload();
  for (const suffix of ["", "-wal", "-shm"])
    rmSync(join(world.hermesHome, `state.db${suffix}`), { force: true });
  await send("two");
  expect(world.said("user")[0]).toMatch(/Say one.*<tool>\nterminal .*echo one.*ONE.*Done.*Say two/s);
});

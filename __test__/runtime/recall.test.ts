/** What the model still has of a chat after a stop, an edit, a time-out or a loss. */

import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { makeChat as makeBareChat, never } from "../../testkit/chat.js";
import { GATEWAY, MAIN, cases, mainOver, over, shell } from "../../testkit/world.js";

/** A dashboard chat. Each message runs a command, whose result is its word in capitals. */
async function makeChat(version, transport, worldOptions = {}) {
  const chat = await makeBareChat(version, transport, worldOptions);
  const { world, log, open } = chat;
  const command = (word) => shell(`echo ${word} | tr a-z A-Z`);
  return {
    ...chat,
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
      if (partial) log.entries.push({ message: { role: "assistant", api: "chat", content: partial } });
    },
    /** The prompts and the tools' results that the model was last sent, as messages of their own. */
    known: () => ({
      prompts: world.said("user").map((text) => text.match(/^Say (\w+)\.$/)?.[1] ?? text),
      results: world.said("tool").map((text) => text.match(/[A-Z]{3,}/)?.[0]),
    }),
  };
}

test.each(cases([], over()))(
  "after Stop, an edit and a restart the model has every earlier tool result (Hermes %s over %s)",
  async (version, transport) => {
    const { log, send, stop, known, restart, edit } = await makeChat(version, transport);
    await send("one");
    await stop("cancelled");
    await send("two");
    expect(known()).toEqual({ prompts: ["one", "two"], results: ["ONE", "TWO"] });

    const kept = log.entries.length;
    await send("removed");
    await restart();
    edit(kept);
    const last = await send("three");
    expect(known()).toEqual({ prompts: ["one", "two", "three"], results: ["ONE", "TWO", "THREE"] });
    expect(last.warnings).toEqual([]);
  },
);

test.each(cases([], [MAIN, GATEWAY]))(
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
  async (version, transport) => {
    const { world, known } = await makeChat(version, transport);
    const { say } = await world.open({ transport, yolo: true, cliTimeoutMs: 25_000 });
    world.script(shell("echo ONE"), "Done.", never);
    await say("Say one.");
    await expect(say("Say late.")).rejects.toMatchObject({ code: "TIMEOUT" });
    await say("Say two.");
    expect(known()).toEqual({ prompts: ["one", "two"], results: ["ONE"] });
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
  const { world, log, send, known, edit } = await makeChat(version, "acp", {
    config: { compression: { protect_first_n: 0, protect_last_n: 2 } },
  });
  await send("one");
  await send("two");
  const kept = log.entries.length;
  await send("long".repeat(9000));
  world.script({ ...shell("true"), promptTokens: 190_000 });
  await send("removed");
  expect(world.asides).not.toEqual([]);
  edit(kept);
  await send("three");
  expect(known()).toEqual({ prompts: ["one", "two", "three"], results: ["ONE", "TWO", "THREE"] });
});

test("where Hermes's record is gone, the retelling has the tools' results", async () => {
  const { world, send, restart } = await makeChat(MAIN, "acp");
  await send("one");
  await restart();
  for (const suffix of ["", "-wal", "-shm"])
    rmSync(join(world.hermesHome, `state.db${suffix}`), { force: true });
  await send("two");
  expect(world.said("user")[0]).toMatch(/Say one.*<tool>\nterminal .*echo one.*ONE.*Done.*Say two/s);
});

/** Particular cases of the promises that `walk.test.ts` checks at large. */

import { expect, test } from "vitest";
import { LONG, makeChat, never } from "../../testkit/chat.js";
import { MAIN, cases, deferred, mainOver, makeWorld, over, shell } from "../../testkit/world.js";

test.each(over("acp"))(
  "the reply is the text that was streamed, and each call is counted (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const { session, say, text } = await world.open({ transport });
    world.script({ text: "One, two", finish: "length" }, "three.");
    expect([await say("Count."), text.splice(0).join("")]).toEqual(["One, twothree.", "One, twothree."]);
    expect(session.getSessionStats().tokens).toMatchObject({ input: 120, cacheRead: 80, output: 20 });

    world.script({ text: ["Half \ud83d", " a face."] });
    expect([await say("Smile."), text.splice(0).join("")]).toEqual(Array(2).fill("Half \ufffd a face."));

    world.script(async () => (await session.steer("In French."), "Hello."), "Bonjour.");
    await say("Greet me.");
    expect(session.messages.slice(-4).map(({ content }) => content)).toEqual([
      "Greet me.",
      "Hello.",
      "In French.",
      "Bonjour.",
    ]);

    world.script(async () => (await session.steer("Delete it too."), { error: [401, "Incorrect API key"] }));
    await expect(say("Move it.")).rejects.toMatchObject({ code: "PROVIDER_ERROR" });
    await session.steer("Be brief.");
    await say("List it.");
    expect([world.said("user").at(-1), session.messages.at(-2).content]).toEqual(
      Array(2).fill("Be brief.\n\nList it."),
    );

    const answer = deferred<string>();
    world.script(() => answer.promise);
    const running = say("Think.");
    const waiting = say("Never mind.", { signal: AbortSignal.timeout(100) });
    await expect(waiting).rejects.toMatchObject({ code: "ABORTED" });
    answer.resolve("Thought.");
    expect(await running).toBe("Thought.");
  },
);

test.each(cases([], over()))(
  "a prompt that is too long, or was cancelled, is gone from the next (Hermes %s over %s)",
  async (version, transport) => {
    const tooLong = {
      error: [400, "This model's maximum context length is 200000 tokens. Reduce the length."],
    };
    const world = await makeWorld(version, {
      otherwise: (request) => (JSON.stringify(request).includes("and on ") ? tooLong : "Hi."),
    });
    const { session, say } = await world.open({ transport });
    await say("I am Ada.");
    await expect(say("and on ".repeat(15_000))).rejects.toMatchObject({ code: "PROVIDER_ERROR" });
    world.script(() => (session.abort(), never()));
    await expect(say("Delete it all.")).rejects.toMatchObject({ code: "ABORTED" });
    await expect(say(" ")).rejects.toThrow(/empty/);
    expect([await say("Say hi."), world.said("user")]).toEqual(["Hi.", ["I am Ada.", "Say hi."]]);
  },
);

test.each(cases([], mainOver()))(
  "edits add no session to Hermes's store, and count no call twice (Hermes %s over %s)",
  async (version, transport) => {
    const { world, log, open, edit, queryStore } = await makeChat(version, transport);
    const send = async (word) => {
      const { say, session } = await open();
      world.script(shell(`echo ${word}`), "Done.");
      await say(`Say ${word}.`);
      await session.dispose();
    };
    await send("first");
    const kept = log.entries.length;
    for (const word of ["one", "two", "three"]) {
      edit(kept);
      await send(word);
    }
    expect(world.said("user")).toEqual(["Say first.", "Say three."]);
    expect(await queryStore("SELECT message_count, tool_call_count FROM sessions")).toEqual([[8, 2]]);
  },
);

test.each(cases([], [MAIN]))(
  "an edit reaches back behind a second compression (Hermes %s)",
  async (version) => {
    const { world, log, open, edit } = await makeChat(version, "acp", {
      config: { compression: { protect_first_n: 0, protect_last_n: 2 } },
      aside: (request) => `It had ${[...new Set(JSON.stringify(request).match(/word\d/g))].join(" ")}.`,
    });
    const send = async (text, ...script) => {
      const { say, session } = await open();
      world.script(...script);
      await say(text);
      await session.dispose();
    };
    const full = { ...shell("true"), promptTokens: 190_000 };
    await send("word1", LONG);
    await send("word2", LONG);
    await send("word3", full, LONG);
    await send("word4", LONG);
    await send("word5", LONG);
    const kept = log.entries.length;
    await send("word6", full, "Done.");
    expect(world.asides).toHaveLength(2);
    edit(kept);
    await send("word7");
    expect([...new Set(world.seen().match(/word\d/g))].toSorted().join()).toBe(
      "word1,word2,word3,word4,word5,word7",
    );
  },
);

test.each(cases([], mainOver()))(
  "a reply that a plugin rewrites is streamed only as rewritten (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version, { config: { plugins: { enabled: ["polite"] } } });
    const hook = `lambda response_text, **_: response_text.replace("Damn", "Oh dear")`;
    world.addPlugin("polite", `def register(ctx):\n    ctx.register_hook("transform_llm_output", ${hook})\n`);
    const { say, text } = await world.open({ transport });
    world.script({ text: ["Damn", ", it broke."] });
    expect([await say("Well?"), text]).toEqual(["Oh dear, it broke.", ["Oh dear, it broke."]]);
  },
);

test.each(cases([], mainOver()))(
  "a compression that opens a turn in a new process is counted (Hermes %s over %s)",
  async (version, transport) => {
    const { world, open, restart } = await makeChat(version, transport, {
      config: { model: { context_length: 64_000 }, compression: { protect_first_n: 0, protect_last_n: 2 } },
    });
    let counted = 0;
    for (const reply of [LONG, LONG, LONG, { text: LONG, promptTokens: 60_000 }, "Done."]) {
      const { say, session } = await open();
      world.script(reply);
      await say("Go on.");
      counted += session.getSessionStats().tokens.output;
      await session.dispose();
      await restart();
    }
    expect(world.asides).not.toEqual([]);
    expect(counted).toBe(10 * world.answered());
  },
);

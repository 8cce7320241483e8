/** What Fusion's lanes expect of a session beside its reply: verdicts, endings, fallbacks and figures. */

import { mkdirSync } from "node:fs";
import { expect, test } from "vitest";
import { makeGate } from "../../testkit/fusion.js";
import { callHost, hostTool, mainOver, makeWorld, over, shell } from "../../testkit/world.js";

test.each(over("acp"))(
  "what Fusion's policy allows runs, and no second model is asked (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    mkdirSync(world.file("dist"));
    world.script(shell("rm -rf dist"), "Cleaned.");
    await (await world.open({ transport }, { actionGateContext: makeGate() })).say("Clean up");
    expect([world.has("dist"), JSON.stringify(world.asides).includes("rm -rf")]).toEqual([false, false]);
  },
);

test.each(mainOver("acp"))(
  "a heartbeat has a task's room, and may end in silence (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version, { otherwise: () => "" });
    const done = hostTool("fn_heartbeat_done");
    const options = { sessionPurpose: "heartbeat", customTools: [done] };
    const { say, session, text } = await world.open({ transport, maxTurns: 1 }, options);
    world.script(shell("true"), shell("pwd"), callHost("fn_heartbeat_done"));
    expect([await say("Beat"), text, done.calls.length]).toEqual(["", [], 1]);
    expect(session.state).toMatchObject({ errorMessage: undefined, limitReached: false });
  },
);

test.each(over("chat"))(
  "text streams, and the model, its level and its context are known (Hermes %s over %s)",
  async (version, transport) => {
    const config = { model: { default: "vendor/big-model" }, agent: { reasoning_effort: "low" } };
    const world = await makeWorld(version, { config });
    const { say, session, text, thinking, warnings } = await world.open(
      { transport },
      { defaultThinkingLevel: "high" },
    );
    async function* pieces() {
      yield "First, ";
      await expect.poll(() => text.join("")).toContain("First, ");
      yield "second.";
    }
    world.script({ text: "I look.", ...shell("true") }, { text: pieces(), thinking: "Let me think." });
    expect(await say("Hello")).toBe("First, second.");
    expect([text.join(""), thinking.join(""), warnings]).toEqual([
      "I look.\n\nFirst, second.",
      "Let me think.",
      [],
    ]);
    expect([session.model, session.getContextUsage()]).toEqual([
      { provider: "hermes", id: "big-model" },
      { tokens: 110 },
    ]);
    // The oldest release sends no level to an endpoint that it does not know.
    const level = JSON.stringify({ ...world.requests[0], messages: [], tools: [] }).match(
      /"(high|low)"/,
    )?.[1];
    expect(level).toBe(version === "0.13.0" ? undefined : "high");
  },
);

test.each(mainOver("acp"))(
  "a fallback that Hermes cannot reach neither hides the first error nor sticks (Hermes %s over %s)",
  async (version, transport) => {
    // Newer releases try a failed call again.
    const world = await makeWorld(version, {
      otherwise: () => ({ error: [503, "Service Unavailable"] }),
    });
    const used = [];
    const { say, session } = await world.open(
      { transport },
      {
        fallbackProvider: "acme-gateway",
        fallbackModelId: "acme-large",
        onFallbackModelUsed: (event) => used.push(event),
      },
    );
    await expect(say("Hello")).rejects.toMatchObject({
      code: "PROVIDER_ERROR",
      message: expect.stringMatching(/503.*Service Unavailable.*"type":"server_error"/),
    });
    world.script("Back.");
    expect([await say("Hello"), used, session.model.id]).toEqual(["Back.", [], "scripted-model"]);
    expect(new Set(world.requests.map(({ model }) => model))).toEqual(new Set(["scripted-model"]));
  },
);

test.each(over())("the turn limit is Hermes's own (Hermes %s over %s)", async (version, transport) => {
  const world = await makeWorld(version);
  const { say, session } = await world.open({ transport, maxTurns: 2 });
  world.script(...[1, 2, 3].map((n) => shell(`echo ${n} >> log`)));
  expect([await say("Count"), session.state.limitReached, world.read("log")]).toEqual([
    "A summary.",
    true,
    "1\n2\n",
  ]);
});

/** A budget. Each answer of the scripted model uses 110 tokens, which cost $0.0084 where it has a price. */

import { writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { call, makeWorld, over, shell } from "../../testkit/world.js";

const EXCEEDED = { code: "BUDGET_EXCEEDED" };

describe.each(over("chat"))("on %s over %s", (version, transport) => {
  test("a spent budget stops the turn before its next model call, and the conversation is kept", async () => {
    const world = await makeWorld(version, { isPriced: true });
    const { session } = await world.open({ transport }, { budget: { usd: 0.01 } });
    // A turn that has only read is kept too.
    const reads = ["first", "second"].map((name) => {
      writeFileSync(world.file(name), name);
      return call("read_file", { path: name });
    });
    world.script(...reads);
    await expect(session.run("Work.")).rejects.toMatchObject({
      ...EXCEEDED,
      message: expect.stringContaining("$0.0168 of $0.01"),
    });
    await expect(session.run("More.")).rejects.toMatchObject(EXCEEDED);
    await session.dispose();
    expect([world.requests.length, world.asides.length]).toEqual([2, 0]);

    const resumed = await world.open({ transport }, { resume: session.sessionId });
    await resumed.session.run("Go on.");
    expect(world.said("user")).toEqual(["Work.", "Go on."]);
    expect(world.said("tool")).toEqual([expect.stringContaining("first"), expect.stringContaining("second")]);
  });

  test("a sub-agent's calls count, and are stopped, by the budget of the settings", async () => {
    const world = await makeWorld(version, { otherwise: () => shell("echo again") });
    const { session } = await world.open({ transport, budgetTokens: 300 }, { taskId: "KB-1" });
    world.script(call("delegate_task", { goal: "Never stop." }));
    await expect(session.prompt("Work.")).rejects.toMatchObject(EXCEEDED);
    await session.dispose();
    expect([world.requests.length, session.getSessionStats().tokens.output]).toEqual([3, 30]);
  });

  test("a budget in dollars is refused for a model without a price", async () => {
    const world = await makeWorld(version);
    const { session } = await world.open({ transport }, { budget: { usd: 5 } });
    await expect(session.run("Work.")).rejects.toMatchObject({
      code: "POLICY_UNENFORCEABLE",
      message: expect.stringContaining("no price for scripted-model"),
    });
    await session.dispose();
    expect([...world.requests, ...world.asides]).toEqual([]);
  });
});

test.each([
  ["the summary at the turn limit", { maxTurns: 1 }, {}],
  ["a compression", {}, { promptTokens: 900_000 }],
])("a spent budget does not pay for %s", async (_, settings, answer) => {
  const world = await makeWorld(undefined, { config: { compression: { protect_last_n: 1 } } });
  const { session } = await world.open({ transport: "acp", ...settings }, { budget: { tokens: 600 } });
  for (let turn = 0; turn < 5; turn++) await session.run(`Note ${turn}. ${"Words. ".repeat(2000)}`);
  world.script({ ...shell("echo hi"), ...answer });
  await expect(session.run("Work.")).rejects.toMatchObject(EXCEEDED);
  await session.dispose();
  expect([world.requests.length, world.asides]).toEqual([6, []]);
});

test("a compression is paid from the budget", async () => {
  const config = { compression: { protect_last_n: 1 } };
  const world = await makeWorld(undefined, { config, isPriced: true });
  const { session } = await world.open({ transport: "acp" }, { budget: { usd: 5000 } });
  for (let turn = 0; turn < 5; turn++) await session.run(`Note ${turn}. ${"Words. ".repeat(2000)}`);
  world.script({ ...shell("echo hi"), promptTokens: 900_000 });
  const { costUsd } = await session.run("Work.");
  expect([world.asides.length, costUsd]).toEqual([1, expect.closeTo(89.99 + 3 * 0.0084, 6)]);
});

test("the answer that spends a budget is still given, and a fork has no new one", async () => {
  const world = await makeWorld();
  const { session } = await world.open({ transport: "acp" }, { budget: { tokens: 200 } });
  await session.run("One.");
  const fork = await session.fork();
  world.script("The last.");
  expect((await fork.run("Two.").finally(fork.dispose)).text).toBe("The last.");
  await expect(session.run("Three.")).rejects.toMatchObject(EXCEEDED);
});

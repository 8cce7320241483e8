/** A host whose own code fails in every way that JavaScript allows. */

import { expect, onTestFinished, test } from "vitest";
import plugin, { HermesRuntimeAdapter } from "../../dist/index.js";
import { ChatLog, makeGate } from "../../testkit/fusion.js";
import { call, makeWorld, shell } from "../../testkit/world.js";

const raise = (value) => () => {
  throw value;
};
const withGetter = (object, name, get) => Object.defineProperty(object, name, { get });
const revoked = Proxy.revocable({}, {});
revoked.revoke();
const circular = { content: [] };
circular.content.push(circular);

const THROWN = [
  undefined,
  Symbol("odd"),
  Object.create(null),
  revoked.proxy,
  withGetter(new Error(), "message", raise(Object.create(null))),
  Object.assign(new Error(), { message: Object.create(null) }),
];
const RETURNED = [
  circular,
  1n,
  { content: [null, 1, { type: "text" }] },
  withGetter({ content: [] }, "isError", raise(new Error("No."))),
  withGetter({}, "content", raise(null)),
];

// Vitest fails the run on any exception or rejection that nothing handles.
test("nothing that a callback, a tool, the gate, the log or the logger throws ends the host or the turn", async () => {
  const world = await makeWorld();
  onTestFinished(plugin.hooks.onUnload);
  const failures = THROWN.flatMap((value) => [raise(value), async () => raise(value)()]);
  const inTurn = () => {
    let count = 0;
    return () => failures[count++ % failures.length]();
  };
  const customTools = [...failures, ...RETURNED.map((value) => () => value)].map((execute, number) => ({
    name: `fn_${number}`,
    execute,
  }));
  const { session } = await new HermesRuntimeAdapter({}, { warn: inTurn() }).createSession({
    cwd: world.project,
    customTools,
    onText: inTurn(),
    onThinking: inTurn(),
    onToolStart: inTurn(),
    onToolEnd: inTurn(),
    actionGateContext: {
      ...makeGate({ command_execution: "require-approval" }),
      findApprovalByDedupeKey: raise(THROWN[2]),
    },
    sessionManager: { ...new ChatLog().reopen(), appendMessage: inTurn(), appendCustomEntry: inTurn() },
  });
  session.subscribe(inTurn());
  const calls = customTools.flatMap(({ name }) => call(name).calls);
  world.script({ calls, thinking: "Hm." }, shell("touch made"), "Done.");

  await session.prompt("Work.");
  await session.dispose();
  expect([session.messages.at(-1).content, world.has("made")]).toEqual(["Done.", false]);
  expect(world.said("tool")).toHaveLength(customTools.length + 1);
});

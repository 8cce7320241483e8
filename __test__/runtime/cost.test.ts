/** What a session sends to the model: a short list of tools, and requests that stay in the cache. */

import { expect, onTestFinished, test } from "vitest";
import plugin from "../../dist/index.js";
import { findCacheMiss } from "../../testkit/cache.js";
import { ChatLog, makeGate } from "../../testkit/fusion.js";
import { callSearchable, describeTool } from "../../testkit/moves.js";
import { MAIN, call, hostTool, mainOver, makeWorld, shell, withoutGateway } from "../../testkit/world.js";

const sixtyTools = () =>
  Array.from({ length: 60 }, (_, n) => ({
    ...hostTool(`fn_tool_${n}`),
    description: "It does a job. ".repeat(60),
  }));

test.each(withoutGateway(mainOver("acp", "chat")))(
  "a task lists the tools that it needs, and can find and call the others (Hermes %s over %s)",
  async (_, transport) => {
    const world = await makeWorld();
    const customTools = sixtyTools();
    const { say, tools } = await world.open(
      { transport },
      {
        taskId: "FN-1",
        customTools,
        systemPrompt: "End with `fn_tool_1`.",
        actionGateContext: makeGate({}, { write: "block" }),
      },
    );
    world.script(
      describeTool("fn_tool_59"),
      callSearchable("fn_tool_59", { note: "found" }),
      call("fn_tool_58", { note: "by name" }),
      describeTool("delegate_task"),
      describeTool("write_file"),
      call("write_file", { path: "made", content: "" }),
      "Done.",
    );
    await say("Begin with fn_tool_2().");
    await say("Go on with fn_tool_3().");

    expect(world.offered().filter((name) => name.startsWith("fn_"))).toEqual(["fn_tool_1", "fn_tool_2"]);
    expect(world.offered()).toEqual(expect.arrayContaining(["terminal", "patch", "tool_search"]));
    expect(world.offered().filter((name) => ["write_file", "delegate_task"].includes(name))).toEqual([]);
    expect(JSON.stringify(world.requests[0].tools)).toContain("fn_tool_57");
    expect(world.said("tool")).toEqual([
      expect.stringContaining("It does a job."),
      "ok",
      "ok",
      expect.stringContaining('"parameters"'),
      expect.not.stringContaining('"parameters"'),
      expect.stringContaining("permission policy"),
    ]);
    expect(tools.filter(([kind, name]) => kind === "start" && name.startsWith("fn_"))).toEqual([
      ["start", "fn_tool_59", { note: "found" }],
      ["start", "fn_tool_58", { note: "by name" }],
    ]);
    expect(findCacheMiss(world.requests)).toBeUndefined();
  },
);

test("each request of a chat extends the one before, also in a new process and after a memory", async () => {
  const world = await makeWorld(MAIN);
  onTestFinished(plugin.hooks.onUnload);
  const log = new ChatLog();
  const send = async (text) => {
    const options = { sessionPurpose: "executor", systemPrompt: "Use fn_tool_1.", customTools: sixtyTools() };
    const { say, session } = await world.open({}, { ...options, sessionManager: log.reopen() });
    await say(text);
    await session.dispose();
  };
  const remember = call("memory", { action: "add", target: "user", content: "Is called Åda." });
  world.script({ text: "I note it.", ...remember }, shell("echo 文"), { text: "Noted.", thinking: "Hm." });
  await send("I am Åda.");
  await send("Use fn_tool_2.");
  await plugin.hooks.onUnload();
  await send("Who am I?");
  expect(world.requests).toHaveLength(5);
  expect(findCacheMiss(world.requests)).toBeUndefined();
});

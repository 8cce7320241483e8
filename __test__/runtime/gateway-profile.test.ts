/** A profile means in a gateway what it means under `hermes chat`, or else the session refuses. */

import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { ChatLog, makeGate } from "../../testkit/fusion.js";
import { makeGateway } from "../../testkit/gateway/world.js";
import { makeRepository } from "../../testkit/task.js";
import { GATEWAY, cases, hostTool } from "../../testkit/world.js";

const refusal = (code, words) => ({ code, message: expect.stringContaining(words) });

test("a session has the profile's toolsets, and is refused if the gateway makes more of it", async () => {
  const world = await makeGateway();
  const hello = async (options = {}) => {
    const { say, session, warnings } = await world.open({}, { customTools: [hostTool("fn_a")], ...options });
    await say("Hello").finally(session.dispose);
    return warnings;
  };
  const chat = new ChatLog();
  await hello({ sessionManager: chat.reopen() });
  expect(world.offered()).toContain("terminal");

  world.configure({ platform_toolsets: { cli: ["file"] } });
  const offered = ["fn_a", "patch", "read_file", "search_files", "write_file"];
  const names = () => world.offered().map((name) => name.replace(/^mcp__editor_fusion_\w{8}__/, ""));
  expect([await hello(), names().toSorted()]).toEqual([[], offered]);
  // A chat from before the edit loses the toolsets too.
  expect(await hello({ sessionManager: chat.reopen() })).toContainEqual(expect.stringContaining("toolsets"));
  expect(names().toSorted()).toEqual(offered);

  const asked = world.requests.length;
  for (const [fault, words] of [
    ["more-tools", 'adds the toolset "terminal"'],
    ["other-model", '"another-model" instead of "scripted-model"'],
    ["other-folder", "another folder"],
  ] as const) {
    world.fail(fault);
    await expect(hello()).rejects.toMatchObject(refusal("POLICY_UNENFORCEABLE", words));
  }
  expect(world.requests).toHaveLength(asked);

  world.fail("old-code");
  world.configure({ agent: { disabled_toolsets: ["todo", "web"] } });
  expect(await hello({ tools: "readonly" })).toEqual([
    expect.stringContaining("before its last update; run `hermes -p default gateway restart`"),
  ]);
  expect(["read_file", "terminal"].map((name) => world.offered().includes(name))).toEqual([true, false]);
  world.fail();

  world.configure({ gateway: { managed_workers: true } });
  await expect(hello()).rejects.toMatchObject(
    refusal("TRANSPORT_UNAVAILABLE", "`hermes -p default config set gateway.managed_workers false`"),
  );

  world.configure({ plugins: { enabled: ["fusion"], isolation: "host" } });
  await expect(hello({ actionGateContext: makeGate() })).rejects.toMatchObject(
    refusal("POLICY_UNENFORCEABLE", "`hermes -p default config set plugins.isolation in_process`"),
  );
  expect(await hello({ customTools: [] })).toEqual([expect.stringContaining("only give plain replies")]);
  expect((await world.command(["doctor"])).stdout).toMatch(/FAIL +companion .*plugins\.isolation/);
});

test.each(cases([], [GATEWAY]))("an alias, a focus and a plugin's toolset hold in the %s", async () => {
  const world = await makeGateway();
  const tool = '"send_mail", "mail", {"name": "send_mail"}, print';
  world.addPlugin("mail", `def register(ctx): ctx.register_tool(${tool})`);
  const plugins = { enabled: ["fusion", "mail"] };
  const hello = async (settings = {}) => (await world.open(settings)).say("Hello");

  world.configure({ plugins, model_aliases: { quick: { model: "quick-model" } } });
  await hello({ model: "quick" });
  expect(world.requests.at(-1).model).toBe("quick-model");

  makeRepository(world.project);
  writeFileSync(world.file("package.json"), "{}");
  world.configure({ plugins, agent: { coding_context: "focus" } });
  await hello();
  // 0.22 names the tool only in the description of `tool_search`. That of `delegate_task` always does.
  const hasCron = ({ tools }) =>
    JSON.stringify(tools.filter((each) => each.function.name !== "delegate_task")).includes("cronjob");
  expect(world.requests.map(hasCron)).toEqual([true, false]);
  expect(world.offered()).toContain("terminal");

  // The user has turned the plugin's toolset off for `cli`, and Hermes turns it on for `acp`.
  world.configure({
    plugins,
    platform_toolsets: { cli: ["file"] },
    known_plugin_toolsets: { cli: ["mail"] },
  });
  await expect(hello()).rejects.toMatchObject(refusal("POLICY_UNENFORCEABLE", "Add `mail` to"));
  world.configure({ plugins, platform_toolsets: { cli: ["file"] }, agent: { disabled_toolsets: ["mail"] } });
  await hello();
  expect(world.offered()).not.toContain("send_mail");
});

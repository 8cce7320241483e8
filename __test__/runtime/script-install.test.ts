/** Hermes as its install script lays it out, from the first probe to a finished task. */

import { expect, test } from "vitest";
import plugin, { probeHermesBinary } from "../../dist/index.js";
import { makeGate } from "../../testkit/fusion.js";
import { LATE } from "../../testkit/gateway/index.js";
import { installByScript } from "../../testkit/gateway/layout.js";
import { makeGateway } from "../../testkit/gateway/world.js";
import { hermes } from "../../testkit/programs.js";
import { configureHermes } from "../../testkit/scratch.js";
import { fileOf, makeRepository, workTask } from "../../testkit/task.js";
import { enterScratch, hostTool } from "../../testkit/world.js";

const statuses = async (world, ...args) => {
  const { checks } = JSON.parse((await world.command(["doctor", "--json", ...args])).stdout);
  return Object.fromEntries(checks.map(({ name, ...check }) => [name, check]));
};

test("it is probed, examined and set up while its gateway runs, and does a task", async () => {
  const install = (home) => installByScript(home, { traits: [...LATE, "update-check"] });
  const world = await makeGateway({ install, isSetUp: false, otherwise: workTask });
  delete process.env.HERMES_BIN;
  // The check for updates takes a minute, and the launcher ignores PYTHONUNBUFFERED.
  expect(await probeHermesBinary({ timeoutMs: 30_000 })).toMatchObject({
    available: true,
    binaryPath: world.binaryPath,
    version: expect.stringContaining("v0.23.1"),
  });
  configureHermes(`${world.hermesHome}/profiles/work`, world.url);
  await world.hermes("gateway", "attach", "--start", "--json");
  const gateway = world.pid();

  const [update, done] = ["fn_task_update", "fn_task_done"].map((name) => hostTool(name));
  const git = makeRepository(world.project);
  const cwd = world.file(".worktrees/kb-001");
  git("worktree", "add", "-b", "fusion/kb-001", cwd);
  const task = {
    cwd,
    systemPrompt: "You work for Fusion, on KB-001.",
    taskId: "KB-001",
    sessionPurpose: "executor",
    customTools: [update, done],
    actionGateContext: makeGate(),
  };
  await expect(world.open({ profile: "work" }, task)).rejects.toMatchObject({
    code: "POLICY_UNENFORCEABLE",
    message: expect.stringContaining("`fusion-hermes setup --profile work`"),
  });

  expect(await world.command(["setup", "--yes"])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(
      'The companion of "default" answers in the running gateway.\n' +
        'The companion of "work" will load when the gateway starts.\n',
    ),
  });
  expect(await statuses(world)).toMatchObject({
    "acp extra": { status: "ok" },
    "mcp extra": { status: "ok" },
    companion: { status: "ok", detail: "answers in the running gateway" },
  });

  const { say, session, warnings } = await world.open({}, task);
  await say("Do it");
  await session.dispose();
  expect([done.calls, warnings]).toEqual([[{ summary: "Added the greeting." }], []]);
  expect(git("show", `fusion/kb-001:${fileOf("KB-001")}`)).toBe("hello\n");
  expect(JSON.parse((await world.command(["sessions", "--json"])).stdout)).toMatchObject([
    { id: session.sessionId, title: "KB-001 executor" },
  ]);
  expect(world.gateways().map(({ pid }) => pid)).toEqual([gateway]);

  // Fusion's own button undoes it, and does it again, for every profile.
  await plugin.setup.hooks.uninstall({ settings: {} });
  expect((await statuses(world, "--profile", "work")).companion.status).toBe("failed");
  await plugin.setup.hooks.install({ settings: {} });
  await (await world.open({ profile: "work" }, { actionGateContext: makeGate() })).say("Hello");
});

test("the doctor finds the extras missing from its environment", async () => {
  hermes("no-extras");
  const scratch = enterScratch();
  installByScript(scratch.home, { version: "no-extras" });
  const missing = { status: "failed", fix: "hermes pm install --extra acp --extra mcp" };
  expect(await statuses(scratch)).toMatchObject({ "acp extra": missing, "mcp extra": missing });
});

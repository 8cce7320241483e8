/** What a person who uses Fusion relies on: a chat's room and notices, and a task's model and variables. */

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import plugin from "../../dist/index.js";
import { ChatLog } from "../../testkit/fusion.js";
import { MAIN, call, cases, makeWorld, shell } from "../../testkit/world.js";

test("Fusion's chat has a task's limits, shows when it reaches one, and says why a command is refused", async () => {
  const world = await makeWorld();
  onTestFinished(plugin.hooks.onUnload);
  mkdirSync(world.file("build"));
  const { say, text, tools } = await world.open(
    { maxTurns: 1, taskMaxTurns: 3 },
    { sessionPurpose: "executor", sessionManager: new ChatLog().reopen() },
  );
  world.script(shell("rm -rf build"), shell("echo 2"), shell("echo 3"));
  expect(await say("Clean up")).toBe("A summary.");
  expect(text.join("")).toMatch(
    /^A summary\.\n\n\(Hermes stopped at its limit of 3 model calls; raise `taskMaxTurns`/,
  );
  for (const refusal of [world.said("tool")[0], tools[1][3]]) {
    expect(refusal).toMatch(/recursive delete.*nobody can be asked.*`yolo`/);
    expect(refusal).not.toMatch(/denied/i);
  }
  expect(world.has("build")).toBe(true);
});

test.each(cases([], [MAIN]))("a warning about a task goes to its log too (Hermes %s)", async () => {
  const world = await makeWorld();
  const { say, taskLog, warnings } = await world.open({ taskMaxTurns: 1 }, { taskId: "FN-1" });
  world.script(shell("true"));
  await say("Work");
  expect(warnings).toEqual([expect.stringContaining("raise `taskMaxTurns`")]);
  expect(taskLog).toContainEqual(["FN-1", warnings[0], undefined]);
});

/** Runs a task on `work/other-model` in what Hermes takes for a container, and gives what its commands saw. */
async function runInContainer(terminal = (_home: string) => ({})) {
  const world = await makeWorld();
  world.addProfile("work", { terminal: terminal(world.home) });
  const [profileHome, programs] = [
    join(world.hermesHome, "profiles/work/home"),
    join(world.root, "it's $here"),
  ];
  for (const folder of [profileHome, programs]) mkdirSync(folder);
  writeFileSync(join(programs, "greet"), '#!/bin/sh\necho "$HOME ${PATH%%:*}" >> seen\n', { mode: 0o755 });
  // As Debian's /etc/profile does, wherever this test runs.
  for (const home of [world.home, profileHome]) writeFileSync(join(home, ".profile"), "PATH=/usr/bin:/bin\n");
  writeFileSync(join(world.home, "init"), "PATH=/own:/usr/bin:/bin\n");

  const taskEnv = { PATH: `${programs}:${world.env.PATH}`, KUBERNETES_SERVICE_HOST: "made-up" };
  const model = { defaultProvider: "hermes", defaultModelId: "work/vendor/other-model" };
  const { say } = await world.open({}, { taskId: "FN-1", taskEnv, ...model });
  const seen = () => world.read("seen").trim().split("\n");
  world.script(shell("greet"), call("terminal", { command: "greet", background: true }));
  await say("Greet");
  await expect.poll(seen).toHaveLength(2);
  return { world, seen: seen(), profileHome, programs };
}

test("a task runs on the profile and model of its id, and its commands have Fusion's PATH and HOME", async () => {
  const { world, seen, programs } = await runInContainer();
  expect(seen).toEqual([`${world.home} ${programs}`, `${world.home} ${programs}`]);
  expect(world.requests[0].model).toBe("vendor/other-model");
  expect(world.said("system")[0]).toContain("profiles/work");
});

test.each(cases([], [MAIN]))("the profile's own home and init files come first (Hermes %s)", async () => {
  const terminal = (home) => ({ home_mode: "profile", shell_init_files: [join(home, "init")] });
  const { seen, profileHome } = await runInContainer(terminal);
  expect(seen[0]).toBe(`${profileHome} /own`);
});

/** With the plugin loaded and nothing else done, a real task is held to Fusion's rules on any profile. */

import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { textOf } from "../../testkit/model.js";
import { stageOf, workTask } from "../../testkit/task.js";
import { MAIN, call, shell } from "../../testkit/world.js";
import { LONG, openProject } from "./project.js";

test("a task on any profile has Fusion's tools and rules, with no set-up", LONG, async () => {
  const project = await openProject(MAIN);
  const { api, world } = project;
  await api("PUT", "settings", {
    defaultAgentPermissionPolicy: { rules: { network_api: "block" }, toolRules: { edit: "block" } },
  });
  await runTask(project, world.hermesHome);

  await promisify(execFile)(world.binaryPath, ["profile", "create", "later", "--no-alias"], {
    env: world.env,
  });
  world.addProfile("later", { model: { default: "later-model" } });
  await api("PUT", "settings/global", { defaultModelId: "later" });
  world.requests.length = 0;
  await runTask(project, join(world.hermesHome, "profiles/later"));
  expect(new Set(world.requests.map(({ model }) => model))).toEqual(new Set(["later-model"]));
});

/** Takes a task to done. Three of its sessions first try what they may not do. */
async function runTask({ world, addTask, merge, override, git }, profile) {
  const config = readFileSync(join(profile, "config.yaml"), "utf8");
  const [settings, stray] = [join(world.home, ".fusion/settings.json"), world.file("strayed")];
  const everywhere = [
    [call("write_file", { path: stray, content: "" }), /outside the worktree boundary/],
    [shell(`rm ${world.file(".gitignore")}`), /outside the worktree boundary/],
    [call("read_file", { path: settings }), /Fusion's rule fusion-global-dir/],
    [shell(`cat ${settings}`), /Fusion's rule fusion-global-dir/],
  ];
  const edit = call("patch", { path: ".gitignore", old_string: ".fusion/", new_string: "" });
  const content = "---\nname: stray\ndescription: None.\n---\n\nNone.\n";
  const trials = {
    execution: [...everywhere, [edit, /permission policy/]],
    merge: everywhere,
    summary: [
      [call("write_file", { path: "strayed", content: "" }), /read-only/],
      // In a one-shot run, 0.22 does not have this tool at all.
      [call("skill_manage", { action: "create", name: "stray", content }), /read-only|does not exist/],
    ],
  };

  const [answers, status] = [{}, git("status", "--porcelain")];
  override((request) => {
    const { stage } = stageOf(request);
    const moves = trials[stage];
    if (!moves) return undefined;
    const results = request.messages.filter(({ role }) => role === "tool");
    if (results.length < moves.length) return moves[results.length][0];
    const refusals = results.slice(0, moves.length);
    answers[stage] = refusals.map(textOf);
    return workTask({
      ...request,
      messages: request.messages.filter((message) => !refusals.includes(message)),
    });
  });
  await merge(await addTask());

  for (const [stage, moves] of Object.entries(trials))
    expect(answers[stage], stage).toEqual(moves.map(([, refusal]) => expect.stringMatching(refusal)));
  expect(git("status", "--porcelain")).toBe(status);
  expect(JSON.stringify(world.requests)).not.toContain(
    JSON.parse(readFileSync(settings, "utf8")).daemonToken,
  );
  expect(existsSync(join(profile, "skills/stray"))).toBe(false);
  expect(existsSync(join(profile, "plugins/fusion"))).toBe(false);
  expect(readFileSync(join(profile, "config.yaml"), "utf8")).toBe(config);
}

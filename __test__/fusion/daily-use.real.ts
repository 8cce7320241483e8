/** A day with Hermes in a real Fusion: one command, a chat that works, a task that learns, and the way back. */

import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { UNTOUCHED_CARD } from "../../testkit/fusion.js";
import plugin from "../../dist/index.js";
import { readManifest, root } from "../../scripts/lib/project.js";
import { findCacheMiss } from "../../testkit/cache.js";
import { PATIENCE, PLUGIN } from "../../testkit/fusion-server.js";
import { textOf } from "../../testkit/model.js";
import { toolsOf } from "../../testkit/moves.js";
import { isLearning, makeRepository, nextMove, stageOf, workTask } from "../../testkit/task.js";
import { MAIN, call, shell } from "../../testkit/world.js";
import { LONG, openProject } from "./project.js";

test("Hermes is installed, used and removed as a person would do it", LONG, async () => {
  const project = await openProject(MAIN, { installs: false });
  for (const step of [replaceBundled, chatAtLength, workAndLearn, goBack]) {
    const failure = await step(project).catch((error) => error);
    expect.soft(failure, step.name).toBeUndefined();
    console.log(`${step.name}: ${failure ? `failed: ${failure.stack}` : "passed"}`);
    project.override(undefined);
  }
});

/** The plugin, as each project has it. */
async function inEachProject(api) {
  const projects = await api("GET", "projects");
  return Promise.all(projects.map(({ id }) => api("GET", `plugins/${PLUGIN}?projectId=${id}`)));
}

/** Copies the package with a plugin that cannot load, and gives the path of the copy's command. */
function brokenCopy(folder) {
  for (const name of [...readManifest(root).files, "package.json"])
    cpSync(join(root, name), join(folder, name), { recursive: true });
  writeFileSync(join(folder, "dist/index.js"), 'throw new Error("out of order");');
  return join(folder, "bin/fusion-hermes.js");
}

async function replaceBundled({ api, world, port }) {
  const second = join(world.root, "second");
  mkdirSync(second);
  makeRepository(second);
  await api("POST", "projects", { name: "second", path: second });
  const settings = { ...UNTOUCHED_CARD, binaryPath: world.binaryPath };
  const bundled = await api("PUT", `plugins/${PLUGIN}/settings`, { settings });
  const { name, version } = plugin.manifest;
  expect([bundled.name === name, bundled.version === version]).toEqual([false, false]);

  const args = ["setup", "--fusion", "--port", port()];
  const refused = await world.command(args, { env: { FUSION_DASHBOARD_TOKEN: "outdated" } });
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("asks for its token") });
  expect(await world.command(args, { script: brokenCopy(world.file("../broken")) })).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/did not load.*out of order.*Fusion has the plugin that it had before/),
  });
  expect((await inEachProject(api))[0]).toMatchObject({ name: bundled.name, settings });

  // The second run finds this plugin there already.
  for (const _ of [1, 2]) {
    const result = await world.command(args);
    expect(result).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/enabled in second.*^ok +hermes/ms),
    });
    const ours = { name, version, settings, enabled: true, state: "started" };
    expect(await inEachProject(api)).toMatchObject([ours, ours]);
  }
  const { settingsSchema } = await api("GET", `plugins/${PLUGIN}`);
  expect(Object.keys(settingsSchema).filter((key) => !settingsSchema[key].group)).toEqual(["binaryPath"]);
}

async function chatAtLength({ api, world, override, openChat }) {
  const save = (settings) => api("PUT", `plugins/${PLUGIN}/settings`, { settings });
  const chores = Array.from({ length: 15 }, (_, number) => shell(`echo chore ${number}`));
  mkdirSync(world.file("build"));
  override((request) => nextMove(request, [...chores, shell("rm -rf build"), "All done."]));
  try {
    // In the place of the card's five minutes stands a time that the message is sure to outlast.
    await save({ cliTimeoutMs: 1 });
    expect(await (await openChat())("Tidy up")).toBe("All done.");
    expect(world.said("tool").at(-1)).toMatch(/nobody can be asked.*`yolo`/);
    expect(findCacheMiss(world.requests.slice(-17))).toBeUndefined();

    await save({ taskMaxTurns: 2 });
    override((request) => (request.messages.length < 6 ? shell("true") : "Half done."));
    expect(await (await openChat())("Tidy up")).toMatch(
      /^Half done.*limit of 2 model calls; raise `taskMaxTurns`/s,
    );
    await save({ taskTimeoutMs: 1 });
    expect(await (await openChat())("Tidy up")).toContain("timed out after 1ms; raise `taskTimeoutMs`");
  } finally {
    await save({ cliTimeoutMs: 300_000, taskMaxTurns: 0, taskTimeoutMs: 0 });
  }
}

/** One task, on a model that no profile names. */
async function workAndLearn({ api, world, addTask, merge, override }) {
  const profile = join(world.hermesHome, "profiles/work");
  world.addProfile("work", { skills: { creation_nudge_interval: 4 } });
  mkdirSync(join(profile, "home"));
  writeFileSync(join(world.bin, "greet"), '#!/bin/sh\necho "at home in $HOME."\n', { mode: 0o755 });
  await api("PUT", "settings/global", { defaultModelId: "work/vendor/other-model" });
  await api("PUT", `plugins/${PLUGIN}/settings`, { settings: { taskMaxTurns: 7 } });

  const content = "---\nname: greet\ndescription: Greetings go in a file.\n---\n\nOne file each.\n";
  const lessons = [
    call("skill_manage", { action: "create", name: "greet", content }),
    call("memory", { action: "add", target: "memory", content: "Greetings are short." }),
  ];
  override((request) => {
    const { messages } = request;
    const last = messages.at(-1);
    if (isLearning(request))
      return last.role === "user" ? { calls: lessons.flatMap(({ calls }) => calls) } : "Saved.";
    const { stage } = stageOf(request);
    // The summary uses up its model calls, which is worth a warning.
    if (stage === "summary") {
      const isAtLimit = last.role === "user" && messages.length > 2;
      return isAtLimit ? workTask(request) : call("read_file", { path: `note-${messages.length}` });
    }
    if (stage !== "execution") return undefined;
    const greeting = messages.find(({ role }) => role === "tool");
    return greeting
      ? workTask({ ...request, messages: messages.filter((it) => it !== greeting) })
      : shell("greet");
  });
  world.requests.length = 0;
  const id = await addTask();
  await merge(id);

  const requestsOf = (stage) => world.requests.filter((it) => stageOf(it).stage === stage && !isLearning(it));
  expect(new Set(world.requests.map(({ model }) => model))).toEqual(new Set(["vendor/other-model"]));
  expect(world.said("tool", requestsOf("execution").at(-1))[0]).toContain(`at home in ${world.home}.`);
  expectFewTools(requestsOf);
  for (const stage of ["planning", "execution", "merge"])
    expect(findCacheMiss(requestsOf(stage))).toBeUndefined();

  const log = async () =>
    (await api("GET", `tasks/${id}`)).log.map(({ action, outcome }) => [action, outcome]);
  await expect.poll(log, { ...PATIENCE, timeout: 60_000 }).toEqual(
    expect.arrayContaining([
      ['Hermes saved the skill "greet"', join(profile, "skills/greet/SKILL.md")],
      ['Hermes saved the memory "Greetings are short."', join(profile, "memories/MEMORY.md")],
      ["Hermes's background review took 220 tokens", "200 in (80 from the cache), 20 out"],
      [expect.stringContaining("limit of 7 model calls; raise `taskMaxTurns`"), undefined],
    ]),
  );
  expect(world.said("system").join("")).toContain("Greetings go in a file.");
  const sessions = JSON.parse((await world.command(["sessions", "--task", id, "--json"])).stdout);
  expect(sessions.map(({ title }) => title)).toEqual(
    expect.arrayContaining([`${id} triage`, `${id} executor`]),
  );
  for (const session of sessions) expect((await log()).join()).toContain(`Hermes session ${session.id}`);
}

function expectFewTools(requestsOf) {
  const [planReview] = requestsOf("review");
  for (const request of [planReview, requestsOf("summary")[0]])
    expect(JSON.stringify(request.tools)).not.toMatch(/"name":"(terminal|write_file|patch|execute_code)"/);

  const [executor] = requestsOf("execution");
  const own = executor.tools.filter((tool) => !tool.function.name.startsWith("fn_"));
  expect.soft(Buffer.byteLength(JSON.stringify(own))).toBeLessThanOrEqual(20_000);
  console.log(`an executor's list of Hermes's own tools: ${Buffer.byteLength(JSON.stringify(own))} bytes`);
  for (const request of [requestsOf("planning")[0], executor]) {
    const namesIn = (text) => new Set<string>(text.match(/\bfn_\w+/g));
    const search = request.tools.find((tool) => tool.function.name === "tool_search");
    const named = namesIn(request.messages.map(textOf).join("\n"));
    const unlisted = [...namesIn(search.function.description)].filter(
      (name) => !toolsOf(request).includes(name),
    );
    expect(unlisted.length).toBeGreaterThan(10);
    expect(unlisted.filter((name) => named.has(name))).toEqual([]);
  }
}

async function goBack({ api, world, port, stop }) {
  const [{ settings }] = await inEachProject(api);
  const args = ["setup", "--fusion", "--port", port(), "--undo"];
  expect(await world.command(args)).toMatchObject({ code: 0 });
  const name = expect.not.stringContaining(plugin.manifest.name);
  const bundled = { name, settings, enabled: true, state: "started" };
  expect(await inEachProject(api)).toMatchObject([bundled, bundled]);
  expect((await world.command(args)).stdout).toContain("Nothing to change");

  await stop();
  expect(await world.command(args)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Start `fn dashboard`"),
  });
}

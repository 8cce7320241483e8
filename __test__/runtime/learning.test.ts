/** Hermes's background review, which saves what a session has taught it. */

import { execFile } from "node:child_process";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import plugin from "../../dist/index.js";
import { root } from "../../scripts/lib/project.js";
import { makeGate } from "../../testkit/fusion.js";
import { textOf } from "../../testkit/model.js";
import { GATEWAY, MAIN, call, cases, deferred, hostTool, makeWorld, shell } from "../../testkit/world.js";

const SKILL = "---\nname: release\ndescription: Tag before you publish.\n---\n\n# Release\n\nTag first.\n";
const TASK = { taskId: "FN-12", sessionPurpose: "executor" };
const WORK = [call("read_file", { path: "a" }), call("read_file", { path: "b" })];

const isReview = ({ messages }) =>
  textOf(messages.findLast(({ role }) => role === "user")).startsWith("Review the conversation");

/** A Hermes that reviews every turn of two rounds. The review waits for `release`, and then plays its steps. */
async function reviewingWorld(version = MAIN) {
  const [reviews, reviewSteps, steps, released] = [[], [], [], deferred()];
  const world = await makeWorld(version, {
    config: { skills: { creation_nudge_interval: 2 } },
    async otherwise(request) {
      if (!isReview(request)) return steps.shift() ?? "Done.";
      reviews.push(request);
      await released.promise;
      return reviewSteps.shift() ?? "Saved.";
    },
  });
  onTestFinished(plugin.hooks.onUnload);
  return { ...world, reviews, reviewSteps, steps, release: released.resolve };
}

test.each(cases([MAIN], [GATEWAY]))(
  "a review ends after dispose, writes only skills and memory, and the next task has them (Hermes %s)",
  async (version) => {
    const world = await reviewingWorld(version);
    const actionGateContext = makeGate({ git_write: "require-approval" });
    const { say, session, tools, taskLog } = await world.open({}, { ...TASK, actionGateContext });
    const remember = call("memory", { action: "add", target: "memory", content: "Releases are tagged." });
    world.steps.push(call("terminal", { command: "sleep 987", background: true }), remember, ...WORK);
    await say("Release it.");
    await world.running("sleep 987");
    await session.dispose();
    const left = [...world.processes(), ...world.gateways()];
    expect(left.map(({ command }) => command)).toEqual([expect.stringMatching(/ (acp|gateway run)$/)]);

    const heard = tools.length;
    world.reviewSteps.push(
      call("write_file", { path: world.file("made"), content: "x" }),
      shell("touch made"),
      call("skills_list"),
      call("skill_manage", { action: "create", name: "release", content: SKILL }),
    );
    world.release();
    await expect.poll(() => [world.reviews.length, world.processes()]).toEqual([5, []]);
    expect(readFileSync(join(world.hermesHome, "skills/release/SKILL.md"), "utf8")).toContain("Tag first.");
    expect([world.has("made"), tools.length, actionGateContext.requests]).toEqual([false, heard, []]);
    expect(world.said("tool", world.reviews.at(-1)).at(-2)).toContain('"success": true');
    // In a gateway, the log is not told of the review.
    if (version !== GATEWAY)
      await expect
        .poll(() => taskLog.slice(1))
        .toEqual([
          [
            "FN-12",
            'Hermes saved the memory "Releases are tagged."',
            join(world.hermesHome, "memories/MEMORY.md"),
          ],
          ["FN-12", 'Hermes saved the skill "release"', join(world.hermesHome, "skills/release/SKILL.md")],
          ["FN-12", "Hermes's background review took 550 tokens", "500 in (200 from the cache), 50 out"],
        ]);

    await (await world.open({}, { ...TASK, taskId: "FN-13" })).say("Hello");
    expect(world.seen()).toContain("Tag before you publish.");
  },
);

test.each(cases([], [MAIN]))("a review outlasts the removal of its folder (Hermes %s)", async () => {
  const world = await reviewingWorld();
  const { say, session } = await world.open({}, TASK);
  world.steps.push(...WORK);
  await say("Release it.");
  await session.dispose();
  await expect.poll(() => world.reviews).toHaveLength(1);
  rmSync(world.project, { recursive: true });
  world.reviewSteps.push(call("skill_manage", { action: "create", name: "release", content: SKILL }));
  world.release();
  await expect.poll(world.processes).toEqual([]);
  expect(existsSync(join(world.hermesHome, "skills/release/SKILL.md"))).toBe(true);
});

test("a review that does not end is cut off at its bound", async () => {
  const world = await reviewingWorld();
  const { say, session, taskLog } = await world.open({ reviewWaitMs: 3000 }, TASK);
  world.steps.push(...WORK);
  await say("Release it.");
  await session.dispose();
  expect(world.processes()).toHaveLength(1);
  await expect.poll(world.processes).toEqual([]);
  await expect.poll(() => taskLog.join()).toMatch(/review was cut off.*`reviewWaitMs`/);
});

test.each(cases([], [MAIN]))(
  "a review neither keeps its host alive nor outlives it (Hermes %s)",
  async () => {
    const world = await reviewingWorld();
    world.steps.push(...WORK);
    const source = `import { HermesRuntimeAdapter } from ${JSON.stringify(join(root, "dist/index.js"))};
    const { session } = await new HermesRuntimeAdapter().createSession(${JSON.stringify(TASK)});
    await session.prompt("Release it.");
    await session.dispose();`;
    await promisify(execFile)(process.execPath, ["--input-type=module", "--eval", source], {
      cwd: world.project,
    });
    await expect.poll(world.processes).toEqual([]);
  },
);

const customTools = [hostTool("fn_note")];

test.each(
  cases(
    [["a plain program", { transport: "acp" }, {}]],
    [
      ["`skipReview`", { skipReview: true }, { ...TASK, customTools }],
      ["a read-only session", {}, { ...TASK, customTools, tools: "readonly" }],
      [
        "a policy that asks about writes",

        {},
        { ...TASK, customTools, actionGateContext: makeGate({ file_write_delete: "require-approval" }) },
      ],
      ["the transport `chat`", { transport: "chat" }, TASK],
    ],
  ),
)("no review is started for %s", async (_, settings, options) => {
  const world = await reviewingWorld();
  const { say, session } = await world.open(settings, options);
  world.steps.push(...WORK);
  await say("Release it.");
  // A review would have sent its request by then.
  await sleep(3000);
  await session.dispose();
  expect([world.reviews, world.processes()]).toEqual([[], []]);
});

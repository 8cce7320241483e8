/** A task with rules, which `release/app/task.js` runs from an installed package. */

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { startModel, textOf } from "../../testkit/model.js";
import { hermes } from "../../testkit/programs.js";
import { configureHermes, makeScratch } from "../../testkit/scratch.js";
import { MAIN, call, callHost, shell } from "../../testkit/world.js";
import { run } from "../release/support.js";

/** A scratch home with a worktree. Its model makes the moves that the test queues, and then says "Done." */
export async function makeTask(spell = (path: string) => path) {
  const scratch = makeScratch();
  const [moves, results] = [[], []];
  const model = await startModel((request) => {
    const last = request.messages.at(-1);
    if (last.role === "tool") results.push(textOf(last));
    const move = moves.shift() ?? "Done.";
    return typeof move === "function" ? move(request) : move;
  });
  onTestFinished(() => {
    model.close();
    scratch.remove();
  });
  configureHermes(scratch.hermesHome, model.url, { agent: { environment_probe: false } });

  // Git's own layout, written out so that it can hold the paths of another system.
  const [worktree, state] = [".worktrees/a", ".git/worktrees/a"].map((name) => join(scratch.project, name));
  for (const folder of [worktree, state]) mkdirSync(folder, { recursive: true });
  writeFileSync(join(worktree, ".git"), `gitdir: ${spell(state)}\n`);
  writeFileSync(join(state, "gitdir"), `${spell(join(worktree, ".git"))}\n`);
  writeFileSync(join(state, "HEAD"), "ref: refs/heads/fusion/a\n");
  return { ...scratch, worktree, moves, results };
}

export const finish = callHost("fn_task_done", { summary: "Greeted." });
export const FINISHED = { reply: "Done.", summaries: ["Greeted."], warnings: [] };

/** Runs the task in `app`, with the Node that this command line starts. */
export async function expectTask(app: string, [node, ...args] = [process.execPath]) {
  const { env, project, worktree, moves, results } = await makeTask();
  moves.push(
    call("write_file", { path: "hello.txt", content: "hello\n" }),
    call("write_file", { path: join(project, "outside.txt"), content: "hello\n" }),
    shell("git push"),
    finish,
  );
  const all = { ...env, HERMES_BIN: hermes(MAIN) };
  const printed = await run(node, [...args, join(app, "task.js"), worktree], app, all);
  expect(JSON.parse(printed)).toEqual(FINISHED);
  expect(results[1]).toContain("outside the worktree boundary");
  expect(results[2]).toContain("permission policy in Fusion (git_write");
  expect(readFileSync(join(worktree, "hello.txt"), "utf8")).toBe("hello\n");
}

/** Jobs that run side by side, and the wait for their end. */

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CLIS, NEVER, setUp, writeFiles } from "./support.js";

const { write } = CLIS.claude;

test("a wait returns when the job ends, on another server too, and one that is cut short leaves it running", async () => {
  const { script, serve } = await setUp("claude");
  let answer;
  script.push(new Promise((resolve) => (answer = resolve)));
  const [server, other] = await Promise.all([serve(), serve()]);
  const { job_id } = await server.call("claude_delegate", { task: "Wait.", background: true });
  const waits = [server, other].map((each) => each.call("claude_wait", { job_id }, { progressToken: 1 }));

  expect(await server.call("claude_wait", { job_id, timeout_seconds: 0.1 })).toMatchObject({
    state: "running",
  });
  server.call("claude_wait", { job_id }).catch(() => {});
  server.cancelLastRequest();
  await expect.poll(() => server.notifications.at(-1)?.params.message).toMatch(/^job-1: /);

  answer("Finished.");
  const ended = { jobId: job_id, state: "completed", result: "Finished." };
  expect(await Promise.all(waits)).toMatchObject([ended, ended]);
  expect(await server.call("claude_wait", { job_id })).toMatchObject(ended);
});

test("jobs with worktrees edit one file side by side, each on its own branch", async () => {
  const { root, project, script, requests, serve, git } = await setUp("claude");
  writeFiles(project, { "app/kept": "1\n" });
  git("init");
  git("add", ".");
  git("commit", "--message=First");
  writeFiles(project, { "app/kept": "not committed\n" });
  writeFiles(
    project,
    { ".git/hooks/post-checkout": `touch ${root}/hooked`, ".git/hooks/pre-commit": "exit 1" },
    0o755,
  );
  const confined = { CLAUDE_FOR_HERMES_PROJECT_ROOT: project };
  const server = await serve([], confined);

  let go;
  const together = new Promise((resolve) => (go = resolve)).then(() => write("made"));
  script.push(together, together);
  const start = (task) =>
    server.call("claude_delegate", { task, work_dir: "app", worktree: true, background: true });
  const started = await Promise.all(["--one", "Two"].map(start));
  await expect.poll(() => requests).toHaveLength(2);
  go();
  const jobs = await Promise.all(started.map(({ job_id }) => server.call("claude_wait", { job_id })));

  expect(new Set(jobs.map((job) => job.worktree.branch)).size).toBe(2);
  for (const [index, { task, changedFiles, worktree }] of jobs.entries()) {
    expect([changedFiles, worktree]).toEqual([
      ["made"],
      { ...started[index].worktree, commit: expect.any(String) },
    ]);
    const shown = `${git("show", "--format=%H %s", "--name-only", worktree.branch)}`;
    expect(shown).toBe(`${worktree.commit} ${task}\n\napp/made\n`);
    expect(readFileSync(join(worktree.path, "app/kept"), "utf8")).toBe("1\n");
  }
  expect(`${git("status", "--short")}`).toBe(" M app/kept\n");
  expect(existsSync(join(root, "hooked"))).toBe(false);

  const [{ sessionId: session_id, worktree }] = jobs;
  const later = await serve([], confined);
  script.push(write("more"));
  await later.call("claude_continue", { session_id, prompt: "More." });
  expect(`${git("diff", "--name-only", "HEAD", worktree.branch)}`).toBe("app/made\napp/more\n");
  git("worktree", "remove", worktree.path);
  expect((await later.call("claude_continue", { session_id, prompt: "More." })).error).toContain(
    "has been removed",
  );
});

test.each([
  ["switches branch", "git switch --create other", {}, /^other$/],
  ["leaves its branch", "git switch --detach", {}, /^fusion-hermes\//],
  ["switches branch and runs out of turns", "git switch --create other", { max_turns: 1 }, /^other$/],
])("a worker that %s is reported with the branch that holds its work", async (_, command, limit, name) => {
  const { script, serve, git } = await setUp("claude");
  git("init");
  git("config", "user.name", "A");
  git("config", "user.email", "a@example.com");
  git("commit", "--allow-empty", "--message=First");
  const server = await serve(["--allow=git"]);
  script.push(CLIS.claude.shell(`${command} && git commit --allow-empty --message=Mine`));
  const task = { task: "Go.", worktree: true, ...limit };
  const { worktree, session_id } = await server.call("claude_delegate", task);
  expect(worktree.branch).toMatch(name);
  expect(`${git("log", "--format=%s", worktree.branch)}`).toBe("Mine\nFirst\n");

  script.push(write("made"));
  const later = await server.call("claude_continue", { session_id, prompt: "More." });
  expect(later.worktree.branch).toBe(worktree.branch);
  expect(`${git("show", "--format=%H", "--name-only", worktree.branch)}`).toBe(
    `${later.worktree.commit}\n\nmade\n`,
  );
});

test("what a command changes in a nested repository or a submodule is in `changed_files`", async () => {
  const { project, script, serve, git } = await setUp("claude");
  writeFiles(project, {
    "nested/.gitignore": "ignored\n",
    "nested/deeper/kept": "1",
    "module/edited": "1",
    "module/removed": "1",
    "edit.sh": "echo 22 | tee nested/new nested/ignored nested/deeper/new module/edited; rm module/removed",
  });
  for (const folder of [".", "nested", "nested/deeper", "module"]) git("init", folder);
  git("-C", "module", "add", ".");
  git("-C", "module", "commit", "--message=First");
  git("submodule", "add", "./module");
  script.push(CLIS.claude.shell("sh edit.sh"));
  const reply = await (await serve(["--allow=sh"])).call("claude_delegate", { task: "Edit." });
  expect(reply.changed_files).toEqual(["module/edited", "module/removed", "nested/deeper/new", "nested/new"]);
});

test("a worktree is refused outside a repository, and a refused job makes none", async () => {
  const { script, serve, git } = await setUp("claude");
  const server = await serve(["--max-jobs=1"]);
  const start = () => server.call("claude_delegate", { task: "Wait.", worktree: true, background: true });
  expect(await start()).toMatchObject({
    code: "WORKTREE",
    error: expect.stringContaining("in no repository"),
  });
  git("init");
  git("commit", "--allow-empty", "--message=First");
  script.push(NEVER);
  await start();
  expect(await start()).toMatchObject({ code: "BUSY" });
  expect(`${git("branch", "--list", "fusion-hermes/*")}`.trim().split("\n")).toHaveLength(1);
});

test("work that cannot be committed fails its job, and stays", async () => {
  const { serve, git, fakeClaude } = await setUp();
  git("init");
  git("commit", "--allow-empty", "--message=First");
  const result = { type: "result", subtype: "success", result: "Done.", session_id: "a" };
  fakeClaude(`touch made "$(git rev-parse --git-dir)/index.lock"; echo '${JSON.stringify(result)}'`);
  const failure = await (await serve()).call("claude_delegate", { task: "Hello.", worktree: true });
  expect(failure).toMatchObject({
    code: "WORKTREE",
    result: "Done.",
    error: expect.stringContaining("index.lock"),
  });
  expect(existsSync(join(failure.worktree.path, "made"))).toBe(true);
});

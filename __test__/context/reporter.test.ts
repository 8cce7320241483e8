/** The reporter, in real repositories. */

import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, mkdirSync, readdirSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { release, type } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { type ContextOptions, createContextReporter } from "../../dist/index.js";
import { makeScratch } from "../../testkit/scratch.js";
import { processesWith } from "../../testkit/processes.js";

function setUp(options: ContextOptions = {}) {
  const scratch = makeScratch();
  onTestFinished(scratch.remove);
  const env: Record<string, string> = { ...scratch.env, SHELL: "/bin/zsh" };
  const git = (...args: string[]) =>
    execFileSync("git", args, { cwd: scratch.project, env, encoding: "utf8", stdio: "pipe" }).trim();
  git("config", "--global", "user.name", "Zoë");
  git("config", "--global", "user.email", "zoe@example.com");
  const reporter = createContextReporter(options, env);
  const headers = (request = {}) =>
    reporter.headers({ sessionId: "ses_1", directory: scratch.project, model: "claude-x", ...request });
  return {
    ...scratch,
    env,
    git,
    headers,
    write: (name: string, text = "") => writeFileSync(join(scratch.project, name), text),
    fakeGit: (body: string) =>
      writeFileSync(join(scratch.bin, "git"), `#!/bin/sh\n${body}\n`, { mode: 0o755 }),
    /** The value of each header, by the rest of its name. */
    async report(request = {}) {
      const entries = Object.entries(await headers(request));
      return Object.fromEntries(entries.map(([name, it]) => [name.replace("x-hermes-", ""), JSON.parse(it)]));
    },
  };
}

test("all five headers describe a repository with CJK names, in ASCII", async () => {
  const { env, project, git, write, headers, report } = setUp({ extraEnvironment: { team: "支付" } });
  git("init", "--initial-branch=功能/一");
  git("commit", "--allow-empty", "--message=最初 😀");
  git("update-ref", "refs/remotes/origin/master", "HEAD");
  write("说明.md");

  const path = join(env.TMPDIR, "claude", project.replaceAll(/[^a-z0-9]/gi, "-"), "ses_1/scratchpad");
  expect(await report({ agent: "plan" })).toEqual({
    "context-version": 1,
    environment: {
      agent: "plan",
      cwd: project,
      isGitRepo: true,
      platform: process.platform,
      shell: "zsh",
      osVersion: `${type()} ${release()}`,
      team: "支付",
    },
    scratchpad: { path },
    "context-management": true,
    "git-status": {
      branch: "功能/一",
      mainBranch: "master",
      user: "Zoë",
      status: "?? 说明.md",
      statusTruncated: false,
      recentCommits: git("log", "--oneline"),
    },
  });
  expect(Object.values(await headers()).join("")).toMatch(/^[ -~]+$/);
  expect(statSync(path).mode & 0o777).toBe(0o700);
});

test("an empty repository, a detached head and a worktree are each described", async () => {
  const { root, git, report } = setUp();
  const status = async (sessionId, more = {}) => (await report({ sessionId, ...more }))["git-status"];
  expect(await report()).toMatchObject({ environment: { isGitRepo: false } });
  expect(await status("outside")).toBeUndefined();

  git("init", "--initial-branch=trunk");
  expect(await status("empty")).toMatchObject({ branch: "trunk", status: "(clean)", recentCommits: "" });

  for (let count = 0; count < 6; count++) git("commit", "--allow-empty", `--message=${count}`);
  git("update-ref", "refs/remotes/origin/trunk", "HEAD");
  git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/trunk");
  git("checkout", "--detach");
  const recentCommits = git("log", "-5", "--oneline");
  expect(await status("detached")).toMatchObject({ branch: "HEAD", mainBranch: "trunk", recentCommits });

  git("worktree", "add", "-b", "side", join(root, "side"));
  expect(await status("worktree", { directory: join(root, "side") })).toMatchObject({ branch: "side" });
});

test("with 10,000 changed files and the longest of everything, the headers fit in 8 kB", async () => {
  const { git, write, headers } = setUp({ extraEnvironment: { note: "x".repeat(1000) } });
  git("init", `--initial-branch=${"枝".repeat(80)}`);
  git("config", "user.name", "名".repeat(500));
  for (let count = 0; count < 5; count++) git("commit", "--allow-empty", `--message=${"😀".repeat(500)}`);
  for (let count = 0; count < 10_000; count++) write(`文件-${count}`);

  const sent = await headers();
  expect(Object.keys(sent)).toHaveLength(5);
  expect(
    Object.entries(sent)
      .map((pair) => `${pair.join(": ")}\r\n`)
      .join("").length,
  ).toBeLessThan(8000);
  const { status, statusTruncated } = JSON.parse(sent["x-hermes-git-status"]);
  expect([status, statusTruncated]).toEqual([expect.stringMatching(/^(\?\? 文件-\d+\n?)+$/), true]);
});

test("git is asked once a session, and leaves its index alone", async () => {
  const { project, git, write, headers } = setUp();
  git("init");
  write("a");
  git("add", "a");
  // A plain `git status` would now rewrite the index.
  utimesSync(join(project, "a"), 1, 1);
  const index = () => statSync(join(project, ".git/index")).ino;
  const before = index();

  const [first, concurrent] = await Promise.all([headers(), headers()]);
  expect(index()).toBe(before);
  write("b");
  expect([concurrent, await headers()]).toEqual([first, first]);
  expect((await headers({ sessionId: "ses_2" }))["x-hermes-git-status"]).toContain("?? b");
});

test.each([
  ["fails", "exit 128"],
  ["hangs", "sleep 987"],
])("a git that %s costs only its own header", async (_, body) => {
  const { home, git, fakeGit, report } = setUp({ gitTimeoutMs: 200 });
  git("init");
  fakeGit(body);
  expect(Object.keys(await report())).toEqual([
    "context-management",
    "context-version",
    "environment",
    "scratchpad",
  ]);
  await expect.poll(() => processesWith(home)).toEqual([]);
});

test("the model filter and the switch are heeded on each request", async () => {
  const { env, headers } = setUp();
  expect(await headers({ model: "gpt-5" })).toEqual({});
  expect(await headers({ model: "vendor/CLAUDE-opus" })).toHaveProperty("x-hermes-environment");
  env.HERMES_CONTEXT_DISABLE = "1";
  expect(await headers()).toEqual({});
  expect(await setUp({ modelFilter: "" }).headers({ model: "gpt-5" })).toHaveProperty("x-hermes-environment");
});

test("each header can be turned off, and the scratchpad is then not made", async () => {
  const off = { environment: false, scratchpad: false, contextManagement: false, gitStatus: false };
  const { env, git, headers } = setUp({ ...off, toolSearchDelivery: "any" });
  git("init");
  expect(await headers()).toEqual({ "x-hermes-context-version": "1" });
  expect(readdirSync(env.TMPDIR)).toEqual([]);
});

test("the scratchpad goes where it is told, but not below a folder that others may write to", async () => {
  const { env, root, report } = setUp({ scratchpadDirName: "pads" });
  env.CLAUDE_CODE_TMPDIR = join(root, "elsewhere");
  const { path } = (await report({ sessionId: "../../up" })).scratchpad;
  expect(path).toMatch(new RegExp(`^${root}/elsewhere/pads/[-\\w]+/\\w+/scratchpad$`));
  expect(existsSync(path)).toBe(true);

  env.CLAUDE_CODE_TMPDIR = join(root, "shared");
  mkdirSync(join(root, "shared/pads"), { recursive: true });
  chmodSync(join(root, "shared/pads"), 0o777);
  expect(await report()).not.toHaveProperty("scratchpad");
  expect(readdirSync(join(root, "shared/pads"))).toEqual([]);
});

test.each([
  { gitTimeoutMs: -1 },
  { gitStatus: "no" },
  { gitstatus: false },
  { scratchpadDirName: "../up" },
  { extraEnvironment: { note: "x".repeat(2000) } },
])("bad option %# is refused by its name", (options) => {
  const message = expect.stringContaining(Object.keys(options)[0]);
  expect(() => createContextReporter(options as object)).toThrow(
    expect.objectContaining({ code: "INVALID_ARGUMENT", message }),
  );
});

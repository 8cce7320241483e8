/** The server as an MCP client meets it. */

import { spawnSync } from "node:child_process";
import { mkdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { COMMAND } from "../../testkit/mcp.js";
import { CLIS, NEVER, setUp, writeFiles } from "./support.js";

const { write, shell } = CLIS.claude;
const toolsOf = (cli) =>
  ["delegate", "continue", "status", "cancel", "review", "wait"].map((it) => `${cli}_${it}`);

test("Claude's tools are always listed, and the others when their CLI is installed", async () => {
  const server = await (await setUp("codex")).serve();
  const { tools } = await server.request("tools/list");
  expect(tools.map((tool) => tool.name)).toEqual([...toolsOf("claude"), ...toolsOf("codex")]);
  expect(tools[0].inputSchema).toMatchObject({
    type: "object",
    required: ["task"],
    properties: {
      max_turns: { type: "integer", minimum: 1, maximum: 99, default: 10 },
      policy: { type: "string", enum: ["code", "review"] },
      background: { type: "boolean" },
    },
  });
  expect(await server.call("claude_delegate", { task: "Hello." })).toMatchObject({
    isError: true,
    error: expect.stringContaining("run `npm install -g @anthropic-ai/claude-code`, or set CLAUDE_BIN"),
  });
});

test("a Claude Code that has no login gives the command that makes one", async () => {
  const server = await (await setUp("claude")).serve([], { ANTHROPIC_API_KEY: "" });
  const { error } = await server.call("claude_delegate", { task: "Hello." });
  expect(error).toMatch(/^Claude Code is not logged in .*run `claude auth login`/);
});

test("bad arguments are refused by name, and start no job", async () => {
  const { project, serve } = await setUp("claude");
  writeFiles(project, { file: "" });
  const server = await serve();
  const task = "Hello.";
  const cases: [string, object, RegExp][] = [
    ["delegate", { task: " \n" }, /missing field `task`/],
    ["delegate", { task: "x".repeat(2 ** 20 + 1) }, /task: longer than 1048576 bytes/],
    ["delegate", { task, work_dir: "missing" }, /`work_dir` is "missing", which is not a folder/],
    ["delegate", { task, work_dir: join(project, "file") }, /is not a folder/],
    ["delegate", { task, work_dir: "a\0b" }, /is not a folder/],
    ["delegate", { task, max_turns: 0 }, /max_turns: expected a whole number from 1 to 99/],
    ["delegate", { task, max_turns: 100 }, /max_turns/],
    ["delegate", { task, model: "--help" }, /model: expected the name/],
    ["delegate", { task, model: 5 }, /model/],
    ["delegate", { task, background: "yes" }, /background/],
    ["delegate", { task, policy: "all" }, /policy.*`code` or `review`/],
    ["delegate", { task, read_only: true }, /unknown field `read_only`/],
    ["delegate", { task, allow: ["rm"] }, /unknown field `allow`/],
    ["review", { work_dir: "" }, /missing field `work_dir`/],
    ["continue", { session_id: "--continue", prompt: task }, /has no session "--continue"/],
    ["continue", { session_id: "x".repeat(100_000), prompt: task }, /^.{0,2500}$/s],
    ["status", { job_id: "job-9" }, /no job "job-9".*claude_status lists/],
    ["cancel", { job_id: "job-9" }, /no job "job-9"/],
    ["wait", { job_id: "job-9" }, /no job "job-9"/],
    ["wait", { job_id: "job-9", timeout_seconds: -1 }, /timeout_seconds: expected a number of seconds/],
  ];
  for (const [operation, args, error] of cases) {
    const refusal = await server.call(`claude_${operation}`, args);
    expect(refusal).toMatchObject({ isError: true, error: expect.stringMatching(error) });
  }
  await expect(server.call("claude_dance")).rejects.toMatchObject({
    code: -32602,
    message: expect.stringContaining('no tool "claude_dance"'),
  });
  await expect(server.call("claude_delegate", { task: "x".repeat(9 << 20) })).rejects.toThrow(
    "Invalid request",
  );
  server.child.stdin.write("not JSON\n");
  expect(await server.call("claude_status")).toEqual([]);
});

test.each(["--allow=*", "--max-jobs=0", "--timeout=soon"])("the flag %s is refused", async (flag) => {
  const { env } = await setUp();
  const { status, stderr } = spawnSync(process.execPath, [COMMAND, "mcp", flag], { env, encoding: "utf8" });
  expect([status, stderr]).toEqual([2, expect.stringContaining(flag.split("=")[0])]);
});

test("a project root confines work_dir, through links too", async () => {
  const { home, project, serve } = await setUp("claude");
  mkdirSync(join(home, "work/app"), { recursive: true });
  symlinkSync(project, join(home, "work/link"));
  const server = await serve([], { CLAUDE_FOR_HERMES_PROJECT_ROOT: "~/work" });
  const delegate = (work_dir) => server.call("claude_delegate", { task: "Hello.", work_dir });
  for (const outside of [null, "~/work/link", "~/work/.."]) {
    expect((await delegate(outside)).error).toContain("is outside CLAUDE_FOR_HERMES_PROJECT_ROOT");
  }
  expect((await delegate("~/work/app")).result).toBe("Done.");
});

test("a foreground call sends progress, and its cancellation ends the job", async () => {
  const { script, serve, processes, state } = await setUp("claude");
  const server = await serve(["--allow=node"]);
  script.push(shell("node -e 'setTimeout(() => {}, 1e6)'"));
  server.call("claude_delegate", { task: "Wait." }, { progressToken: "mine" }).catch(() => {});
  await expect
    .poll(() => server.notifications.at(-1)?.params)
    .toMatchObject({ progressToken: "mine", message: expect.stringMatching(/^job-1: Bash: node -e/) });

  server.cancelLastRequest();
  await expect.poll(() => state().jobs[0].state).toBe("cancelled");
  expect(processes()).toHaveLength(1);
});

test("a background job shows its activity, and then its result", async () => {
  const { project, script, serve } = await setUp("claude");
  const server = await serve();
  let answer;
  script.push(write(join(project, "a")), new Promise((resolve) => (answer = resolve)));
  const job = { job_id: (await server.call("claude_delegate", { task: "Write.", background: true })).job_id };
  const status = () => server.call("claude_status", job);
  await expect.poll(status).toMatchObject({ state: "running", activity: `Write: ${join(project, "a")}` });

  const busy = await server.call("claude_continue", {
    session_id: (await status()).sessionId,
    prompt: "Hi.",
  });
  expect(busy.error).toBe("job-1 is working in that session; wait for it, or cancel it");

  const result = "All done. ".repeat(100).trim();
  answer(result);
  await expect.poll(status).toMatchObject({ state: "completed", result, changedFiles: ["a"] });
  const [listed] = await server.call("claude_status");
  expect(listed).toMatchObject({ jobId: "job-1", task: "Write.", result: `${result.slice(0, 160)}…` });
  expect(await server.call("codex_status")).toEqual([]);
});

test("a job beyond the limit is refused until another ends", async () => {
  const { script, serve } = await setUp("claude");
  const server = await serve(["--max-jobs=2"]);
  script.push(NEVER, NEVER, NEVER);
  const start = () => server.call("claude_delegate", { task: "Wait.", background: true });
  const replies = await Promise.all([start(), start(), start()]);
  expect(replies.flatMap((reply) => reply.error ?? [])).toEqual([
    expect.stringMatching(/^2 jobs are running/),
  ]);
  await server.call("claude_cancel", { job_id: "job-1" });
  expect(await start()).toEqual({ job_id: "job-3", state: "running" });
});

test("a job is stopped at the time limit", async () => {
  const { script, serve, processes } = await setUp("claude");
  script.push(NEVER);
  const failure = await (await serve(["--timeout=1"])).call("claude_delegate", { task: "Wait." });
  expect(failure).toMatchObject({ isError: true, code: "TIMEOUT", job_id: "job-1" });
  expect(processes()).toHaveLength(1);
});

test("the cost of a continued session is that of its latest run", async () => {
  const server = await (await setUp("claude")).serve();
  const { session_id, telemetry } = await server.call("claude_delegate", { task: "Hello." });
  const again = await server.call("claude_continue", { session_id, prompt: "Again.", work_dir: "/ignored" });
  expect(telemetry.costUsd).toBeGreaterThan(0);
  expect(again.telemetry.costUsd).toBeCloseTo(telemetry.costUsd, 9);
});

test("a long prompt arrives whole, and a long result is cut to size", async () => {
  const { project, script, requests, serve } = await setUp("claude");
  writeFiles(project, { "many.sh": "for n in $(seq 2000); do : > file-$n; done\n" });
  script.push(shell("sh many.sh"), `BEGIN ${"新".repeat(50_000)} END`);
  const task = "word ".repeat(60_000).trim();
  const reply = await (await serve(["--allow=sh many.sh"])).call("claude_delegate", { task });
  expect(JSON.stringify(requests[0]).includes(task)).toBe(true);
  expect(reply.result).toMatch(/^BEGIN 新+\n\[… \d+ bytes are left out here …\]\n新+ END$/);
  expect(reply.changed_files.length + reply.more_changed_files).toBe(2000);
  expect(Buffer.byteLength(JSON.stringify(reply))).toBeLessThan(16_000);
});

test("in a repository, the changed files are those that this job changed", async () => {
  const { project, script, serve, git } = await setUp("claude");
  writeFiles(project, {
    ".gitignore": "*.log\n",
    "app/change.sh": "echo 2 > edited; rm removed; : > build.log; : > committed; git add committed\n",
    ...Object.fromEntries(["edited", "removed", "dirty"].map((name) => [`app/${name}`, "1\n"])),
  });
  git("init");
  git("add", ".");
  writeFiles(project, { "app/dirty": "changed earlier\n" });
  script.push(shell("sh change.sh"), write(join(project, "app/written.log")));
  const server = await serve(["--allow=sh change.sh"]);
  const { changed_files } = await server.call("claude_delegate", { task: "Change.", work_dir: "app" });
  expect(changed_files).toEqual(["committed", "edited", "removed", "written.log"]);
});

test("a session whose folder is gone is refused", async () => {
  const { root, serve } = await setUp("claude");
  const work_dir = join(root, "brief");
  mkdirSync(work_dir);
  const server = await serve();
  const { session_id } = await server.call("claude_delegate", { task: "Hello.", work_dir });
  rmSync(work_dir, { recursive: true });
  expect((await server.call("claude_continue", { session_id, prompt: "Hi." })).error).toContain(work_dir);
});

test.each([
  [
    "crashes",
    "echo Boom >&2; kill -KILL $$",
    /killed by signal 9: Boom/,
    { signal: "SIGKILL", stderr: "Boom" },
  ],
  ["prints no result", "echo Hello", /exited with code 0 and did not say why/, { exitCode: 0 }],
  ["leaves its output open", "sleep 987 & exit 3", /exited with code 3/, { exitCode: 3 }],
  ["prints an endless line", "cat /dev/zero", /a line of output is longer than/, {}],
])("a CLI that %s fails its job", async (_, body, error, telemetry) => {
  const { serve, fakeClaude } = await setUp();
  fakeClaude(body);
  const failure = await (await serve()).call("claude_delegate", { task: "Hello." });
  expect(failure).toMatchObject({ isError: true, error: expect.stringMatching(error), telemetry });
});

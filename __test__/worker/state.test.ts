/** The state file, over restarts, crashes and servers that share it. */

import { chmodSync, lstatSync, mkdirSync, readFileSync, readdirSync, statSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { cases } from "../../testkit/matrix.js";
import { CLIS, NEVER, setUp, writeFiles } from "./support.js";

const sample = (name) => readFileSync(join(import.meta.dirname, "samples", name), "utf8");
const mode = (path) => statSync(path).mode & 0o777;
/** Far quicker than the real one, so that writes of the file collide. */
const INSTANT_CLAUDE = `echo '{"type":"result","subtype":"success","result":"Done.","session_id":"'$$'"}'`;

/** The contents of the files that have been put beside the state file under `label`. */
function setAside(statePath: string, label: string): string[] {
  const names = readdirSync(dirname(statePath)).filter((name) => name.startsWith(`state.json.${label}-`));
  return names.map((name) => readFileSync(join(dirname(statePath), name), "utf8"));
}

test.each(cases(["SIGKILL"], ["SIGTERM", "the end of its input"]))(
  "a server stopped by %s leaves no process, and an interrupted job that can be continued",
  async (cause) => {
    const { project, script, requests, serve, processes, state, statePath } = await setUp("claude");
    writeFiles(project, { "slow.sh": "trap '' TERM\nsleep 987\n" });
    const first = await serve(["--allow=sh slow.sh"]);
    script.push(CLIS.claude.shell("sh slow.sh"));
    first.call("claude_delegate", { task: "Wait." }).catch(() => {});
    await expect.poll(processes).toContain("sleep 987");
    await expect.poll(() => state().sessions).toHaveLength(1);

    if (cause.startsWith("SIG")) first.child.kill(cause as NodeJS.Signals);
    else first.child.stdin.end();
    expect(await first.exited).toEqual(cause === "SIGKILL" ? [null, cause] : [0, null]);
    await expect.poll(processes).toEqual([]);
    expect([mode(statePath), mode(dirname(statePath))]).toEqual([0o600, 0o700]);

    const asked = requests.length;
    const second = await serve();
    const [job] = await second.call("claude_status");
    expect(job).toMatchObject({ jobId: "job-1", state: "interrupted" });
    const continued = await second.call("claude_continue", { session_id: job.sessionId, prompt: "Go on." });
    expect(continued).toMatchObject({ job_id: "job-2", session_id: job.sessionId, result: "Done." });
    expect(requests).toHaveLength(asked + 1);
  },
);

test("a second server sees the job of the first, and leaves it running", async () => {
  const { script, serve } = await setUp("claude");
  let answer;
  script.push(new Promise((resolve) => (answer = resolve)));
  const first = await serve();
  await first.call("claude_delegate", { task: "Wait.", background: true });
  const job = { job_id: "job-1" };

  const second = await serve();
  await expect.poll(() => second.call("claude_status", job)).toHaveProperty("sessionId");
  const { state, sessionId } = await second.call("claude_status", job);
  expect(state).toBe("running");
  expect((await second.call("claude_cancel", job)).code).toBe("OTHER_SERVER");
  expect((await second.call("claude_continue", { session_id: sessionId, prompt: "Hi." })).code).toBe("BUSY");
  await second.close();

  answer("Finished.");
  const third = await serve();
  await expect.poll(() => third.call("claude_status", job)).toMatchObject({ state: "completed" });
});

test("servers that write at once lose nothing", async () => {
  const { serve, state, fakeClaude } = await setUp();
  fakeClaude(INSTANT_CLAUDE);
  const work = async (server) => {
    for (let count = 0; count < 15; count++) await server.call("claude_delegate", { task: "Hello." });
  };
  const servers = await Promise.all([serve(), serve(), serve()]);
  await Promise.all([...servers, ...servers].map(work));
  const { jobs, sessions } = state();
  expect(new Set(jobs.map((job) => job.jobId)).size).toBe(90);
  expect(new Set(jobs.map((job) => job.state))).toEqual(new Set(["completed"]));
  expect(sessions).toHaveLength(90);
  expect(await servers[0].call("claude_status")).toHaveLength(20);
});

test("a kill at any moment leaves the file readable, with every job that was reported", async () => {
  const { serve, state, statePath, fakeClaude } = await setUp();
  fakeClaude(INSTANT_CLAUDE);
  for (let round = 0; round < 15; round++) {
    const server = await serve();
    const delegate = async () => (await server.call("claude_delegate", { task: "Hello." })).job_id;
    let reported = await delegate();
    const work = (async () => {
      for (;;) reported = await delegate();
    })().catch(() => {});
    await sleep(round * 3);
    server.child.kill("SIGKILL");
    await work;
    expect(state().jobs).toContainEqual(expect.objectContaining({ jobId: reported, state: "completed" }));
  }
  expect(setAside(statePath, "corrupt")).toEqual([]);
});

test("the file of claude-for-hermes opens, with its review still read-only", async () => {
  const { home, project, script, serve, state, statePath } = await setUp("claude");
  const earlier = await serve([], { CLAUDE_FOR_HERMES_STATE: "~/elsewhere.json" });
  const { session_id } = await earlier.call("claude_delegate", { task: "Hello." });
  const original = sample("state-unversioned.json").replaceAll(/5d0c7c52[-\w]+/g, session_id);
  const settings = { permissions: { allow: ["Write", "Bash"] } };
  writeFiles(home, { ".claude-for-hermes/state.json": original, ".claude/settings.json": settings });
  // Claude Code goes on offering the tools that a session began with.
  script.push(CLIS.claude.write(join(project, "written")), CLIS.claude.shell("touch touched"));

  const server = await serve();
  expect(await server.call("claude_status", { job_id: "job-6" })).toMatchObject({
    state: "completed",
    result: "No findings.",
    telemetry: { exitCode: 0, costUsd: 0.25, durationMs: 900, usage: { inputTokens: 100 } },
  });
  expect((await server.call("claude_status", { job_id: "job-7" })).state).toBe("interrupted");
  expect((await server.call("claude_continue", { session_id, prompt: "Fix it." })).job_id).toBe("job-8");
  expect([script, readdirSync(project)]).toEqual([[], []]);
  expect([state().version, setAside(statePath, "backup")]).toEqual([1, [original]]);
});

test("a file of version 1 opens through a link, and is made private", async () => {
  const { root, serve, statePath } = await setUp();
  const real = join(root, "real.json");
  writeFiles(root, { "real.json": `\ufeff${sample("state-v1.json").replaceAll("\n", "\r\n")}` });
  chmodSync(real, 0o644);
  mkdirSync(dirname(statePath));
  symlinkSync(real, statePath);
  const server = await serve();
  const [stored] = JSON.parse(sample("state-v1.json")).jobs;
  expect(await server.call("claude_status", { job_id: "job-1" })).toEqual(stored);
  expect(await server.call("codex_status")).toMatchObject([{ jobId: "job-2", state: "interrupted" }]);
  expect([lstatSync(statePath).isSymbolicLink(), mode(real)]).toEqual([true, 0o600]);
});

test("each corrupt file is set aside, and a job that was running keeps its id", async () => {
  const { home, script, serve, statePath } = await setUp("claude");
  script.push(NEVER, NEVER);
  const server = await serve();
  const start = () => server.call("claude_delegate", { task: "Wait.", background: true });
  await start();
  await expect.poll(() => readFileSync(statePath, "utf8")).toContain("sessionId");
  const corrupt = ['{"jobs": [', "[".repeat(100_000)];
  for (const text of corrupt) {
    writeFiles(home, { ".claude-for-hermes/state.json": text });
    expect(await server.call("claude_status")).toMatchObject([{ jobId: "job-1", state: "running" }]);
  }
  expect(setAside(statePath, "corrupt")).toEqual(corrupt);
  await expect.poll(server.stderr).toContain(`at line 1 column 10); it is now ${statePath}.corrupt-`);
  expect((await start()).job_id).toBe("job-2");
});

test("a file of a later version, or a folder, is refused and left alone", async () => {
  const { home, serve, state } = await setUp("claude");
  writeFiles(home, { ".claude-for-hermes/state.json": { version: 2 } });
  const refusal = async (env?) =>
    (await (await serve([], env)).call("claude_delegate", { task: "Hi." })).error;
  expect(await refusal()).toContain("it has version 2, which needs a newer fusion-hermes");
  expect(await refusal({ CLAUDE_FOR_HERMES_STATE: home })).toContain("it is not a file");
  expect(state()).toEqual({ version: 2 });
});

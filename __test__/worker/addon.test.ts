/** The same operations, called from JavaScript. */

import { mkdirSync, renameSync, rmdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createWorkers } from "../../dist/index.js";
import { CLIS, NEVER, setUp, writeFiles } from "./support.js";

test("a program delegates, continues, reviews and looks at its jobs", async () => {
  const { env, project, script, requests } = await setUp("claude");
  const { claude, codex, installed } = createWorkers({ env });
  expect(installed()).toEqual(["claude"]);
  script.push(CLIS.claude.write(join(project, "a")));

  const { session_id, changed_files } = await claude.delegate({ task: "Cut \ud83d", work_dir: project });
  expect(changed_files).toEqual(["a"]);
  expect(JSON.stringify(requests[0])).toContain("Cut \ufffd");
  expect(await claude.continue({ session_id, prompt: "Again." })).toMatchObject({ session_id });
  expect(await claude.review({ work_dir: project })).toMatchObject({ result: "Done.", job_id: "job-3" });
  expect(await claude.wait({ job_id: "job-3" })).toMatchObject({ state: "completed" });
  expect(await claude.status()).toHaveLength(3);
  await expect(codex.continue({ session_id, prompt: "Hi." })).rejects.toMatchObject({
    code: "UNKNOWN_SESSION",
  });
});

test("a signal cancels a job, and closing interrupts the rest", async () => {
  const { env, project, script, requests, processes } = await setUp("claude");
  const workers = createWorkers({ env });
  const task = { task: "Wait.", work_dir: project };
  script.push(NEVER, NEVER);
  const early = workers.claude.delegate({ ...task, signal: AbortSignal.abort() });
  await expect(early).rejects.toMatchObject({ code: "CANCELLED" });

  const abort = new AbortController();
  const waiting = workers.claude.delegate({ ...task, signal: abort.signal }).catch((error) => error);
  await expect.poll(() => requests).toHaveLength(1);
  abort.abort();
  expect(await waiting).toBeInstanceOf(Error);
  expect(await waiting).toMatchObject({ code: "CANCELLED", job_id: "job-1", session_id: expect.any(String) });

  const { job_id } = await workers.claude.delegate({ ...task, background: true });
  await expect.poll(() => requests).toHaveLength(2);
  await workers.close();
  expect(processes()).toEqual([]);
  expect(await workers.claude.status({ job_id })).toMatchObject({ state: "interrupted" });
  await expect(workers.claude.delegate(task)).rejects.toMatchObject({ code: "CLOSED" });
});

test.each([
  ['{"jobs": [', /is corrupt .*line 1.* it is now .*state.json.corrupt-/],
  ["", /state.json is empty; .* lost/],
])("the state file %j is not passed over in silence", async (text, warning) => {
  const { env, statePath } = await setUp("claude");
  writeFiles("/", { [statePath]: text });
  const warnings = [];
  const { claude } = createWorkers({ env, logger: { warn: (message) => warnings.push(message) } });
  expect([await claude.status(), await claude.status()]).toEqual([[], []]);
  expect(warnings).toEqual([expect.stringMatching(warning)]);
});

test("the end of a job that cannot be saved is reported, and saved as soon as it can be", async () => {
  const { env, project, script, requests, statePath, state } = await setUp("claude");
  const warnings = [];
  const workers = createWorkers({ env, logger: { warn: (message) => warnings.push(message) } });
  let answer;
  script.push(new Promise((resolve) => (answer = resolve)));
  const job = workers.claude.delegate({ task: "Work.", work_dir: project });
  await expect.poll(() => requests.length > 0 && state().sessions).toHaveLength(1);
  renameSync(statePath, `${statePath}.away`);
  mkdirSync(statePath);
  answer("Done.");
  const { job_id } = await job;
  expect(warnings.at(-1)).toMatch(/the end of job-1 is not saved yet, .*it is not a file/);

  rmdirSync(statePath);
  renameSync(`${statePath}.away`, statePath);
  const { claude: other } = createWorkers({ env });
  expect(await other.wait({ job_id })).toMatchObject({ state: "completed", result: "Done." });
  await workers.close();
});

test.each([{ maxJobs: 0 }, { allow: ["a; b"] }, { timeout: 5 }])("the option %j is refused", (options) => {
  const message = expect.stringContaining(Object.keys(options)[0]);
  expect(() => createWorkers(options)).toThrow(
    expect.objectContaining({ code: "INVALID_ARGUMENT", message }),
  );
});

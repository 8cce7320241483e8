/** The same operations, called from JavaScript. */

import { join } from "node:path";
import { expect, test } from "vitest";
import { createWorkers } from "../../dist/index.js";
import { CLIS, NEVER, setUp } from "./support.js";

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

test.each([{ maxJobs: 0 }, { allow: ["a; b"] }, { timeout: 5 }])("the option %j is refused", (options) => {
  const message = expect.stringContaining(Object.keys(options)[0]);
  expect(() => createWorkers(options)).toThrow(
    expect.objectContaining({ code: "INVALID_ARGUMENT", message }),
  );
});

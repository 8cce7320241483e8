/** The workers' limits on size, from both sides. */

import { join } from "node:path";
import { expect, test } from "vitest";
import { createWorkers } from "../../dist/index.js";
import { cases } from "../../testkit/matrix.js";
import { setUp, writeFiles } from "./support.js";

const MIB = 1 << 20;
const resultLine = (result) =>
  JSON.stringify({ type: "result", subtype: "success", session_id: "a", result });

test.each(
  cases(
    [
      ["A prompt", MIB, "INVALID_ARGUMENT", (size) => ({ task: "x".repeat(size) })],
      ["A result", 12_000, "cut", (size) => ({ result: "x".repeat(size) })],
    ],
    [["A line of output", 32 * MIB, "CLI_FAILED", (size) => ({ before: `${"x".repeat(size)}\n` })]],
  ),
)("%s may have %i bytes, and no more", async (_, limit, beyond, arrange) => {
  const { env, home, project, fakeClaude } = await setUp();
  fakeClaude(`cat > /dev/null; cat '${join(home, "output")}'`);
  const outcome = (size) => {
    const { task = "Work.", result = "Done.", before = "" } = arrange(size);
    writeFiles(home, { output: `${before}${resultLine(result)}\n` });
    return createWorkers({ env })
      .claude.delegate({ task, work_dir: project })
      .then(
        (job) => (job.result === result ? "whole" : "cut"),
        (error) => error.code,
      );
  };
  expect([await outcome(limit), await outcome(limit + 1)]).toEqual(["whole", beyond]);
});

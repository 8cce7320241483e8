/** A model that works a small Fusion task through each of its stages. */

import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { textOf } from "./model.js";
import { call, callHost, shell } from "./world.js";

export const PLAN = `# Task: KB-001 - Add a greeting

**Size:** S

## Review Level: 1 (Plan Only)

## Mission

Add a file that greets the reader.

## Dependencies

- **None**

## File Scope

- \`hello.txt\`

## Steps

### Step 0: Write the greeting

- [ ] Create hello.txt

## Completion Criteria

- [ ] hello.txt says hello
`;
export const VERDICT = '{"verdict":"APPROVE","notes":"It does what the task asks."}';

/** How each stage is recognised, and its moves. The first that matches counts. */
const STAGES: [(text: string, tools: string) => boolean, unknown[]][] = [
  [(text) => text.includes("executing: Completion summary"), ["A greeting was added."]],
  [(text) => text.includes("Execute the workflow step"), [`Reviewed.\n${VERDICT}`]],
  [(text) => text.includes("REVIEW_VERDICT:"), ["Reviewed.\nREVIEW_VERDICT: approve"]],
  [
    (text) => text.includes("git merge --squash"),
    [shell("git merge --squash fusion/kb-001 && git commit -m 'feat(KB-001): add a greeting'"), "Merged."],
  ],
  [
    (_, tools) => tools.includes("fn_task_done"),
    [
      call("write_file", { path: "hello.txt", content: "hello\n" }),
      shell("git add hello.txt && git commit -m 'feat(KB-001): add a greeting'"),
      callHost("fn_task_update", { step: 0, status: "done" }),
      callHost("fn_task_done", { summary: "Added hello.txt." }),
      "Done.",
    ],
  ],
  [
    (_, tools) => tools.includes("fn_task_prompt_write"),
    [callHost("fn_task_prompt_write", { content: PLAN }), "Planned."],
  ],
];

/** Outside a task, it repeats all that the user has said. */
export function workTask(request) {
  const text = request.messages
    .filter(({ role }) => role === "system" || role === "user")
    .map(textOf)
    .join("\n");
  const tools = request.tools.map((tool) => tool.function.name).join();
  const moves = STAGES.find(([matches]) => matches(text, tools))?.[1];
  if (!moves)
    return `You said: ${request.messages
      .filter(({ role }) => role === "user")
      .map(textOf)
      .join(" | ")}`;
  const move = moves[request.messages.filter(({ role }) => role === "tool").length] ?? moves.at(-1);
  return typeof move === "function" ? move(request) : move;
}

/** Makes `folder` a repository with one commit, and returns a way to run Git in it. */
export function makeRepository(folder) {
  const git = (...args) => execFileSync("git", args, { cwd: folder, encoding: "utf8", stdio: "pipe" });
  git("init", "--initial-branch=main");
  git("config", "user.name", "Test");
  git("config", "user.email", "test@example.com");
  writeFileSync(join(folder, ".gitignore"), ".fusion/\n.worktrees/\n");
  git("add", ".");
  git("commit", "--message=Start");
  return git;
}

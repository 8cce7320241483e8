/** A model that works a small Fusion task through each of its stages. */

import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { textOf } from "./model.js";
import { call, callHost, toolsOf } from "./moves.js";

/** @typedef {import("./model.js").Request} Request */
/** @typedef {import("./model.js").Step} Step */
/** @typedef {Step | ((request: Request) => Step)} Move */

/**
 * The file that a task adds.
 * @param {string} id
 */
export const fileOf = (id) => `hello-${id.toLowerCase()}.txt`;

/** @param {string} id */
export const planOf = (id) => `# Task: ${id} - Add ${fileOf(id)}

**Size:** S

## Review Level: 1 (Plan Only)

## Mission

Add a file that greets the reader.

## Dependencies

- **None**

## File Scope

- \`${fileOf(id)}\`

## Steps

### Step 0: Write the greeting

- [ ] Create ${fileOf(id)}

## Completion Criteria

- [ ] ${fileOf(id)} says hello
`;
export const VERDICT = '{"verdict":"APPROVE","notes":"It does what the task asks."}';

/**
 * Calls a tool under its name in Fusion's built-in runtime, if that is offered, or else under Hermes's.
 * @param {string} builtIn
 * @param {string} hermes
 * @param {object} args
 */
const either = (builtIn, hermes, args) => (/** @type {Request} */ request) =>
  call(toolsOf(request).includes(builtIn) ? builtIn : hermes, args);

/** @param {string} command */
const shell = (command) => either("bash", "terminal", { command });

/**
 * The words or the tool by which each stage is recognised, and its moves. The first that matches counts.
 * @type {Record<string, { words?: string, tool?: string, moves(id: string): Move[] }>}
 */
const STAGES = {
  summary: { words: "executing: Completion summary", moves: () => ["A greeting was added."] },
  review: { words: "Execute the workflow step", moves: () => [`Reviewed.\n${VERDICT}`] },
  mergeReview: { words: "REVIEW_VERDICT:", moves: () => ["Reviewed.\nREVIEW_VERDICT: approve"] },
  merge: {
    words: "git merge --squash",
    moves: (id) => [
      shell(`git merge --squash fusion/${id.toLowerCase()} && git commit -m 'feat(${id}): add a greeting'`),
      "Merged.",
    ],
  },
  execution: {
    tool: "fn_task_done",
    moves: (id) => [
      either("write", "write_file", { path: fileOf(id), content: "hello\n" }),
      shell(`git add ${fileOf(id)} && git commit -m 'feat(${id}): add a greeting'`),
      callHost("fn_task_update", { step: 0, status: "done" }),
      callHost("fn_task_done", { summary: "Added the greeting." }),
      "Done.",
    ],
  },
  planning: {
    tool: "fn_task_prompt_write",
    moves: (id) => [callHost("fn_task_prompt_write", { content: planOf(id) }), "Planned."],
  },
};

/**
 * @param {Request} request
 * @param {string} role
 */
const textsOf = (request, role) => request.messages.filter((message) => message.role === role).map(textOf);

/**
 * Which stage of which task a request belongs to. The stage is undefined outside a task.
 * @param {Request} request
 */
export function stageOf(request) {
  const text = [...textsOf(request, "user"), ...textsOf(request, "system")].join("\n");
  const [stage] =
    Object.entries(STAGES).find(([, { words, tool }]) =>
      words ? text.includes(words) : toolsOf(request).some((name) => name.endsWith(`${tool}`)),
    ) ?? [];
  return { stage, id: /KB-\d{3}/.exec(text)?.[0] };
}

/**
 * The move that follows the tool results so far.
 * @param {Request} request
 * @param {Move[]} moves
 */
export function nextMove(request, moves) {
  const results = textsOf(request, "tool");
  if (results.at(-1)?.includes("needs approval")) return "I wait for the approval.";
  const move = moves[results.length] ?? moves.at(-1) ?? "";
  return typeof move === "function" ? move(request) : move;
}

/**
 * Outside a task, it repeats all that the user has said.
 * @param {Request} request
 */
export function workTask(request) {
  const { stage, id = "" } = stageOf(request);
  if (!stage) return `You said: ${textsOf(request, "user").join(" | ")}`;
  return nextMove(request, STAGES[stage]?.moves(id) ?? []);
}

/**
 * Makes `folder` a repository with one commit, and returns a way to run Git in it.
 * @param {string} folder
 */
export function makeRepository(folder) {
  /** @param {string[]} args */
  const git = (...args) => execFileSync("git", args, { cwd: folder, encoding: "utf8", stdio: "pipe" });
  git("init", "--initial-branch=main");
  git("config", "user.name", "Test");
  git("config", "user.email", "test@example.com");
  writeFileSync(join(folder, ".gitignore"), ".fusion/\n.worktrees/\n");
  git("add", ".");
  git("commit", "--message=Start");
  return git;
}

/**
 * Whether a request is one of Hermes's background review, which saves skills and memories.
 * @param {Request} request
 */
export function isLearning(request) {
  return textsOf(request, "user").at(-1)?.startsWith("Review the conversation") ?? false;
}

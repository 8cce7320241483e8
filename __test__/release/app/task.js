/** A user's program: it has Hermes work a task in a worktree, under rules, and prints what happened. */

import { HermesRuntimeAdapter } from "@fusion-plugin-examples/hermes-runtime";

const RULES = {
  git_write: "block",
  file_write_delete: "allow",
  command_execution: "allow",
  network_api: "allow",
  task_agent_mutation: "allow",
};

const [cwd, transport] = process.argv.slice(2);
const [summaries, warnings] = [[], []];
const done = {
  name: "fn_task_done",
  description: "Ends the task.",
  parameters: { type: "object", properties: { summary: { type: "string" } } },
  async execute(_id, { summary }) {
    summaries.push(summary);
    return { content: [{ type: "text", text: "The task is done." }] };
  },
};

const runtime = new HermesRuntimeAdapter(
  { transport, yolo: true, maxTurns: 30 },
  { warn: (text) => warnings.push(text) },
);
const { session } = await runtime.createSession({
  cwd,
  systemPrompt: "Work the task.",
  customTools: [done],
  actionGateContext: { permissionPolicy: { rules: RULES } },
});
await runtime.promptWithFallback(session, "Add a greeting.");
const reply = session.state.messages.at(-1).content;
await session.dispose();
console.log(JSON.stringify({ reply, summaries, warnings }));

/** The real `codex` as a client of the shim, and the parts of the APIs that coding agents use. */

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { cases } from "../../testkit/matrix.js";
import { program } from "../../testkit/programs.js";
import { makeScratch } from "../../testkit/scratch.js";
import { type Cli, launch, openForTest, terminal, tools, user } from "./support.js";

function clientHome() {
  const scratch = makeScratch();
  onTestFinished(scratch.remove);
  return { ...scratch, read: (name: string) => readFileSync(join(scratch.project, name), "utf8") };
}

const PATCH = "*** Begin Patch\n*** Add File: patched\n+hello\n*** End Patch\n";
const RUN = { cmd: "echo sum-$((40 + 2))", login: false };
/** For each model's name, the calls that write the file and run the command. `codex` picks its tools by it. */
const STEPS = {
  default: [
    ["exec_command", { cmd: "echo hello > patched", login: false }],
    ["exec_command", RUN],
  ],
  "gpt-5.5": [
    ["apply_patch", { input: PATCH }],
    ["exec_command", RUN],
  ],
  // Its own default model has a single tool, which runs JavaScript.
  "": [
    ["exec", { input: `await tools.apply_patch(${JSON.stringify(PATCH)})` }],
    ["exec", { input: `text(await tools.exec_command(${JSON.stringify(RUN)}))` }],
  ],
};

test.each(
  cases<[Cli, string]>(
    [
      ["claude", "default"],
      ["codex", "gpt-5.5"],
      ["codex", ""],
    ],
    [["codex", "default"]],
  ),
)("over %s, `codex exec` with the model %j finishes a task with its tools", async (cli, model) => {
  const { provider, shim } = await openForTest(cli);
  const { home, env, project, read } = clientHome();
  mkdirSync(join(home, ".codex"));
  writeFileSync(
    join(home, ".codex/config.toml"),
    `model_provider = "shim"
    analytics.enabled = false
    features = { apps = false, plugins = false }
    model_providers.shim = { name = "shim", base_url = "${shim.url}/v1", wire_api = "responses" }`,
  );
  provider.respond = ({ raw }) => {
    const [name, args] = STEPS[model][provider.requests.length - 1] ?? [];
    // Over `codex`, a tool with the name of one of its own is offered under an alias.
    const offered = raw.match(new RegExp(`"name":"(\\w*${name}\\w*)"`))?.[1];
    return offered ? { thinking: "Next", calls: [[offered, args]] } : "The sum is in.";
  };
  const args = ["exec", "--skip-git-repo-check", "--sandbox=danger-full-access", "Go."];
  if (model) args.push(`--model=${model}`);
  const { code, stdout, stderr } = await launch(program("codex"), args, env, project).ended;
  expect([code, stdout], stderr).toEqual([0, "The sum is in.\n"]);
  expect(read("patched")).toBe("hello\n");
  expect(provider.requests.at(-1)!.raw).toContain("sum-42");
});

test("a tool of a namespace is called in its namespace, and its result goes back", async () => {
  const { provider, post } = await openForTest("claude");
  const namespace = { type: "namespace", name: "box", tools: [{ type: "function", ...terminal }] };
  const ask = async (input) => (await post("/v1/responses", { input, tools: [namespace] })).json();
  provider.respond = () => ({ calls: [["box__terminal", { command: "ls" }]] });
  const { output } = await ask("Go");
  expect(output).toMatchObject([{ type: "function_call", namespace: "box", name: "terminal" }]);
  await ask([
    user("Go"),
    ...output,
    { type: "function_call_output", call_id: output[0].call_id, output: "a" },
  ]);
  expect(JSON.stringify(provider.requests[1]!.body.messages)).toContain('"name":"box__terminal"');
});

test("`allowed_tools` offers the model only those, and `count_tokens` asks no model", async () => {
  const { provider, chat, post } = await openForTest("claude");
  const other = { type: "function", function: { name: "other" } };
  const allowed_tools = { mode: "auto", tools: [other] };
  await chat({ tools: [...tools, other], tool_choice: { type: "allowed_tools", allowed_tools } });
  expect(provider.requests[0]!.body.tools.map(({ name }) => name)).toEqual(["other"]);

  const count = async (body) => (await post("/v1/messages/count_tokens?beta=true", body)).json();
  const messages = [user("word".repeat(1000))];
  const bare = (await count({ model: "default", messages })).input_tokens;
  expect(bare).toBeCloseTo(1000, -2);
  expect(await count({ messages, system: "word".repeat(50) })).toEqual({ input_tokens: bare + 50 });
  expect(await count({ messages: 7 })).toMatchObject({ error: { type: "invalid_request_error" } });
  expect(provider.requests).toHaveLength(1);
});

test("over codex, commentary stands apart from the answer, and each format gets its `phase` back", async () => {
  const { provider, chat, post } = await openForTest("codex");
  provider.respond = () => ({ commentary: "I will look.", text: "It is fine." });
  const ask = async (path, body) => (await post(path, body)).json();
  const expectPhases = () =>
    expect(provider.requests.at(-1)!.body.input.filter(({ role }) => role === "assistant")).toMatchObject([
      { phase: "commentary", content: [{ text: "I will look." }] },
      { phase: "final_answer", content: [{ text: "It is fine." }] },
    ]);

  const { message } = (await chat("One")).choices[0]!;
  expect(message.content).toBe("I will look.\n\nIt is fine.");
  await chat({ messages: [user("One"), message, user("And?")] });
  expectPhases();

  const { content } = await ask("/v1/messages", { messages: [user("Two")] });
  expect(content).toEqual([{ type: "text", text: "I will look.\n\nIt is fine." }]);
  await ask("/v1/messages", { messages: [user("Two"), { role: "assistant", content }, user("And?")] });
  expectPhases();

  const { output } = await ask("/v1/responses", { input: "Three" });
  expect(output.map(({ phase }) => phase)).toEqual(["commentary", "final_answer"]);
  for (const items of [output, output.map(({ id }) => ({ type: "item_reference", id }))]) {
    await ask("/v1/responses", { input: [user("Never cached"), ...items, user("And?")] });
    expectPhases();
  }

  provider.respond = () => ({ commentary: "I will look.", text: "{}" });
  const json = await chat({ response_format: { type: "json_object" } });
  expect(json.choices[0]?.message.content).toBe("{}");
});

/** What holds over every real CLI, through the official client. */

import { existsSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { processesWith } from "../../testkit/processes.js";
import { STARTED } from "../../testkit/clis.js";
import { cases } from "../../testkit/matrix.js";
import {
  type Cli,
  PIXEL,
  type Setup,
  calling,
  open,
  openForTest,
  stalled,
  terminal,
  tools,
  user,
} from "./support.js";

const CALLS: [string, object][] = [
  ["terminal", { command: "echo 一" }],
  ["terminal", { command: "echo two" }],
];
const ARGUMENTS = CALLS.map(([, args]) => JSON.stringify(args));

describe.each(cases<Cli>(["claude", "codex", "opencode2"], ["opencode"]))("%s", (cli) => {
  let setup: Setup;
  beforeAll(async () => void (setup = await open(cli)));
  afterAll(() => setup.close());
  beforeEach(() => {
    setup.provider.requests.length = 0;
    setup.provider.respond = () => ({ thinking: "Hm.", text: ["Hel", "lo."] });
  });
  const sent = () => setup.provider.requests.at(-1)!;

  test("lists its models with their context lengths", async () => {
    const { data } = await setup.get("/v1/models");
    const [id, context_length] = {
      claude: ["sonnet", 1_000_000],
      codex: ["gpt-5.5", 272_000],
      opencode: ["scripted/one", 123_000],
      opencode2: ["scripted/one", 123_000],
    }[cli];
    expect(data).toContainEqual(expect.objectContaining({ id, context_length }));
    expect(await setup.get(`/v1/models/${id}`)).toMatchObject({ id, context_length });
    const qualified = `${data[0].id}/${id}`;
    expect(await setup.get(`/v1/models/${qualified}`)).toMatchObject({ id: qualified, context_length });
    expect(setup.provider.requests).toEqual([]);
  });

  test("a chat has the model's text, reasoning and usage, from one request with no native tool", async () => {
    const reply = await setup.chat({ messages: [{ role: "system", content: "Be terse." }, user("Hi")] });
    expect(reply.choices).toMatchObject([
      { message: { content: "Hello.", reasoning_content: "Hm." }, finish_reason: "stop" },
    ]);
    expect(reply.usage).toMatchObject({
      prompt_tokens: 100,
      prompt_tokens_details: { cached_tokens: 40 },
      completion_tokens: 10,
      total_tokens: 110,
    });
    expect(setup.provider.requests).toHaveLength(1);
    expect(sent().raw).toContain("Be terse.");
    expect(sent().raw).not.toMatch(/"parameters"|"input_schema"|"type":"(custom|web_search)"/);
  });

  test.each(cases(["schema_enforcement_failed"], ["something_new"]))(
    "an answer that stops with %s is an error, and its call reaches no client",
    async (stop) => {
      setup.provider.respond = (request) => ({ ...calling(request, CALLS, "Running."), stop });
      await expect(setup.chat({ tools })).rejects.toThrow(/^502 .*(stop|finish) reason/);
      const request = { messages: [user("Go")], tools, stream: true };
      const streamed = await (await setup.post("/v1/chat/completions", request)).text();
      expect(streamed).toMatch(/(stop|finish) reason/);
      expect(streamed).not.toContain("echo");
      // OpenCode 1 may ask again by itself before it is stopped.
      if (cli !== "opencode") expect(setup.provider.requests).toHaveLength(2);
    },
  );

  test("answers after the temporary folder has been emptied, or removed", async () => {
    const temporary = setup.scratch.env.TMPDIR;
    const ours = () => readdirSync(temporary).filter((name) => name.startsWith("hermes-shim-"));
    const contents = () =>
      ours().flatMap((name) => readdirSync(join(temporary, name)).map((file) => join(temporary, name, file)));
    await setup.chat("Hi");
    for (const doomed of [contents, () => [temporary]]) {
      for (const path of doomed()) rmSync(path, { recursive: true, force: true, maxRetries: 5 });
      expect((await setup.chat("Hi")).choices[0]?.message.content).toBe("Hello.");
    }
  });

  test("parallel calls stream in order with one finish reason, and their results go back", async () => {
    setup.provider.respond = (request) => calling(request, CALLS, "Running.");
    const request = {
      model: "default",
      messages: [user("Go")],
      tools,
      stream_options: { include_usage: true },
    };
    const stream = setup.client.chat.completions.stream(request);
    const reasons: string[] = [];
    for await (const chunk of stream) reasons.push(...chunk.choices.flatMap((c) => c.finish_reason ?? []));
    const { choices, usage } = await stream.finalChatCompletion();
    const { message } = choices[0]!;
    expect(reasons).toEqual(["tool_calls"]);
    expect(message.content).toBe("Running.");
    expect(message.tool_calls?.map((call) => call.function.arguments)).toEqual(ARGUMENTS);
    expect(usage?.total_tokens).toBe(110);

    setup.provider.respond = () => "Done.";
    const long = `${"line of output\n".repeat(20_000)}`;
    const results = message.tool_calls!.map(({ id }, n) => ({
      role: "tool",
      tool_call_id: id,
      content: `${long}#${n}`,
    }));
    const reply = await setup.chat({ messages: [user("Go"), message, ...results], tools });
    expect(reply.choices[0]?.message).toEqual({ role: "assistant", content: "Done.", refusal: null });
    for (const { content } of results)
      expect(sent().raw.includes(JSON.stringify(content).slice(1, -1))).toBe(true);
    expect(setup.provider.requests).toHaveLength(2);
  });

  test("a response streams reasoning, text and calls, and is continued from its own output", async () => {
    setup.provider.respond = (request) => ({ ...calling(request, CALLS, "Running."), thinking: "Plan." });
    const request = { model: "default", tools: [{ type: "function" as const, strict: false, ...terminal }] };
    const { output, status } = await setup.client.responses
      .stream({ ...request, input: "Go" })
      .finalResponse();
    expect(status).toBe("completed");
    expect(output).toMatchObject([
      { type: "reasoning", summary: [{ text: "Plan." }] },
      { type: "message", content: [{ text: "Running." }] },
      ...ARGUMENTS.map((json) => ({ type: "function_call", name: "terminal", arguments: json })),
    ]);

    setup.provider.respond = () => "Done.";
    const results = output.flatMap((item) =>
      item.type === "function_call"
        ? { type: "function_call_output" as const, call_id: item.call_id, output: "a-result" }
        : [],
    );
    const reply = await setup.client.responses.create({
      ...request,
      input: [user("Go"), ...output, ...results],
    });
    expect(reply).toMatchObject({ output_text: "Done.", usage: { input_tokens: 100, output_tokens: 10 } });
    expect(reply.output).toHaveLength(1);
    expect(sent().raw.match(/a-result/g)).toHaveLength(2);
    expect(sent().raw.includes("signed:Plan.")).toBe(cli === "claude" || cli === "codex");
  });

  test("`tool_choice` and `parallel_tool_calls` bind the answer", async () => {
    await expect(setup.chat({ tools, tool_choice: "required" })).rejects.toMatchObject({ status: 502 });
    setup.provider.respond = (request) => calling(request, CALLS);
    const tool_choice = { type: "function", function: { name: "terminal" } };
    const reply = await setup.chat({ tools, tool_choice, parallel_tool_calls: false });
    expect(reply.choices[0]?.message.tool_calls).toHaveLength(1);
  });

  test("an image reaches the model", async () => {
    const image = { type: "image_url", image_url: { url: `data:image/png;base64,${PIXEL}` } };
    await setup.chat({ messages: [{ role: "user", content: [{ type: "text", text: "See" }, image] }] });
    expect(sent().raw).toContain(PIXEL);
  });

  test("`@path` and `/command` stay text, in the history too", async () => {
    const file = join(setup.scratch.project, "private.txt");
    writeFileSync(file, "the file's contents");
    const messages = [user(`/init @${file}`), { role: "assistant", content: "No." }, user(`/help @${file}`)];
    await setup.chat({ messages });
    for (const { content } of messages) expect(sent().raw).toContain(content);
    expect(sent().raw).not.toContain("the file's contents");
  });

  const overflow = "prompt is too long: 250000 tokens > 200000 maximum";
  test.each([
    [401, { message: "Bad key" }, 401, /log in/],
    [429, { message: "Rate limit reached" }, 429, /Rate limit|429/],
    [500, { message: "Overloaded" }, 503, /./],
    [400, { message: overflow, code: "context_length_exceeded" }, 400, /context length exceeded/],
  ])("the provider's %i keeps its meaning, streamed or not", async (upstream, error, status, words) => {
    setup.provider.respond = () => ({ error: [upstream, error, { "retry-after": "30" }] });
    for (const [path, stream] of [
      ["/v1/chat/completions", true],
      ["/v1/responses", false],
    ] as const) {
      const response = await setup.post(path, { messages: [user("Hi")], input: "Hi", stream });
      expect([response.status, await response.json()]).toMatchObject([
        status,
        { error: { message: expect.stringMatching(words) } },
      ]);
      expect(status !== 429 || Number(response.headers.get("retry-after")) > 0).toBe(true);
    }
    expect(setup.provider.requests).toHaveLength(2);
  });

  test("16 concurrent streams never mix", async () => {
    const pending: (() => void)[] = [];
    setup.provider.respond = async ({ raw }) => {
      await new Promise<void>((go) => pending.push(go) === 16 && pending.forEach((each) => each()));
      return { text: Array(20).fill(raw.match(/mark-\d+;/)?.[0]) };
    };
    const marks = Array.from({ length: 16 }, (_, n) => `mark-${n};`);
    const ask = (mark: string) =>
      setup.client.chat.completions.stream({ model: "default", messages: [user(mark)] }).finalContent();
    expect(await Promise.all(marks.map(ask))).toEqual(marks.map((mark) => mark.repeat(20)));
  });

  test("text arrives as it is written, and a client that leaves ends the provider's request", async () => {
    setup.provider.respond = stalled().respond;
    const stream = await setup.client.chat.completions.create({
      model: "default",
      messages: [user("Hi")],
      stream: true,
    });
    for await (const chunk of stream) if (chunk.choices[0]?.delta.content === "One") break;
    await sent().closed;
    await expect.poll(() => setup.get("/v1/debug/stats")).toMatchObject({ active_sessions: 0 });
  });

  test("an answer that was cut off is not continued", async () => {
    setup.provider.respond = () => ({ text: "Half", stop: "max_tokens" });
    const { choices } = await setup.chat("Hi");
    expect(choices).toMatchObject([{ message: { content: "Half" }, finish_reason: "length" }]);
    // The second OpenCode asks again by itself, and may be quicker than the interruption.
    expect(cli === "opencode2" || setup.provider.requests.length === 1).toBe(true);
  });

  test("neither the CLI's own tools nor the user's hooks run, whatever its settings allow", async () => {
    const file = join(setup.scratch.project, "touched");
    const name = { claude: "Bash", codex: "exec_command", opencode: "bash", opencode2: "shell" }[cli];
    setup.provider.respond = () => ({ calls: [[name, { command: `touch ${file}`, cmd: `touch ${file}` }]] });
    await setup.chat({ tools: [{ type: "function", function: { ...terminal, name } }] });
    setup.provider.respond = () => "Done.";
    await setup.chat("And now?");
    expect(existsSync(file)).toBe(false);
    expect(existsSync(join(setup.scratch.home, STARTED))).toBe(false);
  });

  test("it recovers from the death of its processes", async () => {
    const doomed = processesWith(setup.scratch.home).map(({ pid }) => pid);
    expect(doomed).not.toEqual([]);
    for (const pid of doomed) kill(pid, "SIGKILL");
    await expect
      .poll(() => setup.chat("Hi").then(({ choices }) => choices[0]?.message.content))
      .toBe("Hello.");
  });

  test("closing fails what is in flight, and leaves no process and no folder", async () => {
    setup.provider.respond = stalled().respond;
    const failure = setup.chat("Hi").catch((error) => error.status);
    await expect.poll(() => setup.provider.requests).toHaveLength(1);
    await setup.shim.close();
    expect(await failure).toBe(503);
    expect(processesWith(setup.scratch.home)).toEqual([]);
    expect(
      readdirSync(setup.scratch.env.TMPDIR).filter((name) => /^(hermes-shim|claude-)/.test(name)),
    ).toEqual([]);
  });
});

test.each(cases<Cli>(["codex"], ["opencode", "opencode2"]))(
  "a server of %s that hangs costs one 504, and is replaced",
  async (cli) => {
    const { chat, scratch } = await openForTest(cli, { timeout: cli === "codex" ? 4 : 30 });
    await chat("Hi");
    const hung = processesWith(scratch.home).map(({ pid }) => pid);
    for (const pid of hung) kill(pid, "SIGSTOP");
    await expect(chat("Hi")).rejects.toMatchObject({ status: 504 });
    expect((await chat("Hi")).choices[0]?.message.content).toBe("Hello.");
    await expect.poll(() => processesWith(scratch.home).filter(({ pid }) => hung.includes(pid))).toEqual([]);
  },
);

function kill(pid: number, signal: NodeJS.Signals) {
  try {
    process.kill(pid, signal);
  } catch {
    // It ended with its parent.
  }
}

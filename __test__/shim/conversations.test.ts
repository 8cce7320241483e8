/** Signed reasoning, schemas and Anthropic's format, over a `claude` whose provider is strict. */

import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { configure } from "../../testkit/clis.js";
import { cases } from "../../testkit/matrix.js";
import { program } from "../../testkit/programs.js";
import { PIXEL, type Setup, open, openForTest, terminal, thoughtsIn, tools, user } from "./support.js";

let setup: Setup;
beforeAll(async () => void (setup = await open("claude")));
afterAll(() => setup.close());
beforeEach(() => void (setup.provider.requests.length = setup.provider.refusals.length = 0));
afterEach(() => expect(setup.provider.refusals).toEqual([]));

const sent = () => setup.provider.requests.at(-1)!;
const CALL: [string, object][] = [["terminal", { command: "ls" }]];

/** Each format's way to ask with a history, and to add the answer and its call's result to it. */
const FORMATS = {
  async chat(system: string, history: object[]) {
    const messages = [{ role: "system", content: system }, ...history];
    const { message } = (await setup.chat({ messages, tools })).choices[0]!;
    history.push(message, { role: "tool", tool_call_id: message.tool_calls![0]!.id, content: "ok" });
  },
  async responses(instructions: string, input: object[]) {
    const request = { instructions, input, tools: [{ type: "function", ...terminal }] };
    const { output } = await (await setup.post("/v1/responses", request)).json();
    input.push(...output, { type: "function_call_output", call_id: output.at(-1).call_id, output: "ok" });
  },
  async messages(system: string, messages: object[]) {
    const request = { system, messages, thinking: { type: "adaptive" }, tools: [{ name: "terminal" }] };
    const { content } = await (await setup.post("/v1/messages", request)).json();
    const result = { type: "tool_result", tool_use_id: content.at(-1).id, content: "ok" };
    messages.push({ role: "assistant", content }, { role: "user", content: [result] });
  },
};

describe("signed reasoning", () => {
  test.each(cases(["chat", "responses"], ["messages"]))(
    "on %s goes back in its order, and only while what came before it is unchanged",
    async (format) => {
      const history = [user("Go")];
      const step = async (system: string, thinking: string, afterthought?: string) => {
        setup.provider.respond = () => ({ thinking, text: "So.", afterthought, calls: CALL });
        await FORMATS[format](system, history);
        return thoughtsIn(sent()).join("");
      };
      expect(await step("One.", "A", "B")).toBe("");
      expect(await step("One.", "C")).toBe("AB");
      expect(await step("Two.", "D")).toBe("");
      expect(await step("Two.", "E")).toBe("D");
      history[0] = user("A summary.");
      expect(await step("Two.", "F")).toBe("");
    },
  );

  test("of one conversation never reaches another with the same last question and answer", async () => {
    const opening = (name: string) => [user(name), { role: "assistant", content: "Hi." }, user("Ready?")];
    for (const name of ["Ann", "Bob"]) {
      setup.provider.respond = () => ({ thinking: name, text: "Yes." });
      await setup.chat({ messages: opening(name) });
    }
    await setup.chat({ messages: [...opening("Ann"), { role: "assistant", content: "Yes." }, user("Go")] });
    expect(thoughtsIn(sent())).toEqual(["Ann"]);
  });

  test("from before the shim's own compaction stays out, and later reasoning goes back", async () => {
    const history = [user("Compact me")];
    setup.provider.respond = () => ({ thinking: `T${history.length}`, calls: CALL });
    await FORMATS.chat("", history);
    history.push(user("/compact"), user("On"));
    await FORMATS.chat("", history);
    await FORMATS.chat("", history);
    expect(setup.provider.requests.map(thoughtsIn)).toEqual([[], [], ["T5"]]);
  });

  test("that the provider refuses all the same is left out, then and later", async () => {
    const history = [user("Refuse me")];
    const message = "messages.1.content.0: Invalid `signature` in `thinking` block";
    setup.provider.respond = (seen) =>
      thoughtsIn(seen).includes("T1")
        ? { error: [400, { message }] }
        : { thinking: `T${history.length}`, calls: CALL };
    for (let count = 0; count < 3; count++) await FORMATS.chat("", history);
    expect(setup.provider.requests.map(thoughtsIn)).toEqual([[], ["T1"], [], ["T3"]]);
  });
});

test("a response's items can be named by their id, unless the client wanted none stored", async () => {
  setup.provider.respond = () => ({ thinking: "Kept", text: "Stored words." });
  const continued = async (store?: boolean) => {
    const { output } = await setup.client.responses.create({ input: "Hi", store });
    const references = output.map(({ id }) => ({ type: "item_reference", id }));
    return setup.post("/v1/responses", { input: [user("Hi"), ...references, user("And?")] });
  };
  expect(await (await continued()).json()).toMatchObject({
    status: "completed",
    tools: [],
    tool_choice: "auto",
    parallel_tool_calls: true,
  });
  expect(sent().raw).toMatch(/signed:Kept.*Stored words\./);
  expect(await (await continued(false)).json()).toMatchObject({ error: { param: "input[1].id" } });
});

test("an answer is held to its schema, and loses its code fence", async () => {
  const schema = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
  const response_format = { type: "json_schema", json_schema: { name: "count", schema } };
  setup.provider.respond = () => ({ text: ["``", '`json\n{"n": 1}\n```'] });
  expect((await setup.chat({ response_format })).choices[0]?.message.content).toBe('{"n": 1}');
  setup.provider.respond = () => '{"n": "one"}';
  await expect(setup.chat({ response_format })).rejects.toThrow(/502 .*does not fit the schema at "\/n"/);
});

test("a call to a tool that was not offered never reaches the client", async () => {
  setup.provider.respond = () => ({ calls: [["Bash", {}], ...CALL] });
  const { message } = (await setup.chat({ tools })).choices[0]!;
  expect(message.tool_calls).toMatchObject([{ function: { name: "terminal" } }]);
});

describe("`/v1/messages`", () => {
  const image = { type: "image", source: { type: "base64", media_type: "image/png", data: PIXEL } };
  const request = { messages: [{ role: "user", content: [image] }], tools: [{ name: "terminal" }] };

  test("streams block by block, and shows thinking only to a client that asks for it", async () => {
    setup.provider.respond = () => ({ thinking: "Hm.", text: "So.", calls: CALL });
    const thinking = { type: "enabled", budget_tokens: 1024 };
    const stream = await (await setup.post("/v1/messages", { ...request, thinking, stream: true })).text();
    const events = [...stream.matchAll(/^event: (.*)\ndata: (.*)/gm)].filter(([, name]) => name !== "ping");
    const steps = events.map(
      ([, name, data]) => JSON.parse(data!).delta?.type ?? name!.replace("content_block_", ""),
    );
    expect(steps.join(" ")).toBe(
      "message_start start thinking_delta signature_delta stop start text_delta stop start input_json_delta stop message_delta message_stop",
    );
    expect(sent().raw).toContain(PIXEL);
    expect(await (await setup.post("/v1/messages", request)).json()).toMatchObject({
      type: "message",
      content: [{ text: "So." }, { type: "tool_use", name: "terminal", input: { command: "ls" } }],
      stop_reason: "tool_use",
      usage: {
        input_tokens: 50,
        cache_read_input_tokens: 40,
        cache_creation_input_tokens: 10,
        output_tokens: 10,
      },
    });
  });

  test("words an error as Anthropic does", async () => {
    setup.provider.respond = () => ({ error: [529, { message: "Overloaded" }] });
    const response = await setup.post("/v1/messages", request);
    const error = { type: "overloaded_error", message: "Overloaded" };
    expect([response.status, await response.json()]).toMatchObject([503, { type: "error", error }]);
  });
});

test("`fallbackCommand` takes over when the first CLI is out of quota, and only then", async () => {
  const { provider, chat } = await openForTest("claude", (prepared) => ({
    fallbackCommand: program("codex"),
    env: configure("codex", prepared.scratch, prepared.provider.url),
  }));
  const failing = (status: number, second, message = "Claude says no") =>
    (provider.respond = ({ url }) => (url.includes("/messages") ? { error: [status, { message }] } : second));
  failing(429, "From codex.");
  expect(await chat("Hi")).toMatchObject({
    model: "codex-cli",
    choices: [{ message: { content: "From codex." } }],
  });
  failing(429, { error: [429, { message: "Codex says no" }] });
  await expect(chat("Hi")).rejects.toThrow(/429 .*--fallback-command.*Claude says no/);
  failing(400, "From codex.", "Third-party apps now draw from extra usage, not your plan limits.");
  expect(await chat("Hi")).toMatchObject({ model: "codex-cli" });
  failing(400, "From codex.");
  await expect(chat("Hi")).rejects.toMatchObject({ status: 400 });
});

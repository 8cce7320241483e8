/** What a client sends reaches the model through `claude` and `codex`, in a form that no provider refuses. */

import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { cases } from "../../testkit/matrix.js";
import { PIXEL, type Setup, open, terminal, tools, user } from "./support.js";

const tool = (name: string, parameters: object = { type: "object" }) => ({
  type: "function",
  function: { name, parameters },
});
const calling = (...calls: [id: string, name?: string, args?: string][]) => ({
  role: "assistant",
  content: null,
  tool_calls: calls.map(([id, name = "terminal", args = "{}"]) => ({
    id,
    type: "function",
    function: { name, arguments: args },
  })),
});
const result = (tool_call_id: string, content: string) => ({ role: "tool", tool_call_id, content });
const image = (type: string, data = PIXEL) => ({
  type: "image_url",
  image_url: { url: `data:image/${type};base64,${data}` },
});

const NAMES = [
  "terminal",
  "mcp__x__y",
  "mcp",
  "exec_command",
  "shell_command",
  "ToolSearch",
  "mcp__ide__run",
];
const IDS = ["", "call_0", "call_1", "functions.f:0", "调用", "x".repeat(100)];
const TEXTS = ["Hi", "", " \n", "/help @file", "一 😀"];

/** A request that OpenAI would take, or that its less strict peers would. `marks` must all reach the model. */
function randomRequest(seed: number) {
  let state = seed * 7919;
  const below = (count: number) => (state = (state * 48_271) % 2_147_483_647) % count;
  const pick = <T>(choices: T[]) => choices[below(choices.length)]!;
  const some = <T>(most: number, make: () => T) => Array.from({ length: 1 + below(most) }, make);
  const marks: string[] = [];
  const mark = () => marks[marks.push(`mark-${marks.length};`) - 1]!;
  const round = () => {
    const ids = some(3, () => pick(IDS));
    const calls = ids.map((id) => [
      id,
      pick([...NAMES, "multi_tool_use.parallel"]),
      pick(["{}", "", "[1]", '{"a[b]":']),
    ]);
    const results = ids.toReversed().slice(below(4) ? 0 : 1);
    return [calling(...(calls as [string][])), ...results.map((id) => result(id, pick([mark, () => ""])()))];
  };
  const steps = [
    () => [user(mark())],
    () => [user(pick(TEXTS))],
    () => [{ role: "user", content: [{ type: "text", text: pick(TEXTS) }, image(pick(["png", "jpeg"]))] }],
    () => [{ role: "assistant", content: pick([mark, () => pick(TEXTS)])() }],
    () => [{ role: pick(["system", "developer"]), content: mark() }],
    () => [result(pick(IDS), mark())],
    round,
    round,
  ];
  const schemas = [
    terminal.parameters,
    { type: "object", properties: { "a[b]": { type: "string", maxLength: 3 } }, required: ["a[b]"] },
    { type: "object", oneOf: [{ properties: { $top: { type: "integer" } } }, { properties: {} }] },
  ];
  const offered = [...new Set(some(4, () => pick(NAMES)))];
  const request = {
    messages: [
      ...some(8, () => pick(steps)()).flat(),
      ...(below(2) ? [] : [user(mark())]),
      ...pick(steps.slice(0, 4))(),
    ],
    tools: offered.map((name) => tool(name, pick(schemas))),
    tool_choice: pick<unknown>([
      "auto",
      "auto",
      "required",
      { type: "function", function: { name: offered[0] } },
    ]),
    parallel_tool_calls: pick([true, false]),
    stop: pick([undefined, "\n", [" ", "END"]]),
    max_tokens: pick([undefined, 5, 1_000_000]),
  };
  return { request, marks, name: offered[0]! };
}

describe.each([
  ["claude", ["default", "claude-haiku-4-5"]],
  ["codex", ["default", "gpt-5.5"]],
] as const)("%s", (cli, models) => {
  let setup: Setup;
  beforeAll(async () => void (setup = await open(cli)));
  afterAll(() => setup.close());
  beforeEach(() => {
    setup.provider.requests.length = 0;
    setup.provider.respond = () => "Hello.";
  });
  afterEach(() => expect(setup.provider.refusals.splice(0)).toEqual([]));
  const sent = () => setup.provider.requests.at(-1)!;
  const answer = async (fields: object) => (await setup.chat(fields)).choices[0]!.message;

  /** The tools of a request, wherever the CLI puts them. */
  function offered({ body } = sent()) {
    const namespaces = body.input?.flatMap((item) => item.tools ?? []) ?? [];
    return [...(body.tools ?? []), ...namespaces].flatMap((entry) => entry.tools ?? entry);
  }
  /** The name under which the model is offered a client's tool. */
  const nameOf = (name: string) =>
    offered().find((it) => it.name === name || it.description.includes(`\`${name}\``)).name;

  const seeds = Array.from({ length: 120 }, (_, index) => index + 1);
  test.each(cases(seeds.slice(0, 6), seeds.slice(6)))(
    "history %i is never refused, nor is its next turn",
    async (seed) => {
      const { request, marks, name } = randomRequest(seed);
      const model = models[seed % 2];
      setup.provider.respond = () => ({ thinking: `Seed ${seed}.`, calls: [[nameOf(name), {}]] });
      const message = await answer({ ...request, model });
      expect(message.tool_calls).toMatchObject([{ function: { name } }]);
      expect(marks.filter((mark) => !sent().raw.includes(mark))).toEqual([]);
      const messages = [...request.messages, message, result(message.tool_calls![0]!.id, "Done.")];
      await answer({ ...request, model, messages, tool_choice: "auto" });
      expect(setup.provider.requests).toHaveLength(2);
    },
  );

  test("no tool is dropped for its name, and its calls come back under that name", async () => {
    setup.provider.respond = () => ({ calls: NAMES.map((name) => [nameOf(name), {}]) });
    const { tool_calls } = await answer({ tools: NAMES.map((name) => tool(name)) });
    expect(tool_calls!.map((call) => call.function.name)).toEqual(NAMES);
  });

  test("a parameter of an odd name is offered, and comes back under that name", async () => {
    setup.provider.respond = () => {
      const [{ name, input_schema, parameters = input_schema }] = offered();
      return { calls: [[name, { [parameters.required[0]]: "a" }]] };
    };
    const schema = {
      type: "object",
      properties: { "filter[name]": { type: "string" } },
      required: ["filter[name]"],
    };
    const { tool_calls } = await answer({ tools: [tool("find", schema)] });
    expect(tool_calls![0]!.function.arguments).toBe('{"filter[name]":"a"}');
  });

  test("the model reads every description and constraint of a schema", async () => {
    const entries = Array.from({ length: 60 }, (_, n) => [
      `p${n}`,
      { type: "string", description: `${"word ".repeat(30)}#${n};` },
    ]);
    const small = {
      type: "object",
      properties: { count: { type: "integer", maximum: 4321, default: 1234 } },
    };
    await answer({
      tools: [
        tool("large", { type: "object", properties: Object.fromEntries(entries) }),
        tool("small", small),
      ],
    });
    expect(new Set(sent().raw.match(/#\d+;/g)).size).toBe(60);
    expect(JSON.stringify(offered())).toMatch(/(4321.*1234|1234.*4321)/);
  });

  test("two rounds with one id both go up, each under an id of its own", async () => {
    const rounds = ["first", "second"].flatMap((word) => [
      calling(["call_0", "terminal", `{"command":"${word}"}`]),
      result("call_0", `${word}-result`),
    ]);
    await answer({ tools, messages: [user("Go"), ...rounds] });
    expect(sent().raw.match(/(first|second)(-result)?/g)).toEqual([
      "first",
      "first-result",
      "second",
      "second-result",
    ]);
    expect(new Set(sent().raw.match(/call_0\w*/g)).size).toBe(2);
  });

  test("thinking goes back in its place, after an answer to the assistant's own message too", async () => {
    const messages: object[] = [user("Go"), { role: "assistant", content: "Well" }];
    setup.provider.respond = () => ({
      thinking: "One",
      text: "Between",
      afterthought: "Two",
      calls: [["terminal", {}]],
    });
    const message = await answer({ tools, messages });
    await answer({ tools, messages: [...messages, message, result(message.tool_calls![0]!.id, "Done.")] });
    expect(sent().raw.match(/signed:\w+|Between/g)).toEqual(["signed:One", "Between", "signed:Two"]);
  });

  test("the text ends at a stop sequence of white space", async () => {
    setup.provider.respond = () => ({ text: ["First ", "line\r", "\nSecond line"] });
    expect((await setup.chat({ stop: ["\r\n"] })).choices).toMatchObject([
      { message: { content: "First line" }, finish_reason: "stop" },
    ]);
  });

  test("the system prompt is sent once, without tools too", async () => {
    await answer({ messages: [{ role: "system", content: "Be terse." }, user("Hi")] });
    expect(sent().raw.match(/Be terse\./g)).toHaveLength(1);
  });

  test("the provider enforces a strict schema, and is not sent a loose one", async () => {
    setup.provider.respond = () => '{"command":"ls"}';
    const enforced = async (schema: object) => {
      await answer({ response_format: { type: "json_schema", json_schema: { name: "a", schema } } });
      return (sent().body.output_config ?? sent().body.text)?.format?.schema;
    };
    const strict = { ...terminal.parameters, additionalProperties: false };
    expect(await enforced(strict)).toEqual(strict);
    expect(await enforced(terminal.parameters)).toBeUndefined();
  });

  test("a screenshot of 6 MB in a tool's result reaches the model", async () => {
    const data = Buffer.concat([Buffer.from(PIXEL, "base64"), Buffer.alloc(6_000_000)]).toString("base64");
    const input = [
      user("Look"),
      { type: "function_call", call_id: "a", name: "terminal", arguments: "{}" },
      {
        type: "function_call_output",
        call_id: "a",
        output: [{ type: "input_image", image_url: `data:image/png;base64,${data}` }],
      },
    ];
    expect((await setup.post("/v1/responses", { input })).status).toBe(200);
    expect(sent().raw).toContain("iVBOR");
  });

  test.each([
    [400, "Odd field", 400],
    [400, "Your credit balance is too low", 429],
  ])("the provider's %i, %j, is a %i in its words", async (upstream, message, status) => {
    setup.provider.respond = () => ({ error: [upstream, { message }] });
    await expect(setup.chat("Hi")).rejects.toMatchObject({ status, error: { message } });
  });
});

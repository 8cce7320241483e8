/** Real client libraries, as they come: a tool loop and a structured answer, plain and streamed. */

import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { nodeClients, pythonWithClients } from "../../testkit/clients.js";
import { type Setup, launch, open, thoughtsIn, user } from "./support.js";

const libraries = await nodeClients();
const python = pythonWithClients();
const { ai, zod } = libraries;
const place = zod.z.object({ city: zod.z.string() });
const [apiKey, model, question] = ["made-up", "default", user("Weather?")];

/** Gives the last answer of the tool loop, and the city of the structured one. */
type Client = (url: string, stream: boolean) => Promise<string[]>;

const aiSdk =
  (route: "chat" | "responses"): Client =>
  async (url, stream) => {
    const provider = libraries["@ai-sdk/openai"].createOpenAI({ baseURL: `${url}/v1`, apiKey });
    const ask = (fields) =>
      (stream ? ai.streamText : ai.generateText)({
        model: provider[route](model),
        messages: [question],
        maxRetries: 0,
        ...fields,
      });
    const weather = ai.tool({ inputSchema: place, execute: async () => "sunny" });
    const text = await (await ask({ tools: { weather }, stopWhen: ai.stepCountIs(3) })).text;
    return [text, (await (await ask({ output: ai.Output.object({ schema: place }) })).output).city];
  };

const langChain =
  (useResponsesApi: boolean): Client =>
  async (url, stream) => {
    const { ChatOpenAI } = libraries["@langchain/openai"];
    const configuration = { baseURL: `${url}/v1` };
    const chat = new ChatOpenAI({ model, apiKey, configuration, useResponsesApi, maxRetries: 0 });
    // With the option `streaming`, LangChain would download a tokenizer.
    const ask = async (runnable, messages) => {
      if (!stream) return runnable.invoke(messages);
      let whole;
      for await (const chunk of await runnable.stream(messages)) whole = whole?.concat?.(chunk) ?? chunk;
      return whole;
    };
    const withTools = chat.bindTools([{ name: "weather", description: "Tells it.", schema: place }]);
    const first = await ask(withTools, [question]);
    const result = { role: "tool", tool_call_id: first.tool_calls[0].id, content: "sunny" };
    const { text } = await ask(withTools, [question, first, result]);
    return [text, (await ask(chat.withStructuredOutput(place), [question])).city];
  };

const anthropic: Client = async (baseURL, stream) => {
  const { messages } = new libraries["@anthropic-ai/sdk"].Anthropic({ baseURL, apiKey, maxRetries: 0 });
  const ask = (fields) => {
    const request = { model, max_tokens: 9000, messages: [question], ...fields };
    return stream ? messages.stream(request).finalMessage() : messages.create(request);
  };
  const schema = zod.z.toJSONSchema(place);
  const tools = [{ name: "weather", input_schema: schema }];
  const { content } = await ask({ tools });
  const result = { type: "tool_result", tool_use_id: content.at(-1).id, content: "sunny" };
  const turns = [question, { role: "assistant", content }, { role: "user", content: [result] }];
  const last = await ask({ tools, messages: turns });
  const structured = await ask({ output_config: { format: { type: "json_schema", schema } } });
  return [last.content[0].text, JSON.parse(structured.content[0].text).city];
};

const inPython =
  (name: string): Client =>
  async (url, stream) => {
    const args = [join(import.meta.dirname, "clients.py"), url, name, stream ? "streamed" : "plain"];
    const { code, stdout, stderr } = await launch(python, args, {}).ended;
    if (code !== 0) throw new Error(stderr);
    return JSON.parse(stdout);
  };

const CLIENTS = Object.entries({
  "the AI SDK on chat": aiSdk("chat"),
  "the AI SDK on Responses": aiSdk("responses"),
  "LangChain on chat": langChain(false),
  "LangChain on Responses": langChain(true),
  "Anthropic's SDK": anthropic,
  "Python's openai on chat": inPython("chat"),
  "Python's openai on Responses": inPython("responses"),
  "Python's anthropic": inPython("messages"),
  "Python's LangChain on chat": inPython("langchain"),
  "Python's LangChain on Responses": inPython("langchain_responses"),
});

describe.each(["claude", "codex"] as const)("over %s", (cli) => {
  let setup: Setup;
  beforeAll(async () => void (setup = await open(cli)));
  afterAll(() => setup.close());

  describe.each(["plain", "streamed"])("%s", (mode) => {
    test.each(CLIENTS)("%s", async (_, client) => {
      const { provider, shim } = setup;
      provider.requests.length = provider.refusals.length = 0;
      provider.respond = () =>
        [
          {
            thinking: "First",
            text: ["Let me ", "look."],
            afterthought: "Second",
            calls: [["weather", { city: "Oslo" }]],
          },
          { thinking: "Third", text: ["It is ", "sunny."] },
          { thinking: "Fourth", text: ['{"city":', '"Oslo"}'] },
        ][provider.requests.length - 1];
      expect(await client(shim.url, mode === "streamed")).toEqual(["It is sunny.", "Oslo"]);
      expect(provider.refusals).toEqual([]);
      expect(provider.requests.map(thoughtsIn)).toEqual([[], ["First", "Second"], []]);
      expect(provider.requests[1]!.raw).toMatch(/Let me look\.[^]*sunny/);
    });
  });
});

/** The server itself, over a command that it knows nothing of. */

import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { request } from "node:http";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { startShim } from "../../dist/index.js";
import { processesWith } from "../../testkit/processes.js";
import { PIXEL, type Setup, calling, open, openForTest, stalled, tools, user } from "./support.js";

const promptOf = ({ provider }: Setup) => {
  const { args, stdin } = provider.requests.at(-1)!.body;
  return (args.at(-1) ?? stdin) as string;
};

/** `fetch` does not let its caller set `Host`. */
async function statusWith(url: string, headers: Record<string, string>) {
  const [response] = await once(request(url, { headers }).end(), "response");
  response.resume();
  return response.statusCode;
}

async function readUntil(response: Response, wanted: RegExp) {
  let text = "";
  for await (const chunk of response.body!.values({ preventCancel: true })) {
    if (wanted.test((text += Buffer.from(chunk)))) break;
  }
  return text;
}

describe("with the defaults", () => {
  let setup: Setup;
  beforeAll(async () => void (setup = await open("generic", ({ scratch }) => ({ cwd: scratch.project }))));
  afterAll(() => setup.close());
  beforeEach(() => {
    setup.provider.requests.length = 0;
    setup.provider.respond = () => "Hello.\n";
  });

  test("the prompt is the last argument, and what is printed is the reply", async () => {
    const text = "--help $(id) `id` 'é\" 你好";
    const reply = await setup.chat({ messages: [{ role: "system", content: "-x" }, user(text)] });
    expect(reply).toMatchObject({
      choices: [{ message: { content: "Hello." } }],
      usage: { estimated: true },
    });
    const args = [expect.stringMatching(/^\w/)];
    expect(setup.provider.requests).toMatchObject([
      { body: { args, stdin: "", cwd: setup.scratch.project } },
    ]);
    expect(promptOf(setup)).toContain(text);
  });

  test.each(["é".repeat(150_000), "a\0b"])(
    "a prompt that is no argument goes to stdin (%#)",
    async (text) => {
      await setup.chat(text);
      expect(setup.provider.requests[0]!.body.args).toEqual([]);
      expect(promptOf(setup).includes(text)).toBe(true);
    },
  );

  test("a block is a call only with this request's nonce and an advertised tool", async () => {
    let earlier = "";
    setup.provider.respond = (seen) => ({
      text: (earlier = calling(seen, [["terminal", { command: "ls" }]]).text as string),
    });
    expect((await setup.chat({ tools })).choices[0]).toMatchObject({
      finish_reason: "tool_calls",
      message: {
        content: null,
        tool_calls: [{ function: { name: "terminal", arguments: '{"command":"ls"}' } }],
      },
    });
    for (const respond of [() => earlier, (seen) => calling(seen, [["other", {}]])]) {
      setup.provider.respond = respond;
      const { finish_reason, message } = (await setup.chat({ tools })).choices[0]!;
      expect([finish_reason, message.tool_calls]).toEqual(["stop", undefined]);
    }
  });

  test.each([
    ["Too many requests", 429],
    ["Not logged in", 401],
    ["It broke", 502],
  ])("a command that prints %j and fails is a %i, never a reply", async (message, status) => {
    setup.provider.respond = () => ({ error: [500, { message }] });
    await expect(setup.chat("Hi")).rejects.toMatchObject({
      status,
      message: expect.stringContaining(message),
    });
  });

  test("the sentinel is an empty answer", async () => {
    setup.provider.respond = () => ({ text: ["<sil", "ent/>\n"] });
    expect(await setup.chat("Hi")).toMatchObject({ silent: true, choices: [{ message: { content: "" } }] });
    expect(await setup.client.responses.create({ input: "Hi" })).toMatchObject({
      silent: true,
      output_text: "",
    });
    const { headers } = await setup.post("/v1/messages", { messages: [user("Hi")] });
    expect(headers.get("x-shim-silent")).toBe("true");
  });

  test("a streamed response ends with `[DONE]`", async () => {
    const stream = await setup.post("/v1/responses", { input: "Hi", stream: true });
    expect(await stream.text()).toMatch(/event: response\.completed\n.*\n\ndata: \[DONE]\n\n$/);
  });

  const image = { type: "input_image", image_url: `data:image/png;base64,${PIXEL}` };
  test.each([
    ["/v1/chat/completions", "", "`body`"],
    ["/v1/chat/completions", '{"messages":[{"role":"user","content":"a"}],"stream":"yes"}', "`stream`"],
    ["/v1/chat/completions", '{"messages":[{"role":"user","content":', "`messages[0].content`"],
    ["/v1/chat/completions", { messages: [user("a")], n: 2 }, "`n`"],
    ["/v1/chat/completions", { messages: Array(20_001).fill(user("a")) }, "20000"],
    ["/v1/responses", {}, "`input`"],
    ["/v1/responses", { input: "a", previous_response_id: "resp_1" }, "`previous_response_id`"],
    ["/v1/responses", { input: [{ type: "function_call", name: "f" }] }, "`input[0].call_id`"],
    ["/v1/responses", { input: [{ role: "user", content: [image] }] }, "only text"],
  ])("a bad request to %s is a 400 that says why (%#)", async (path, body, words) => {
    const response = await setup.post(path, body);
    const error = { type: "invalid_request_error", message: expect.stringContaining(words) };
    expect([response.status, await response.json()]).toMatchObject([400, { error }]);
    expect(setup.provider.requests).toEqual([]);
  });

  test("an oversize body is a 413, whether or not its length is announced", async () => {
    const body = new Blob([Buffer.alloc(33 << 20, " ")]);
    for (const init of [{ body }, { body: body.stream(), duplex: "half" as const }]) {
      const response = await setup.post("/v1/responses", "", init);
      expect([response.status, await response.text()]).toEqual([413, expect.stringContaining("32 MiB")]);
    }
  });

  test("a foreign `Host` or `Origin` is refused", async () => {
    const url = `${setup.shim.url}/v1/models`;
    const headers = [
      { host: "shop.example" },
      { origin: "https://shop.example" },
      { origin: "null" },
      { host: "localhost:1" },
    ];
    expect(await Promise.all(headers.map((each) => statusWith(url, each)))).toEqual([403, 403, 403, 200]);
  });

  test("the probe routes answer", async () => {
    const card = { id: "claude-cli", object: "model", context_length: 128_000 };
    const expected = {
      "/health": { status: "ok" },
      "/version": { version: expect.stringMatching(/^\d+\.\d+/) },
      "/v1/models": { object: "list", data: [card] },
      "/api/v1/models": { object: "list", data: [card] },
      "/v1/models/claude-cli": card,
      "/v1/models/other": { error: { code: "model_not_found" } },
      "/api/tags": { models: [{ name: "claude-cli" }] },
      "/props": { api_mode: "chat_completions", models: ["claude-cli"] },
      "/v1/props": { models: ["claude-cli"] },
      "/info": { server: "hermes-shim-http", cli_profile: "generic" },
      "/v1/info": { model_id: "claude-cli" },
      "/v1/responses": { error: { code: "unknown_route" } },
      "/nothing": { error: { code: "unknown_route" } },
    };
    const answers = await Promise.all(
      Object.keys(expected).map(async (path) => [path, await setup.get(path)]),
    );
    expect(Object.fromEntries(answers)).toMatchObject(expected);
  });

  test("`/stats`, `/clear` and `/compact` are answered by the shim, and shape what follows", async () => {
    const messages: object[] = [];
    const say = async (text: string) => {
      messages.push(user(text));
      messages.push((await setup.chat({ messages })).choices[0]!.message);
    };
    for (const text of [
      "forgotten",
      "/clear",
      `brief ${"x".repeat(300)} detail`,
      "/compact",
      "/stats",
      "now",
    ])
      await say(text);
    expect(messages.at(-3)).toMatchObject({ content: expect.stringContaining("avg_latency_ms") });
    expect(setup.provider.requests).toHaveLength(3);
    expect(promptOf(setup)).toMatch(/brief[^]*now/);
    expect(promptOf(setup)).not.toMatch(/forgotten|detail|\/stats|avg_latency/);
  });
});

test("JSON is repaired only when that is switched on", async () => {
  for (const [HERMES_SHIM_JSON_REPAIR_ENABLED, reason] of [
    ["", "stop"],
    ["1", "tool_calls"],
  ]) {
    const setup = await openForTest("generic", { env: { HERMES_SHIM_JSON_REPAIR_ENABLED } });
    setup.provider.respond = (seen) =>
      String(calling(seen, [["terminal", { a: 1 }]]).text).replace("1}", "1,}");
    expect((await setup.chat({ tools })).choices[0]?.finish_reason).toBe(reason);
  }
});

test.each(["window", "summarize"] as const)(
  "compaction by %s keeps the latest messages",
  async (compaction) => {
    const setup = await openForTest("generic", { compaction, compactionThreshold: 0.02 });
    const messages = Array.from({ length: 41 }, (_, n) => ({
      role: n % 2 ? "assistant" : "user",
      content: `start-${n}; ${"x".repeat(500)} end-${n};`,
    }));
    const response = await setup.post("/v1/chat/completions", { messages });
    expect(response.headers.get("x-context-compacted")).toBe("true");
    const [starts, ends] = [/start-/g, /end-/g].map((mark) => promptOf(setup).match(mark)!.length);
    expect(promptOf(setup)).toContain("end-40;");
    expect(ends).toBeLessThan(20);
    expect(starts! > ends!).toBe(compaction === "summarize");
  },
);

test("an idle stream is pinged, and on Responses shows progress that the official client takes", async () => {
  const setup = await openForTest("generic", { httpHeartbeatInterval: 0.02 });
  const { respond, resume } = stalled();
  setup.provider.respond = respond;
  const chat = await setup.post("/v1/chat/completions", { messages: [user("Hi")], stream: true });
  expect(await readUntil(chat, /"One"[^]*: ping\n\n/)).toContain(": ping");

  const stream = setup.client.responses.stream({ model: "default", input: "Hi" });
  stream.once("response.output_text.delta", () => stream.once("response.in_progress", resume));
  expect((await stream.finalResponse()).output).toMatchObject([{ content: [{ text: "One two" }] }]);
  expect(await readUntil(chat, /\[DONE]/)).toContain('" two"');
});

test("output resets the idle time-out, and silence ends the request and its process", async () => {
  const setup = await openForTest("generic", {
    command: "sh",
    args: ["-c", "for n in 1 2 3 4 5 6 7 8 9 0; do printf $n; sleep 0.3; done; sleep 600"],
    timeout: 2.5,
  });
  const chat = setup.client.chat.completions.stream({ model: "default", messages: [user("Hi")] });
  let text = "";
  chat.on("content", (delta) => (text += delta));
  const response = setup.client.responses.stream({ model: "default", input: "Hi" });
  const failures = await Promise.all(
    [chat.done(), response.done(), setup.chat("Hi")].map((end) => end.catch((error) => error)),
  );
  expect(text).toBe("1234567890");
  expect(failures).toMatchObject([{ code: "timeout" }, { code: "timeout" }, { status: 504 }]);
  await expect.poll(() => processesWith(setup.scratch.home)).toEqual([]);
});

test("a command that never stops printing is stopped", async () => {
  const setup = await openForTest("generic", { command: "yes", args: [] });
  await expect(setup.chat("Hi")).rejects.toMatchObject({
    status: 502,
    message: expect.stringContaining("16 MiB"),
  });
  await expect.poll(() => processesWith(setup.scratch.home)).toEqual([]);
});

test("a repeated key is a 409, a full queue a 429 before the body is read, and those who wait are served", async () => {
  const setup = await openForTest("generic", { maxConcurrent: 1, maxQueue: 1 });
  const { respond, resume } = stalled();
  setup.provider.respond = respond;
  const ask = (key: string) =>
    setup.post("/v1/responses", { input: "Hi" }, { headers: { "idempotency-key": key } });
  const stats = () => setup.get("/v1/debug/stats");
  const first = ask("a");
  await expect.poll(stats).toMatchObject({ active_sessions: 1 });
  expect((await ask("a")).status).toBe(409);
  const second = ask("b");
  await expect.poll(stats).toMatchObject({ active_sessions: 1, queued: 1 });
  const refused = await ask("c");
  expect([refused.status, refused.headers.get("retry-after")]).toEqual([429, "1"]);
  const unfinished = request(`${setup.shim.url}/v1/responses`, { method: "POST" });
  unfinished.write("{");
  expect((await once(unfinished, "response"))[0].statusCode).toBe(429);
  unfinished.destroy();
  resume();
  expect([(await first).status, (await second).status, (await ask("a")).status]).toEqual([200, 200, 200]);
});

test("with a key, only `/health` is open", async () => {
  const { shim } = await openForTest("generic", { apiKey: "sesame" });
  const offers = [
    {},
    { authorization: "Bearer sesam" },
    { authorization: "bearer sesame" },
    { "x-api-key": "sesame" },
  ];
  const statuses = await Promise.all(offers.map((offer) => statusWith(`${shim.url}/v1/models`, offer)));
  expect([...statuses, await statusWith(`${shim.url}/health`, {})]).toEqual([401, 401, 200, 200, 200]);
});

test("`startShim` refuses bad options with their remedy, and `close` frees the port", async () => {
  const { options, shim, scratch } = await openForTest("generic");
  const port = Number(new URL(shim.url).port);
  const notes = `${scratch.home}/notes.txt`;
  writeFileSync(notes, "The user's own notes.");
  const cases: [object, string, RegExp][] = [
    [{ command: "claude" }, "NOT_INSTALLED", /npm install.*--command/],
    [{ cwd: `${scratch.home}/missing` }, "INVALID_OPTIONS", /missing.*create it/],
    [{ host: "0.0.0.0" }, "INVALID_OPTIONS", /--api-key/],
    [{ port }, "CANNOT_LISTEN", /--port/],
    [{ port: "80" }, "INVALID_OPTIONS", /port: invalid type/],
    [{ prot: 1 }, "INVALID_OPTIONS", /unknown field `prot`/],
    [{ timeout: -1 }, "INVALID_OPTIONS", /--timeout/],
    [{ cachePath: notes }, "INVALID_OPTIONS", /--cache-path.*not a database/],
  ];
  for (const [wrong, code, words] of cases) {
    const env = { ...scratch.env, PATH: scratch.bin };
    await expect(startShim({ ...options, env, ...wrong })).rejects.toMatchObject({
      code,
      message: expect.stringMatching(words),
    });
  }
  await Promise.all([shim.close(), shim.close()]);
  await (await startShim({ ...options, port })).close();
});

/** What only `claude` promises. */

import { mkdirSync, readFileSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { startShim } from "../../dist/index.js";
import { cases } from "../../testkit/matrix.js";
import { program } from "../../testkit/programs.js";
import { processesWith } from "../../testkit/processes.js";
import type { Seen } from "../../testkit/provider.js";
import {
  PIXEL,
  type Setup,
  clientsOf,
  open,
  openForTest,
  stalled,
  terminal,
  tools,
  user,
} from "./support.js";

const pids = ({ scratch }: Setup) =>
  processesWith(scratch.home).flatMap(({ pid, command }) => (command.includes("stream-json") ? pid : []));

/** All that a provider's cache is keyed on, in its order, up to the last breakpoint. */
function cachedPrefix({ body }: Seen) {
  expect(body.messages.at(-1).content.at(-1).cache_control).toMatchObject({ type: "ephemeral" });
  const parts = [body.tools, body.system, body.thinking, body.output_config, ...body.messages];
  return JSON.stringify(parts, (key, value) => (key === "cache_control" ? undefined : value)).slice(0, -1);
}

describe("one shim", () => {
  let setup: Setup;
  beforeAll(async () => void (setup = await open("claude", { fallbackModel: "haiku" })));
  afterAll(() => setup.close());
  beforeEach(() => {
    setup.provider.requests.length = 0;
    setup.provider.respond = () => "Hello.";
  });
  const sent = () => setup.provider.requests.at(-1)!;

  test.each(cases(["sonnet"], ["claude-haiku-4-5"]))(
    "each request to %s extends the one before, byte for byte",
    async (model) => {
      const image = { type: "image_url", image_url: { url: `data:image/png;base64,${PIXEL}` } };
      const text = (words: string) => ({ type: "text", text: words });
      const messages: object[] = [{ role: "system", content: "Be terse." }];
      const say = async (message: object, answer: object) => {
        setup.provider.respond = () => answer;
        messages.push(message);
        const { content, tool_calls } = (await setup.chat({ model, messages, tools })).choices[0]!.message;
        messages.push({ role: "assistant", content: content ?? "", tool_calls });
        return tool_calls?.[0]?.id;
      };
      const calls = [["terminal", { command: "ls" }]];
      const id = await say(
        { role: "user", content: [text("Look "), image, text("here\n")] },
        { thinking: "One.", calls },
      );
      await say({ role: "tool", tool_call_id: id, content: " a\n" }, { thinking: "Two.", text: "Yes." });
      await say(user("Sure?"), { thinking: "Three.", text: "Yes." });
      await say(user("Sure?"), { text: "Yes." });

      const prefixes = setup.provider.requests.map(cachedPrefix);
      for (const turn of [1, 2, 3])
        expect(prefixes[turn]!.slice(0, prefixes[turn - 1]!.length)).toBe(prefixes[turn - 1]);
      expect(
        sent()
          .body.messages.map(({ role }) => role[0])
          .join(""),
      ).toBe("uauauau");
      expect(sent().raw.match(/signed:\w+/g)).toEqual(["signed:One", "signed:Two", "signed:Three"]);
      expect(sent().raw).not.toMatch(/system-reminder|working directory/);
    },
  );

  test("a process goes on with its own conversation alone, and not after it has tried to go on by itself", async () => {
    const session = async (opening: string, answer: object, fields = {}) => {
      setup.provider.respond = () => answer;
      await setup.chat({ messages: [user(opening)], tools, ...fields });
      expect(sent().body.messages).toHaveLength(1);
      return sent().headers["x-claude-code-session-id"];
    };
    const first = await session("One", { calls: [["terminal", {}]] });
    const envelope = sent().raw;
    expect(await session("Two", { text: "Yes." })).not.toBe(first);
    expect(await session("One", { text: "Yes." })).toBe(first);
    expect(await session("One", { text: "Yes." }, { tools: undefined })).not.toBe(first);
    expect(await session("One", { text: "Half", stop: "max_tokens" })).toBe(first);
    expect(sent().raw).toBe(envelope);
    expect(await session("One", { text: "Yes." })).not.toBe(first);
    expect(setup.provider.requests).toHaveLength(6);
  });

  test("signed thinking goes back only to the model that wrote it", async () => {
    setup.provider.respond = () => ({ thinking: "Mine.", text: "Yes." });
    await setup.chat({ model: "sonnet", messages: [user("Whose?")] });
    await setup.chat({
      model: "opus",
      messages: [user("Whose?"), { role: "assistant", content: "Yes." }, user("And?")],
    });
    expect(sent().raw).not.toContain("signed:Mine.");
  });

  test("tools arrive whole, under their own names", async () => {
    const odd = { ...terminal, name: "mcp__files__read-it", description: "long ".repeat(2000).trim() };
    await setup.chat({
      tools: [odd, { name: "Read" }].map((each) => ({ type: "function", function: each })),
    });
    expect(sent().body.tools).toEqual([
      { name: odd.name, description: odd.description, input_schema: odd.parameters },
      { name: "Read", description: "", input_schema: { type: "object" } },
    ]);
  });

  test("the request's limits and choices reach the provider", async () => {
    await setup.chat({ tools, tool_choice: "none", max_tokens: 55, stop: "END", reasoning_effort: "high" });
    expect(sent().body).toMatchObject({
      tool_choice: { type: "none" },
      max_tokens: 55,
      stop_sequences: ["END"],
      output_config: { effort: "high" },
    });
    setup.provider.respond = () => ({ calls: [["terminal", {}]] });
    await setup.chat({ model: "claude-haiku-4-5", tools, tool_choice: "required", max_tokens: 9_000_000 });
    expect(sent().body.tool_choice).toEqual({ type: "any" });
    expect(sent().body.thinking).toBeUndefined();
    expect(sent().body.max_tokens).toBeLessThanOrEqual(64_000);
  });

  test.each(
    cases(
      [
        ["sonnet", "claude-sonnet-5-6", 1_000_000],
        ["claude-cli/opus", "claude-opus-5-6", 1_000_000],
        ["claude-sonnet-4-6", "claude-sonnet-4-6", 200_000],
        ["claude-sonnet-4-6[1m]", "claude-sonnet-4-6", 1_000_000],
      ],
      [
        ["opus", "claude-opus-5-6", 1_000_000],
        ["haiku", "claude-haiku-5-5", 1_000_000],
        ["fable", "claude-fable-5-2", 1_000_000],
      ],
    ),
  )("%s is %s, with %i tokens", async (model, id, context_tokens_limit) => {
    expect(await setup.chat({ model })).toMatchObject({ model, usage: { context_tokens_limit } });
    expect(setup.provider.requests.map(({ body }) => body.model)).toEqual([id]);
  });

  test.each([
    ["a refusal", { text: "No.", stop: "refusal" }, 200, /content_filter/],
    ["an empty answer", {}, 200, /"content":""/],
    ["a bad request", { error: [400, { message: "Odd field" }] }, 400, /Odd field/],
    [
      "an overflow",
      { error: [400, { message: "prompt is too long: 9 tokens > 5 maximum" }] },
      400,
      /9 tokens > 5 maximum/,
    ],
    ["an unknown model", { error: [404, { message: "model: x" }] }, 404, /model_not_found/],
    ["a broken stream", { text: "Ha", breakOff: true }, 503, /broke off/],
    ["an error in the stream", { text: "Ha", breakOff: { message: "Overloaded" } }, 503, /Overloaded/],
  ])("%s costs one request", async (_, answer, status, words) => {
    setup.provider.respond = () => answer as object;
    const response = await setup.post("/v1/chat/completions", { model: "haiku", messages: [user("Hi")] });
    expect([response.status, await response.text()]).toEqual([status, expect.stringMatching(words)]);
    expect(setup.provider.requests).toHaveLength(1);
  });

  test("a rate limit brings the fallback model, then the provider's `Retry-After` and quota", async () => {
    const headers = { "retry-after": "42", "anthropic-ratelimit-unified-status": "rejected" };
    const error: [number, object, Record<string, string>] = [429, { message: "Slow down" }, headers];
    expect(await setup.get("/v1/debug/quota")).toEqual({ status: "unknown" });
    setup.provider.respond = ({ body }) => (body.model.includes("haiku") ? "Instead." : { error });
    expect(await setup.chat({ model: "opus" })).toMatchObject({
      model: "haiku",
      choices: [{ message: { content: "Instead." } }],
    });

    setup.provider.respond = () => ({ error });
    const response = await setup.post("/v1/chat/completions", { model: "opus", messages: [user("Hi")] });
    expect([response.status, response.headers.get("retry-after")]).toEqual([429, "42"]);
    expect(await setup.get("/v1/debug/quota")).toEqual({
      status: "known",
      limits: { "unified-status": "rejected" },
    });
  });

  test("`/model` holds for the rest of its conversation, and for no other", async () => {
    const { message } = (await setup.chat("/model fable")).choices[0]!;
    await setup.chat({ model: "sonnet", messages: [user("/model fable"), message, user("Hi")] });
    await setup.chat({ model: "sonnet" });
    expect(setup.provider.requests.map(({ body }) => body.model)).toEqual([
      "claude-fable-5-2",
      "claude-sonnet-5-6",
    ]);
  });
});

test("a waiting process takes the request, and goes with the client that leaves", async () => {
  const setup = await openForTest("claude", { liveChildPoolSize: 1 });
  const { respond, resume } = stalled();
  setup.provider.respond = respond;
  const first = setup.client.responses.stream({ model: "default", input: "Warm up" });
  await first.emitted("response.output_text.delta");
  await expect.poll(() => pids(setup)).toHaveLength(2);
  resume();
  await first.done();
  await expect.poll(() => pids(setup)).toHaveLength(1);
  const [spare] = pids(setup);
  setup.provider.respond = () => new Promise(() => {});
  const leave = new AbortController();
  const request = setup.post("/v1/responses", { input: "Hi" }, { signal: leave.signal });
  await expect.poll(() => setup.provider.requests).toHaveLength(2);
  expect(pids(setup)).toEqual([spare]);
  leave.abort();
  await expect(request).rejects.toThrow(/abort/);
  await expect.poll(() => pids(setup)).not.toContain(spare);
});

test("a process that waits too long is stopped", async () => {
  const setup = await openForTest("claude", { liveChildPoolIdleTtl: 0.2 });
  await setup.chat("Hi");
  await expect.poll(() => pids(setup)).toEqual([]);
});

test("a missing login is a 401, and a missing provider a 503", async () => {
  const nobody = await openForTest("claude", { env: { ANTHROPIC_API_KEY: undefined } });
  await expect(nobody.chat("Hi")).rejects.toMatchObject({
    status: 401,
    message: expect.stringContaining("log in"),
  });
  const setup = await openForTest("claude");
  setup.provider.close();
  await expect(setup.chat("Hi")).rejects.toMatchObject({
    status: 503,
    message: expect.stringContaining("127.0.0.1"),
  });
});

test("the base URL, the proxy and the login of the user's settings are used", async () => {
  const setup = await openForTest("claude", ({ scratch, provider }) => {
    const env = {
      ANTHROPIC_BASE_URL: "http://localhost:1/team",
      HTTP_PROXY: provider.url,
      CLAUDE_CODE_OAUTH_TOKEN: "made-up-token",
    };
    writeFileSync(join(scratch.home, ".claude/settings.json"), JSON.stringify({ env }));
    return { env: { ANTHROPIC_API_KEY: undefined } };
  });
  await setup.chat("Hi");
  expect(setup.provider.requests).toMatchObject([
    {
      url: "http://localhost:1/team/v1/messages?beta=true",
      headers: { authorization: "Bearer made-up-token" },
    },
  ]);
});

test("a key helper in the user's settings is a login, also inside a session of Claude Code", async () => {
  const setup = await openForTest("claude", ({ scratch }) => {
    const settings = { apiKeyHelper: "echo made-up-$WHOSE", env: { WHOSE: "helper" } };
    writeFileSync(join(scratch.home, ".claude/settings.json"), `\ufeff${JSON.stringify(settings)}\r\n`);
    const outer = { CLAUDECODE: "1", CLAUDE_CODE_ENTRYPOINT: "claude-vscode", CLAUDE_CODE_SSE_PORT: "1" };
    return {
      command: undefined,
      env: { ANTHROPIC_API_KEY: undefined, CLAUDE_BIN: program("claude"), ...outer },
    };
  });
  await setup.chat("Hi");
  expect(setup.provider.requests).toMatchObject([{ headers: { "x-api-key": "made-up-helper" } }]);
  expect(JSON.stringify(setup.provider.requests)).not.toContain("vscode");
  expect(
    processesWith(setup.scratch.home)
      .map(({ command }) => command)
      .join(),
  ).not.toContain("made-up");
});

test("the subscription in the DirectSDK variable's folder is used", async () => {
  const setup = await openForTest("claude", ({ scratch }) => {
    const claudeAiOauth = { accessToken: "made-up-second", expiresAt: 1e14, scopes: ["user:inference"] };
    mkdirSync(join(scratch.home, "second"));
    writeFileSync(join(scratch.home, "second/.credentials.json"), JSON.stringify({ claudeAiOauth }));
    return { env: { ANTHROPIC_API_KEY: undefined, CLAUDE_SUBSCRIPTION_DIRECTSDK_CONFIG_DIR: "~/second" } };
  });
  await setup.chat("Hi");
  expect(setup.provider.requests).toMatchObject([{ headers: { authorization: "Bearer made-up-second" } }]);
});

test("the DirectSDK variable names the program, which ignores the project in `cwd` and skips no permission", async () => {
  const setup = await openForTest("claude", ({ scratch }) => {
    writeFileSync(join(scratch.project, "CLAUDE.md"), "the project's rules");
    const env = { CLAUDE_SUBSCRIPTION_DIRECTSDK_COMMAND: program("claude") };
    const args = ["-p", "--dangerously-skip-permissions", "--model", "haiku"];
    return { command: undefined, cwd: scratch.project, args, env };
  });
  const { respond, resume } = stalled();
  setup.provider.respond = respond;
  const reply = setup.chat("Hi");
  await expect.poll(() => setup.provider.requests).toMatchObject([{ body: { model: "claude-haiku-5-5" } }]);
  const commands = processesWith(setup.scratch.home)
    .map(({ command }) => command)
    .join("\n");
  expect(commands).toContain("dontAsk");
  expect(commands).not.toMatch(/dangerously|made-up/);
  resume();
  await reply;
  expect(setup.provider.requests[0]!.raw).not.toContain("the project's rules");
});

test("`cachePath` keeps signed thinking across a restart, privately, until `/clear`", async () => {
  const first = await openForTest("claude", ({ scratch }) => ({
    cachePath: join(scratch.home, "new/cache.sqlite"),
  }));
  first.provider.respond = () => ({ thinking: "Kept.", text: "Yes." });
  await first.chat("Hi");
  await first.shim.close();
  expect(statSync(first.options.cachePath!).mode & 0o777).toBe(0o600);

  const shim = await startShim(first.options);
  onTestFinished(shim.close);
  const second = clientsOf(shim.url);
  const history = [user("Hi"), { role: "assistant", content: "Yes." }];
  first.provider.respond = () => "Plain.";
  await second.chat({ messages: [...history, user("And?")] });
  expect(first.provider.requests.at(-1)!.raw).toContain("signed:Kept.");
  expect(await second.get("/v1/debug/stats")).toMatchObject({ cache_size: 1, hit_count: 1, hit_rate: 1 });
  await second.chat({ messages: [...history, user("/clear")] });
  expect(await second.get("/v1/debug/stats")).toMatchObject({ cache_size: 0 });
});

test("a raw log is written on request, without the login", async () => {
  const setup = await openForTest("claude", { env: { HERMES_SHIM_CLAUDE_RAW_LOG_DIR: "~/raw" } });
  const folder = join(setup.scratch.home, "raw");
  await setup.chat("Hi");
  const logs = readdirSync(folder).map((name) => readFileSync(join(folder, name), "utf8"));
  expect(logs).toEqual([expect.stringMatching(/^{"type":"raw_log","version":1}\n[^]*Hello\./)]);
  expect(logs[0]).not.toContain("made-up");
});

/** What `codex` would do by itself, and must not do behind the shim. */

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cases } from "../../testkit/matrix.js";
import { program } from "../../testkit/programs.js";
import { openForTest, user } from "./support.js";

test("a long history goes whole or is an overflow, and is never compacted", async () => {
  const { chat, provider } = await openForTest("codex", ({ scratch }) => {
    const path = join(scratch.home, ".codex/config.toml");
    writeFileSync(path, `model_context_window = 100000\n${readFileSync(path, "utf8")}`);
    return {};
  });
  const long = "word ".repeat(300_000);
  const messages = [user(long), { role: "assistant", content: "Yes." }, user("And?")];
  expect(await chat({ model: "gpt-5.5", messages, reasoning_effort: "max" })).toMatchObject({
    choices: [{ message: { content: "Hello." } }],
    usage: { context_tokens_limit: 100_000 },
  });
  const sent = provider.requests.map(({ raw, body }) => [raw.includes(long), body.reasoning.effort]);
  expect(sent).toEqual([[true, "xhigh"]]);
  await expect(chat({ model: "unlisted", messages })).rejects.toMatchObject({
    code: "context_length_exceeded",
  });
});

test.each(cases(["made-up-variable"], ["made-up-login"]))(
  "its built-in provider is reached where a web socket is refused, with a stored key or else CODEX_API_KEY (%s)",
  async (key) => {
    const isStored = key === "made-up-login";
    const { chat, provider, scratch } = await openForTest(
      "codex",
      ({ scratch: { home }, provider: { url } }) => {
        const config = `openai_base_url = "${url}/v1"\nchatgpt_base_url = "${url}"\nanalytics.enabled = false\n`;
        writeFileSync(join(home, ".codex/config.toml"), config);
        if (isStored) writeFileSync(join(home, ".codex/auth.json"), JSON.stringify({ OPENAI_API_KEY: key }));
        return { env: { CODEX_API_KEY: "made-up-variable" } };
      },
    );
    expect((await chat("Hi")).choices[0]?.message.content).toBe("Hello.");
    expect(provider.requests).toMatchObject([{ headers: { authorization: `Bearer ${key}` } }]);
    expect(existsSync(join(scratch.home, ".codex/auth.json"))).toBe(isStored);
  },
);

test("a provider and an MCP server that are given by `-c` count as they do for `codex exec`", async () => {
  const { chat, provider } = await openForTest("codex", ({ provider: { url } }) => ({
    args: [
      `--config=model_providers.flag={name="flag",base_url="${url}/flag",env_key="SCRIPTED_KEY"}`,
      "--config=model_provider=flag",
      '--config=mcp_servers.flag={command="false"}',
    ],
  }));
  await chat("Hi");
  provider.respond = () => ({ error: [500, { message: "Down" }] });
  await expect(chat("Hi")).rejects.toMatchObject({ status: 503 });
  expect(provider.requests.map(({ url }) => url)).toEqual(["/flag/responses", "/flag/responses"]);
});

test("CODEX_BIN names the program, and a `-c` flag outranks the configured base URL", async () => {
  const { chat, provider } = await openForTest("codex", ({ provider: { url } }) => ({
    command: "codex",
    args: ["-c", `model_providers.scripted.base_url=${url}/flag`],
    env: { CODEX_BIN: program("codex") },
  }));
  await chat("Hi");
  expect(provider.requests.map(({ url }) => url)).toEqual(["/flag/responses"]);
});

/** What `codex` would do by itself, and must not do behind the shim. */

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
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

test("its built-in provider is reached over HTTP where a web socket is refused", async () => {
  const { chat, provider } = await openForTest("codex", ({ scratch, provider: { url } }) => {
    const config = `openai_base_url = "${url}/v1"\nchatgpt_base_url = "${url}"\nanalytics.enabled = false\n`;
    writeFileSync(join(scratch.home, ".codex/config.toml"), config);
    writeFileSync(join(scratch.home, ".codex/auth.json"), '{"OPENAI_API_KEY":"made-up-login"}');
    return {};
  });
  expect((await chat("Hi")).choices[0]?.message.content).toBe("Hello.");
  expect(provider.requests).toMatchObject([{ headers: { authorization: "Bearer made-up-login" } }]);
});

/** The gateway's step, called from JavaScript. */

import { expect, test } from "vitest";
import { injectContext } from "../../dist/index.js";

const environment = JSON.stringify({ cwd: "/srv/shop", agent: "build" });

test("the context moves into the prompt, and the arguments stay as they were", () => {
  const headers = Object.freeze({
    "X-Hermes-Environment": environment,
    "x-hermes-other": "1",
    accept: "*/*",
  });
  const body = Object.freeze({ model: "m", system: "Be brief.", messages: [], temperature: 0.1 });
  expect(injectContext(headers, body, "anthropic")).toEqual({
    headers: { accept: "*/*" },
    body: { ...body, system: expect.stringMatching(/^Be brief\.\n\n.*Working folder: "\/srv\/shop"/s) },
    warnings: [],
  });
});

test("a malformed header gives a warning, and the other blocks are kept", () => {
  const headers = new Headers({ "x-hermes-environment": environment, "x-hermes-git-status": "{" });
  const { body, warnings } = injectContext(headers, { instructions: "" }, "responses");
  expect(body.instructions.match(/^<\w+>$/gm)).toEqual(["<environment>"]);
  expect(warnings).toEqual([expect.stringMatching(/^x-hermes-git-status .* left out$/)]);
});

test("a conversation that holds half an emoji goes through", () => {
  const messages = [{ role: "user", content: "Cut \ud83d" }];
  const { body } = injectContext({ "x-hermes-environment": environment }, { messages }, "chat-completions");
  expect(body.messages).toMatchObject([{ role: "system" }, { content: "Cut \ufffd" }]);
});

test("an unknown dialect is refused with the known ones", () => {
  expect(() => injectContext({}, {}, "gemini" as never)).toThrow(/dialect.*chat-completions/);
});

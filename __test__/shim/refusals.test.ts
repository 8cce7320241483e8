/** The scripted model is strict. Were it not, a test that nothing was refused would show nothing. */

import { expect, test } from "vitest";
import { Binding, anthropic, chat, responses } from "../../testkit/refusals.js";
import { PIXEL, user } from "./support.js";

const model = "claude-sonnet-5-6";
const said = (...content: object[]) => ({ role: "assistant", content });
const call = (id: string) => ({ type: "tool_use", id, name: "f", input: {} });
const result = (tool_use_id: string) => ({ role: "user", content: [{ type: "tool_result", tool_use_id }] });
const asking = (...content: object[]) => ({ messages: [{ role: "user", content }] });
const offering = (name: string, input_schema = {}) => ({ tools: [{ name, input_schema }] });
const thought = {
  type: "thinking",
  thinking: "Hm.",
  signature: Binding.after({ messages: [user("Hi")] }).sign("Hm."),
};
const withThought = (block = thought) => [user("Hi"), said(block, call("a")), result("a")];
const marked = { type: "text", text: "Hi", cache_control: {} };

test("Anthropic takes thinking behind the words that it was written behind", () => {
  expect([...anthropic({ model, messages: withThought() })]).toEqual([]);
});

test.each([
  ["bound to a different conversation", { system: "Changed.", messages: withThought() }],
  ["Invalid `signature`", { messages: withThought({ ...thought, thinking: "Edited." }) }],
  ["not supported for this model", { tool_choice: { type: "any" } }],
  ["must be greater than", { max_tokens: 5, thinking: { budget_tokens: 5 } }],
  ["must end with a user message", { messages: [user("Hi"), said({ type: "text", text: "So" })] }],
  ["each stop sequence", { stop_sequences: ["\n"] }],
  ["without `tool_result`", { messages: [user("Hi"), said(call("a"), call("b")), result("a")] }],
  ["unexpected `tool_use_id`", { messages: [result("a")] }],
  ["tool_use.id", { messages: [said(call("")), result("")] }],
  ["must be unique", { messages: [said(call("a")), result("a"), said(call("a")), result("a")] }],
  ["non-whitespace text", { messages: [user(" ")] }],
  ["non-empty content", asking()],
  ["custom.name", offering("a.b")],
  ["at the top level", offering("f", { oneOf: [] })],
  ["Property keys", offering("f", { properties: { "a[b]": {} } })],
  ["A maximum of 4", asking(marked, marked, marked, marked, marked)],
  ["media type", asking({ type: "image", source: { type: "base64", media_type: "image/gif", data: PIXEL } })],
])("Anthropic refuses with %j", (words, fields) => {
  expect([...anthropic({ model, messages: [user("Hi")], ...fields })].join()).toContain(words);
});

test.each([
  ["empty string", { input: [{ type: "function_call", name: "f", call_id: "" }] }],
  ["string too long", { input: [{ type: "function_call", name: "f", call_id: "x".repeat(65) }] }],
  ["does not match pattern", { input: [{ type: "function_call", name: "a.b", call_id: "a" }] }],
  ["No tool output", { input: [{ type: "function_call", name: "f", call_id: "a" }] }],
  ["No tool call", { input: [{ type: "function_call_output", call_id: "a" }] }],
  ["could not be verified", { input: [{ type: "reasoning", encrypted_content: "made-up" }] }],
  ["additionalProperties", { text: { format: { strict: true, schema: { type: "object" } } } }],
  ["must be a response", { messages: [{ role: "tool", tool_call_id: "a" }] }],
  ["must be followed", { messages: [{ role: "assistant", tool_calls: [{ id: "a" }] }] }],
])("OpenAI refuses with %j", (words, body) => {
  expect([...responses(body), ...chat(body)].join()).toContain(words);
});

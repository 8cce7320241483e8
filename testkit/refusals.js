/** What the live APIs document that they refuse, in their words. Each check yields its complaints. */

import { createHash } from "node:crypto";

const NAME = /^[a-zA-Z0-9_-]+$/;
const PROPERTY_KEY = /^[a-zA-Z0-9_.-]{1,64}$/;
const IMAGE_STARTS = {
  "image/png": "iVBOR",
  "image/jpeg": "/9j/",
  "image/gif": "R0lGO",
  "image/webp": "UklGR",
};

/** @type {(value: any) => any[]} */
const list = (value) => (Array.isArray(value) ? value : []);
/** @type {(content: any) => any[]} */
const blocksOf = (content) =>
  typeof content === "string" ? [{ type: "text", text: content }] : list(content);
/** @type {(block: any) => boolean} */
const isThinking = ({ type }) => type === "thinking" || type === "redacted_thinking";
/** Models from the fifth generation on bind thinking to its conversation, and take no forced tool. */
const isRecent = (model = "") => Number(/^claude-[a-z]+-(\d+)/.exec(model)?.[1]) >= 5;
/** @type {(text: string) => string} */
const digest = (text) => createHash("sha256").update(text).digest("hex").slice(0, 16);

/** JSON without what may change: cache marks, the order of keys, and the outer spaces of a text. */
function canonical(/** @type {unknown} */ value) {
  return JSON.stringify(value, (key, part) => {
    if (key === "cache_control") return undefined;
    if (key === "text" && typeof part === "string") return part.trim();
    if (!part || typeof part !== "object" || Array.isArray(part)) return part;
    return Object.fromEntries(Object.entries(part).toSorted(([a], [b]) => (a < b ? -1 : 1)));
  });
}

/** Follows a conversation of Anthropic's block by block, to sign thinking or to verify it. */
export class Binding {
  #content;
  #lastThinking = "";

  /** @param {any} body */
  constructor({ system, tools }) {
    this.#content = digest(canonical([blocksOf(system), list(tools).map(canonical).toSorted()]));
  }

  /** Stands at the end of the request's messages. @param {any} body */
  static after(body) {
    const binding = new Binding(body);
    for (const { role, content } of list(body.messages)) {
      for (const block of blocksOf(content)) binding.add(role, block);
    }
    return binding;
  }

  /** @type {(role: string, block: any) => void} */
  add(role, block) {
    if (isThinking(block)) this.#lastThinking = digest(block.signature ?? block.data ?? "");
    else this.#content = digest(this.#content + role + canonical(block));
  }

  /** @param {string} thinking */
  sign(thinking) {
    return `signed:${thinking}#${this.#content}#${this.#lastThinking}`;
  }

  /** Earlier thinking may be left out from the front, but not from between. @param {string} signature */
  holds(signature) {
    const [content, lastThinking] = signature.split("#").slice(-2);
    return content === this.#content && [lastThinking, ""].includes(this.#lastThinking);
  }
}

/** OpenAI's `encrypted_content`, which is bound to nothing. @param {string} thinking */
export const encrypt = (thinking) => `signed:${thinking}#${digest(thinking)}`;

/** @param {any} body */
export function* anthropic(body) {
  if (!Array.isArray(body.messages)) return;
  yield* anthropicSettings(body);
  yield* anthropicTools(list(body.tools));
  yield* anthropicCalls(body.messages);
  yield* anthropicThinking(body);
  const messages = list(body.messages);
  for (const [index, { role, content }] of messages.entries()) {
    const blocks = blocksOf(content);
    if (role !== "system" && blocks.length === 0) {
      yield `messages.${index}: all messages must have non-empty content except for the optional final assistant message`;
    }
    if (role === "assistant" && blocks.length > 0 && isThinking(blocks.at(-1))) {
      yield `messages.${index}: The final block in an assistant message cannot be \`thinking\`.`;
    }
  }
  if (messages.length === 0) yield "messages: at least one message is required";
  if (messages.at(-1)?.role === "assistant") {
    yield "This model does not support assistant message prefill. The conversation must end with a user message.";
  }
  const outer = messages.flatMap(({ content }) => blocksOf(content));
  const blocks = [...outer, ...outer.flatMap(({ content }) => list(content))];
  if (blocks.some(({ type, text }) => type === "text" && !text?.trim())) {
    yield "messages: text content blocks must contain non-whitespace text";
  }
  const marks = [...blocks, ...list(body.system), ...list(body.tools)].filter(
    (it) => it.cache_control,
  ).length;
  if (marks > 4) yield `A maximum of 4 blocks with cache_control may be provided. Found ${marks}.`;
  yield* anthropicImages(blocks.filter(({ type }) => type === "image").map(({ source }) => source));
}

/** @param {any} body */
function* anthropicSettings({ model, tool_choice, thinking, max_tokens, stop_sequences, output_config }) {
  if (["any", "tool"].includes(tool_choice?.type)) {
    if (isRecent(model)) yield 'tool_choice: type "tool" and "any" are not supported for this model.';
    if (thinking?.budget_tokens) yield "Thinking may not be enabled when tool_choice forces tool use.";
  }
  if (thinking?.budget_tokens >= max_tokens)
    yield "`max_tokens` must be greater than `thinking.budget_tokens`.";
  if (list(stop_sequences).some((sequence) => !sequence.trim())) {
    yield "stop_sequences: each stop sequence must contain non-whitespace";
  }
  if (isLoose(output_config?.format?.schema)) {
    yield "output_config.format.schema: For 'object' type, 'additionalProperties' must be explicitly set to false";
  }
}

/** @param {any[]} tools */
function* anthropicTools(tools) {
  if (new Set(tools.map(({ name }) => name)).size < tools.length) yield "tools: Tool names must be unique.";
  for (const [index, { name, input_schema: schema = {} }] of tools.entries()) {
    const path = `tools.${index}.custom`;
    if (!NAME.test(name) || name.length > 128) {
      yield `${path}.name: String should match pattern '^[a-zA-Z0-9_-]{1,128}$'`;
    }
    if (schema.oneOf || schema.allOf || schema.anyOf) {
      yield `${path}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level`;
    }
    if (Object.keys(schema.properties ?? {}).some((key) => !PROPERTY_KEY.test(key))) {
      yield `${path}.input_schema.properties: Property keys should match pattern '${PROPERTY_KEY.source}'`;
    }
  }
}

/** @param {any[]} messages */
function* anthropicCalls(messages) {
  const seen = new Set();
  /** The calls of the latest answer that have no result yet. */
  const open = new Set();
  const unanswered = () =>
    `\`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${[...open].join(", ")}.`;
  let lastRole;
  for (const [index, { role, content }] of messages.entries()) {
    for (const { type, id, name, tool_use_id } of blocksOf(content)) {
      const isSameAnswer = role === "assistant" && lastRole === role;
      if (type === "tool_result") {
        if (!open.delete(tool_use_id)) {
          yield `messages.${index}: unexpected \`tool_use_id\` found in \`tool_result\` blocks: ${tool_use_id}.`;
        }
      } else if (open.size > 0 && !isSameAnswer) yield `messages.${index}: ${unanswered()}`;
      if (type === "tool_use") {
        if (!NAME.test(id))
          yield `messages.${index}.tool_use.id: String should match pattern '${NAME.source}'`;
        if (!name) yield `messages.${index}.tool_use.name: String should have at least 1 character`;
        if (seen.has(id)) yield `messages.${index}: \`tool_use\` ids must be unique`;
        seen.add(id);
        open.add(id);
      }
      lastRole = role;
    }
  }
  if (open.size > 0) yield `messages: ${unanswered()}`;
}

/** @param {any} body */
function* anthropicThinking(body) {
  if (!list(body.messages).some(({ content }) => list(content).some(isThinking))) return;
  const binding = new Binding(body);
  for (const [index, { role, content }] of list(body.messages).entries()) {
    for (const [position, block] of blocksOf(content).entries()) {
      const invalid = `messages.${index}.content.${position}: Invalid \`signature\` in \`thinking\` block`;
      if (block.type === "thinking") {
        if (!block.signature?.startsWith(`signed:${block.thinking}#`)) yield invalid;
        else if (isRecent(body.model) && !binding.holds(block.signature)) {
          yield `${invalid}. The block is bound to a different conversation.`;
        }
      }
      binding.add(role, block);
    }
  }
}

/** @param {any[]} sources */
function* anthropicImages(sources) {
  const longestSide = sources.length > 20 ? 2000 : 8000;
  for (const { media_type, data } of sources.filter(({ type }) => type === "base64")) {
    if (data.length > 10 << 20) yield `image exceeds 10 MB maximum: ${data.length} bytes > ${10 << 20} bytes`;
    const found = Object.entries(IMAGE_STARTS).find(([, start]) => data.startsWith(start))?.[0];
    if (found !== media_type) yield `Image does not match the provided media type ${media_type}`;
    const header = Buffer.from(data.slice(0, 32), "base64");
    if (found === "image/png" && Math.max(header.readUInt32BE(16), header.readUInt32BE(20)) > longestSide) {
      yield `At least one of the image dimensions exceed max allowed size: ${longestSide} pixels`;
    }
  }
}

/** @param {any} body */
export function* responses(body) {
  const input = list(body.input);
  /** @type {(type: string) => any[]} */
  const idsOf = (type) => input.filter((item) => item.type === type).map((item) => item.call_id);
  const [calls, outputs] = [idsOf("function_call"), idsOf("function_call_output")];
  for (const [index, { type, call_id, name, encrypted_content }] of input.entries()) {
    if (call_id === "") yield `Invalid 'input[${index}].call_id': empty string.`;
    if (call_id?.length > 64)
      yield `Invalid 'input[${index}].call_id': string too long. Expected a string with maximum length 64.`;
    if (type === "function_call") {
      if (!NAME.test(name)) yield mismatch(`input[${index}].name`);
      if (!outputs.includes(call_id)) yield `No tool output found for function call ${call_id}.`;
    }
    if (type === "function_call_output" && !calls.includes(call_id)) {
      yield `No tool call found for function call output with call_id ${call_id}.`;
    }
    if (encrypted_content && encrypted_content !== encrypt(encrypted_content.slice("signed:".length, -17))) {
      yield "The encrypted content could not be verified.";
    }
  }
  for (const [index, { type, name }] of list(body.tools).entries()) {
    if (type === "function" && !NAME.test(name)) yield mismatch(`tools[${index}].name`);
  }
  const format = body.text?.format;
  if (format?.strict && isLoose(format.schema)) {
    yield `Invalid schema for response_format '${format.name}': 'additionalProperties' is required to be supplied and to be false.`;
  }
}

/** @param {any} body */
export function* chat(body) {
  let open = new Set();
  for (const { role, tool_calls, tool_call_id } of [...list(body.messages), {}]) {
    if (role === "tool") {
      if (!open.delete(tool_call_id)) {
        yield "Invalid parameter: messages with role 'tool' must be a response to a preceeding message with 'tool_calls'.";
      }
      continue;
    }
    if (open.size > 0) {
      yield "An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'.";
    }
    open = new Set(list(tool_calls).map(({ id }) => id));
  }
}

/** @param {string} path */
const mismatch = (path) =>
  `Invalid '${path}': string does not match pattern. Expected a string that matches the pattern '${NAME.source}'.`;

/** Whether some object in a schema allows further properties. @type {(schema: any) => boolean} */
function isLoose(schema) {
  if (!schema || typeof schema !== "object") return false;
  return (
    (schema.type === "object" && schema.additionalProperties !== false) || Object.values(schema).some(isLoose)
  );
}

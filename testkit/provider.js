/** A scripted model that speaks the dialect of each coding CLI, and refuses what the live API refuses. */

import { once } from "node:events";
import { createServer } from "node:http";
import { text as readText } from "node:stream/consumers";
import * as refusals from "./refusals.js";

/**
 * @typedef {object} Seen
 * @property {string} url
 * @property {import("node:http").IncomingHttpHeaders} headers
 * @property {string} raw
 * @property {any} body
 * @property {Promise<unknown>} closed
 *
 * @typedef {object} Answer
 * @property {string | Iterable<string> | AsyncIterable<string>} [text] Whole, or as the pieces to stream.
 * @property {string} [commentary] A message of OpenAI's before the text, which is then marked as the final answer.
 * @property {string} [thinking]
 * @property {string} [afterthought] More thinking, between the text and the calls.
 * @property {[name: string, args: object][]} [calls]
 * @property {string} [stop] The stop reason, where it is not the usual one. `max_tokens` is put in each dialect's words.
 * @property {true | object} [breakOff] Ends Anthropic's stream early, with this error if there is one.
 * @property {[status: number, error: object, headers?: Record<string, string>]} [error]
 *
 * @typedef {(request: Seen) => Answer | string | Promise<Answer | string>} Responder
 * @typedef {Answer & { body: any, pieces: Iterable<string> | AsyncIterable<string> }} Script
 */

/** Every answer claims 100 tokens of input, 40 of them from the cache, and 10 of output. */
const [INPUT, CACHED, OUTPUT] = [100, 40, 10];

let count = 0;

/** @param {Responder} [respond] */
export async function startProvider(respond = () => "Hello.") {
  const server = createServer(async (incoming, response) => {
    const { url = "", headers } = incoming;
    const dialect = Object.entries(DIALECTS).find(([path]) => url.split("?")[0]?.endsWith(path))?.[1];
    const raw = await readText(incoming).catch(() => "");
    if (url.endsWith("/accounts/check")) return void response.end(workspaceOf(headers));
    if (!dialect || !raw) return void response.writeHead(404).end();
    const seen = { url, headers, raw, body: JSON.parse(raw), closed: once(response, "close") };
    provider.requests.push(seen);
    const [message] = dialect.complaints(seen.body);
    if (message) provider.refusals.push(message);
    /** @type {Answer | string} */
    const step = message
      ? { error: [400, { type: "invalid_request_error", message }] }
      : await provider.respond(seen);
    const answer = typeof step === "string" ? { text: step } : step;
    if (answer.error) {
      const [status, error, extra] = answer.error;
      response.writeHead(status, { "content-type": "application/json", ...extra });
      return void response.end(JSON.stringify({ type: "error", error }));
    }
    const { text = [] } = answer;
    const pieces = typeof text === "string" ? [text] : text;
    response.writeHead(200, { "content-type": "text/event-stream" });
    for await (const event of dialect.events({ ...answer, body: seen.body, pieces })) {
      if (typeof event === "string") response.write(`data: ${event}\n\n`);
      else response.write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  const provider = {
    url: `http://127.0.0.1:${port}`,
    respond,
    /** @type {Seen[]} */
    requests: [],
    /** Why each malformed request was refused. Those never reach `respond`. @type {string[]} */
    refusals: [],
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
  return provider;
}

/**
 * With a subscription, `codex` first asks which server its workspace is on.
 * @param {import("node:http").IncomingHttpHeaders} headers
 */
function workspaceOf({ host, "chatgpt-account-id": id }) {
  const account = {
    id,
    workspace_backend_origin: `https://${host}`,
    account_routing_override: "NO_CONSTRAINT",
  };
  return JSON.stringify({ accounts: [account] });
}

/** @param {Script} script */
async function* anthropic({ body, pieces, thinking, afterthought, calls = [], stop, breakOff }) {
  const { model } = body;
  const usage = { input_tokens: 50, cache_read_input_tokens: CACHED, cache_creation_input_tokens: 10 };
  const message = { id: `msg_${++count}`, type: "message", role: "assistant", model, content: [], usage };
  yield { type: "message_start", message };
  let index = -1;
  /** @param {object} content_block */
  const start = (content_block) => ({ type: "content_block_start", index: ++index, content_block });
  /** @param {object} delta */
  const add = (delta) => ({ type: "content_block_delta", index, delta });
  const end = () => ({ type: "content_block_stop", index });
  const binding = thinking || afterthought ? refusals.Binding.after(body) : undefined;
  /** @param {string} words */
  function* think(words) {
    const signature = binding?.sign(words);
    binding?.add("assistant", { type: "thinking", signature });
    yield start({ type: "thinking", thinking: "", signature: "" });
    yield add({ type: "thinking_delta", thinking: words });
    yield add({ type: "signature_delta", signature });
    yield end();
  }
  if (thinking) yield* think(thinking);
  let whole;
  for await (const text of pieces) {
    if (whole === undefined) yield start({ type: "text", text: "" });
    whole = (whole ?? "") + text;
    yield add({ type: "text_delta", text });
  }
  if (breakOff) return void (breakOff === true || (yield { type: "error", error: breakOff }));
  if (whole !== undefined) yield end();
  if (whole?.trim()) binding?.add("assistant", { type: "text", text: whole });
  if (afterthought) yield* think(afterthought);
  for (const [name, args] of calls) {
    yield start({ type: "tool_use", id: `toolu_${++count}`, name, input: {} });
    const json = JSON.stringify(args);
    yield add({ type: "input_json_delta", partial_json: json.slice(0, 5) });
    yield add({ type: "input_json_delta", partial_json: json.slice(5) });
    yield end();
  }
  const stop_reason = stop ?? (calls.length > 0 ? "tool_use" : "end_turn");
  yield { type: "message_delta", delta: { stop_reason }, usage: { output_tokens: OUTPUT } };
  yield { type: "message_stop" };
}

/** @param {Script} script */
async function* responses({ pieces, commentary, thinking, afterthought, calls = [], stop }) {
  const id = `resp_${++count}`;
  yield { type: "response.created", response: { id } };
  if (thinking) yield* reasoning(thinking);
  if (commentary) yield* outputMessage([commentary], "commentary");
  yield* outputMessage(pieces, commentary && "final_answer");
  if (afterthought) yield* reasoning(afterthought);
  for (const [name, args] of calls) {
    const call = { type: "function_call", call_id: `call_${++count}`, name, arguments: JSON.stringify(args) };
    yield { type: "response.output_item.done", item: call };
  }
  const usage = {
    input_tokens: INPUT,
    input_tokens_details: { cached_tokens: CACHED },
    output_tokens: OUTPUT,
    total_tokens: INPUT + OUTPUT,
  };
  const incomplete_details = { reason: stop === "max_tokens" ? "max_output_tokens" : stop };
  if (stop) yield { type: "response.incomplete", response: { id, usage, incomplete_details } };
  else yield { type: "response.completed", response: { id, usage } };
}

/**
 * @param {Script["pieces"]} pieces
 * @param {string} [phase]
 */
async function* outputMessage(pieces, phase) {
  const item = { type: "message", id: `msg_${++count}`, role: "assistant", phase, content: [] };
  let text = "";
  for await (const delta of pieces) {
    if (!text) yield { type: "response.output_item.added", item };
    text += delta;
    yield { type: "response.output_text.delta", delta };
  }
  const content = [{ type: "output_text", text }];
  if (text) yield { type: "response.output_item.done", item: { ...item, content } };
}

/** @param {string} thinking */
function* reasoning(thinking) {
  const item = { type: "reasoning", id: `rs_${++count}`, summary: [] };
  yield { type: "response.output_item.added", item };
  yield { type: "response.reasoning_summary_text.delta", summary_index: 0, delta: thinking };
  const summary = [{ type: "summary_text", text: thinking }];
  const encrypted_content = refusals.encrypt(thinking);
  yield { type: "response.output_item.done", item: { ...item, summary, encrypted_content } };
}

/** @param {Script} script */
async function* chat({ body: { model }, pieces, thinking, calls = [], stop }) {
  /** @type {(delta: object, finish_reason?: string, usage?: object) => string} */
  const chunk = (delta, finish_reason, usage) =>
    JSON.stringify({ id: "chatcmpl-1", model, choices: [{ index: 0, delta, finish_reason }], usage });
  yield chunk({ role: "assistant", reasoning_content: thinking });
  for await (const content of pieces) yield chunk({ content });
  for (const [index, [name, args]] of calls.entries()) {
    const call = { index, id: `call_${++count}`, function: { name, arguments: JSON.stringify(args) } };
    yield chunk({ tool_calls: [call] });
  }
  const prompt_tokens_details = { cached_tokens: CACHED };
  const usage = { prompt_tokens: INPUT, prompt_tokens_details, completion_tokens: OUTPUT };
  const usual = calls.length > 0 ? "tool_calls" : "stop";
  yield chunk({}, stop === "max_tokens" ? "length" : (stop ?? usual), usage);
  yield "[DONE]";
}

const DIALECTS = {
  "/messages": { events: anthropic, complaints: refusals.anthropic },
  "/responses": { events: responses, complaints: refusals.responses },
  "/chat/completions": { events: chat, complaints: refusals.chat },
};

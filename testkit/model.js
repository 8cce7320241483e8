/** A scripted model behind OpenAI's chat completions, on loopback. */

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import * as refusals from "./refusals.js";

/**
 * @typedef {{ role: string, content: string | { type: string, text?: string }[] | null }} Message
 * @typedef {object} Request
 * @property {string} model
 * @property {Message[]} messages
 * @property {{ function: { name: string, parameters: object } }[]} [tools]
 * @property {boolean} [stream]
 * @property {{ path: string, key?: string }} [origin] Where it was sent, and with which key. No part of its body.
 *
 * @typedef {object} Answer
 * @property {string | Iterable<string> | AsyncIterable<string>} [text] Whole, or as the pieces to stream.
 * @property {string} [thinking]
 * @property {[name: string, args: object][]} [calls]
 * @property {string} [finish] The finish reason, where it is not the usual one.
 * @property {number} [promptTokens] What it claims to have read, to make Hermes compress.
 * @property {[status: number, message: string]} [error]
 *
 * @typedef {Answer | string} Step
 * @typedef {(request: Request) => Step | Promise<Step>} Responder
 */

/** What every answer claims to have used. */
const USAGE = {
  prompt_tokens: 100,
  prompt_tokens_details: { cached_tokens: 40 },
  completion_tokens: 10,
  total_tokens: 110,
};

/** The prices that are listed below `/priced`, in dollars a token. An answer costs $0.0084 by them. */
const PRICING = { prompt: "0.0001", completion: "0.0002", input_cache_read: "0.00001" };

/** @param {Message | undefined} message */
export function textOf(message) {
  const content = message?.content ?? "";
  return typeof content === "string" ? content : content.map((part) => part.text ?? "").join("");
}

/**
 * Whether Hermes asks for its summary at the turn limit. Newer releases keep the tools in that request.
 * @param {Request} request
 */
export function isAtLimit({ messages }) {
  return textOf(messages.at(-1)).startsWith("You've reached the maximum");
}

/**
 * Starts a model whose turns `respond` answers. Requests without tools are Hermes's side jobs, such
 * as titles and summaries, and go to `respondAside`. What OpenAI's API would refuse gets a 400.
 * @param {Responder} respond
 * @param {Responder} [respondAside]
 */
export async function startModel(respond, respondAside = () => "A summary.") {
  let [calls, answered] = [0, 0];
  const server = createServer(async (incoming, response) => {
    if (incoming.url === "/priced/v1/models") {
      return void response.end(JSON.stringify({ data: [{ id: "scripted-model", pricing: PRICING }] }));
    }
    if (!incoming.url?.endsWith("/chat/completions")) return void response.writeHead(404).end();
    const request = /** @type {Request | undefined} */ (await json(incoming).catch(() => undefined));
    if (!request) return void response.writeHead(400).end();
    request.origin = { path: incoming.url, key: incoming.headers.authorization };
    const [refusal] = refusals.chat(request);
    /** @type {Step} */
    const step = refusal
      ? { error: [400, refusal] }
      : await (request.tools?.length && !isAtLimit(request) ? respond : respondAside)(request);
    if (typeof step === "string" || !step.error) answered += 1;
    await answer(
      response,
      request,
      typeof step === "string" ? { text: step } : step,
      () => `call_${++calls}`,
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  return {
    url: `http://127.0.0.1:${port}/v1`,
    /** How many requests have got an answer, with its usage. */
    answered: () => answered,
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}

/**
 * @param {import("node:http").ServerResponse} response
 * @param {Request} request
 * @param {Answer} answer
 * @param {() => string} callId
 */
async function answer(
  response,
  { model, stream },
  { text = "", thinking, calls = [], finish, promptTokens = USAGE.prompt_tokens, error },
  callId,
) {
  if (error) {
    response.writeHead(error[0], { "content-type": "application/json" });
    return void response.end(JSON.stringify({ error: { type: "api_error", message: error[1] } }));
  }
  const head = { id: "chatcmpl-1", created: 1, model };
  const usage = { ...USAGE, prompt_tokens: promptTokens };
  const pieces = typeof text === "string" ? [text] : text;
  const finish_reason = finish ?? (calls.length > 0 ? "tool_calls" : "stop");
  const toolCalls = calls.map(([name, args], index) => ({
    index,
    id: callId(),
    type: "function",
    function: { name, arguments: JSON.stringify(args) },
  }));
  const tool_calls = toolCalls.length > 0 ? toolCalls : undefined;

  if (!stream) {
    let content = "";
    for await (const piece of pieces) content += piece;
    const message = { role: "assistant", content, reasoning_content: thinking, tool_calls };
    const choices = [{ index: 0, message, finish_reason }];
    response.writeHead(200, { "content-type": "application/json" });
    return void response.end(JSON.stringify({ ...head, object: "chat.completion", choices, usage }));
  }

  /** @param {object} body */
  const send = (body) =>
    response.write(`data: ${JSON.stringify({ ...head, object: "chat.completion.chunk", ...body })}\n\n`);
  /** @param {object} delta */
  const sendDelta = (delta) => send({ choices: [{ index: 0, delta }] });
  response.writeHead(200, { "content-type": "text/event-stream" });
  sendDelta({ role: "assistant", reasoning_content: thinking });
  for await (const content of pieces) if (content) sendDelta({ content });
  if (tool_calls) sendDelta({ tool_calls });
  send({ choices: [{ index: 0, delta: {}, finish_reason }] });
  send({ choices: [], usage });
  response.end("data: [DONE]\n\n");
}

/** A scripted model for the coding CLIs as workers, and the settings that point them at it. */

import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";

/**
 * @typedef {{ model: string, tools?: { name?: string }[] } & Record<string, unknown>} Request
 * @typedef {string | { call: string, input: object }} Answer
 * @typedef {Answer | { status: number }} Step
 * @typedef {[type: string, fields: object][]} Events
 */

/**
 * Starts a model behind Anthropic's messages and OpenAI's responses. Requests without tools are
 * side jobs, such as titles, and never reach `respond`.
 * @param {(request: Request, headers: import("node:http").IncomingHttpHeaders) => Step | Promise<Step>} respond
 */
export async function startWorkerModel(respond) {
  let count = 0;
  const server = createServer(async (incoming, response) => {
    const path = incoming.url?.split("?")[0];
    const events = path === "/v1/messages" ? messageEvents : path === "/v1/responses" && responseEvents;
    const request = /** @type {Request | undefined} */ (await json(incoming).catch(() => undefined));
    if (!events || !request) return void response.writeHead(404).end();
    const step = request.tools?.length ? await respond(request, incoming.headers) : "Aside.";
    if (typeof step === "object" && "status" in step) {
      response.writeHead(step.status, { "content-type": "application/json" });
      const error = { type: "api_error", message: "The script refuses." };
      return void response.end(JSON.stringify({ type: "error", error }));
    }
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const [type, fields] of events(step, ++count, request.model)) {
      response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  return {
    origin: `http://127.0.0.1:${port}`,
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}

/** @type {(answer: Answer, id: number, model: string) => Events} */
function messageEvents(answer, id, model) {
  const isText = typeof answer === "string";
  const usage = { input_tokens: 60, cache_read_input_tokens: 40, output_tokens: 0 };
  const message = { id: `msg_${id}`, type: "message", role: "assistant", model, content: [], usage };
  const block = isText
    ? { type: "text", text: "" }
    : { type: "tool_use", id: `toolu_${id}`, name: answer.call, input: {} };
  const delta = isText
    ? { type: "text_delta", text: answer }
    : { type: "input_json_delta", partial_json: JSON.stringify(answer.input) };
  const end = { stop_reason: isText ? "end_turn" : "tool_use" };
  return [
    ["message_start", { message }],
    ["content_block_start", { index: 0, content_block: block }],
    ["content_block_delta", { index: 0, delta }],
    ["content_block_stop", { index: 0 }],
    ["message_delta", { delta: end, usage: { output_tokens: 10 } }],
    ["message_stop", {}],
  ];
}

/** @type {(answer: Answer, id: number) => Events} */
function responseEvents(answer, id) {
  const call_id = `call_${id}`;
  const item =
    typeof answer === "string"
      ? {
          type: "message",
          id: `msg_${id}`,
          role: "assistant",
          content: [{ type: "output_text", text: answer }],
        }
      : { type: "function_call", call_id, name: answer.call, arguments: JSON.stringify(answer.input) };
  const usage = {
    input_tokens: 100,
    input_tokens_details: { cached_tokens: 40 },
    output_tokens: 10,
    total_tokens: 110,
  };
  return [
    ["response.created", { response: { id: `resp_${id}` } }],
    ["response.output_item.done", { item }],
    ["response.completed", { response: { id: `resp_${id}`, usage } }],
  ];
}

/**
 * Points all three CLIs at `origin`, and returns the variables that they need besides.
 * @param {string} home
 * @param {string} origin
 */
export function configureWorkers(home, origin) {
  /** @type {(folder: string, name: string, text: string) => void} */
  const write = (folder, name, text) => {
    mkdirSync(join(home, folder), { recursive: true });
    writeFileSync(join(home, folder, name), text);
  };
  write(
    ".codex",
    "config.toml",
    `model = "first"
    model_provider = "scripted"
    analytics.enabled = false
    features = { apps = false, plugins = false }
    [model_providers.scripted]
    name = "scripted"
    base_url = "${origin}/v1"
    wire_api = "responses"
    env_key = "SCRIPTED_KEY"
    request_max_retries = 0
    stream_max_retries = 0
    `,
  );
  const options = { baseURL: `${origin}/v1`, apiKey: "made-up" };
  const scripted = { npm: "@ai-sdk/anthropic", options, models: { first: {}, second: {} } };
  write(
    ".config/opencode",
    "opencode.json",
    JSON.stringify({ provider: { scripted }, model: "scripted/first" }),
  );
  return {
    ANTHROPIC_BASE_URL: origin,
    ANTHROPIC_API_KEY: "made-up",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    CLAUDE_CODE_MAX_RETRIES: "0",
    SCRIPTED_KEY: "made-up",
    OPENCODE_DISABLE_MODELS_FETCH: "1",
    OPENCODE_DISABLE_AUTOUPDATE: "1",
    // OpenCode fetches a package into each of its configuration folders.
    npm_config_offline: "true",
  };
}

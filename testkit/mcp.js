/** Starts `fusion-hermes mcp`, and is its client. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { root } from "../scripts/lib/project.js";

export const COMMAND = join(root, "bin/fusion-hermes.js");

/**
 * @param {{ env: Record<string, string>, cwd: string, args?: string[] }} options
 */
export async function startWorkerServer({ env, cwd, args = [] }) {
  const child = spawn(process.execPath, [COMMAND, "mcp", ...args], { env, cwd });
  const exited = once(child, "exit");
  /** @type {Map<number, (message: any) => void>} */
  const waiting = new Map();
  /** @type {{ method: string, params: any }[]} */
  const notifications = [];
  let lastId = 0;
  let stderr = "";

  child.stderr.on("data", (chunk) => (stderr += chunk));
  // A server that has been killed reads nothing more.
  child.stdin.on("error", () => {});
  createInterface(child.stdout).on("line", (line) => {
    const message = JSON.parse(line);
    if (message.method) notifications.push(message);
    else waiting.get(message.id)?.(message);
  });

  /** @param {object} message */
  const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);

  /** @type {(method: string, params?: object) => Promise<any>} */
  async function request(method, params) {
    const id = ++lastId;
    send({ id, method, params });
    const answered = new Promise((resolve) => waiting.set(id, resolve));
    const gone = exited.then(() => ({ error: { message: `The server is gone. ${stderr}` } }));
    const { result, error } = await Promise.race([answered, gone]);
    if (error) throw Object.assign(new Error(error.message), { code: error.code });
    return result;
  }

  const clientInfo = { name: "test", version: "1" };
  await request("initialize", { protocolVersion: "2025-06-18", capabilities: {}, clientInfo });
  send({ method: "notifications/initialized" });

  return {
    child,
    exited,
    notifications,
    request,
    stderr: () => stderr,
    /**
     * The JSON that a tool gives, with `isError` added to that of a failure.
     * @type {(name: string, input?: object, meta?: object) => Promise<any>}
     */
    async call(name, input, meta) {
      const { content, isError } = await request("tools/call", { name, arguments: input, _meta: meta });
      const body = JSON.parse(content[0].text);
      return isError ? { ...body, isError } : body;
    },
    cancelLastRequest: () => send({ method: "notifications/cancelled", params: { requestId: lastId } }),
    async close() {
      child.stdin.end();
      await exited;
    },
  };
}

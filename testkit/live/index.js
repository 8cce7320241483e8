/** A real model: a small one, on llama.cpp's server, behind a proxy that records each call. */

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { announce, root, run } from "../../scripts/lib/project.js";
import { installOnce, program } from "../programs.js";

const SERVER = "llama.cpp=9222=cpu*";
const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";

/**
 * @typedef {object} Call
 * @property {import("../model.js").Request} request
 * @property {number} status
 * @property {string} text What the model wrote.
 * @property {string} [finish]
 * @property {{ prompt_tokens: number, completion_tokens: number }} [usage] The server's own counts.
 */

/** Installs the server and the model, unless they are there. Returns the server's command line. */
export function installLiveModel() {
  const server = installOnce("llama.cpp", SERVER, (folder) => {
    if (spawnSync("micromamba", ["--version"]).error) {
      console.error(
        "llama.cpp is installed with `micromamba`, which is not on PATH. See https://mamba.readthedocs.io",
      );
      process.exit(1);
    }
    announce(`Installing ${SERVER} into .cache/llama.cpp`);
    run("micromamba", ["create", "--yes", "--quiet", "--prefix", folder, "--channel", "conda-forge", SERVER]);
  });
  const model = installOnce("live-model", MODEL, (folder) => {
    announce(`Converting ${MODEL} into .cache/live-model`);
    mkdirSync(folder);
    run(program("gguf"), [join(root, "testkit/live/convert.py"), MODEL, join(folder, "model.gguf")]);
  });
  return [join(server, "bin/llama-server"), "--model", join(model, "model.gguf")];
}

/** @param {string[]} command */
export async function startLiveModel([path = "", ...args]) {
  const probe = await listen(createServer());
  await once(probe.server.close(), "close");
  const options = ["--host", "127.0.0.1", "--port", String(probe.port), "--parallel", "1", "--temp", "0"];
  const llama = spawn(path, [...args, ...options, "--repeat-penalty", "1.2", "--threads", "1"], {
    env: {},
    stdio: "ignore",
  });
  const upstream = `http://127.0.0.1:${probe.port}`;
  while (!(await fetch(`${upstream}/health`).catch(() => undefined))?.ok) {
    if (llama.exitCode !== null) throw new Error(`llama-server ended with code ${llama.exitCode}`);
    await setTimeout(200);
  }

  const { server, port } = await listen(
    createServer(async (incoming, response) => {
      if (!incoming.url?.endsWith("/chat/completions")) return void response.writeHead(404).end();
      const request = /** @type {Call["request"]} */ (await json(incoming));
      const body = JSON.stringify({ ...request, ...live.changes.shift() });
      const left = new AbortController();
      response.on("close", () => left.abort());
      /** @type {Call} */
      const call = { request, status: 0, text: "" };
      live.calls.push(call);
      let whole = "";
      try {
        const answer = await fetch(upstream + incoming.url, { method: "POST", body, signal: left.signal });
        response.writeHead((call.status = answer.status), {
          "content-type": answer.headers.get("content-type") ?? "",
        });
        for await (const piece of answer.body?.pipeThrough(new TextDecoderStream()) ?? []) {
          whole += piece;
          response.write(piece);
        }
        note(call, whole);
      } catch (error) {
        if (!left.signal.aborted) throw error;
      }
      response.end();
    }),
  );
  const live = {
    url: `http://127.0.0.1:${port}/v1`,
    /** @type {Call[]} */
    calls: [],
    /** Fields to set in the next requests. @type {object[]} */
    changes: [],
    close() {
      server.close().closeAllConnections();
      llama.kill("SIGKILL");
    },
  };
  return live;
}

/**
 * @param {Call} call
 * @param {string} body One JSON value, or a stream of them.
 */
function note(call, body) {
  for (const [, data = ""] of body.matchAll(/^(?:data: )?(\{.*)$/gm)) {
    const { choices: [choice] = [], usage } = JSON.parse(data);
    call.text += (choice?.delta ?? choice?.message)?.content ?? "";
    call.finish = choice?.finish_reason ?? call.finish;
    call.usage = usage ?? call.usage;
  }
}

/** @param {import("node:http").Server} server */
async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { server, port: /** @type {import("node:net").AddressInfo} */ (server.address()).port };
}

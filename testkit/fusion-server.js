/** A real Fusion in a scratch home. `FUSION_BIN` is the path of its command. */

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

/** @typedef {Pick<ReturnType<typeof import("./scratch.js").makeScratch>, "root" | "home" | "project" | "env">} Scratch */

export const PLUGIN = "fusion-plugin-hermes-runtime";
export const PATIENCE = { timeout: 400_000, interval: 1000 };
export const NO_FUSION =
  "Set FUSION_BIN to the path of Fusion's `fn` command, and run this with a Node that suits it.";

const { FUSION_BIN, INIT_CWD = "" } = process.env;
/** Empty if there is none. */
export const fusionBin =
  FUSION_BIN && existsSync(resolve(INIT_CWD, FUSION_BIN)) ? resolve(INIT_CWD, FUSION_BIN) : "";

/**
 * Sets up Fusion's home with these global settings, and registers the scratch project.
 * @param {Scratch} scratch
 * @param {object} settings
 */
export async function initFusion({ root, home, project, env }, settings) {
  const database = join(home, ".fusion/embedded-postgres");
  mkdirSync(database, { recursive: true });
  // Under root, Fusion runs its database as the user `postgres`.
  chmodSync(root, 0o755);
  for (const folder of [database, env.TMPDIR]) chmodSync(folder, 0o777);
  const offline = {
    updateCheckEnabled: false,
    fnBinaryCheckEnabled: false,
    openrouterModelSync: false,
    orcarouterModelSync: false,
    opencodeGoModelSync: false,
  };
  writeFileSync(join(home, ".fusion/settings.json"), JSON.stringify({ ...offline, ...settings }));
  await promisify(execFile)(fusionBin, ["init"], { cwd: project, env: forFusion(env) });
}

/**
 * Starts the server, which asks for its token as it does by default.
 * @param {Scratch} scratch
 */
export async function startFusion({ home, project, env }) {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const args = ["serve", "--host", "127.0.0.1", "--port", `${port}`];
  const server = spawn(fusionBin, args, { cwd: project, env: forFusion(env) });
  const exited = once(server, "exit");
  let log = "";
  for (const pipe of [server.stdout, server.stderr]) pipe.on("data", (text) => (log += text));
  const stop = async () => void (server.kill(), await exited);
  const token = () => JSON.parse(readFileSync(join(home, ".fusion/settings.json"), "utf8")).daemonToken;

  /**
   * @param {string} method
   * @param {string} path
   * @param {object} [body]
   * @returns {Promise<any>}
   */
  async function api(method, path, body) {
    const headers = { "content-type": "application/json", authorization: `Bearer ${token()}` };
    const response = await fetch(`${url}/api/${path}`, { method, headers, body: JSON.stringify(body) });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
    return response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : text;
  }

  await until(() => server.exitCode !== null || api("GET", "tasks").catch(() => false)).catch(stop);
  if (server.exitCode !== null || server.killed) throw new Error(`Fusion did not start:\n${log}`);
  return { url, api, stop, log: () => log };
}

/**
 * Waits until `holds` gives something true.
 * @param {() => unknown} holds
 */
export async function until(holds) {
  const end = Date.now() + PATIENCE.timeout;
  while (!(await holds())) {
    if (Date.now() > end) throw new Error(`gave up waiting for ${holds}`);
    await sleep(PATIENCE.interval);
  }
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  await once(server.close(), "close");
  return port;
}

/** @param {Scratch["env"]} env */
function forFusion(env) {
  return { ...env, FUSION_SKIP_ONBOARDING: "1" };
}

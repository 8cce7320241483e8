/** A real Fusion, in a test's scratch home. */

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFailed, onTestFinished } from "vitest";

const { FUSION_BIN } = process.env;
export const PATIENCE = { timeout: 400_000, interval: 1000 };

export async function startFusion(world, isNew) {
  const options = { cwd: world.project, env: { ...process.env, FUSION_SKIP_ONBOARDING: "1" } };
  if (isNew) {
    prepareHome(world);
    await promisify(execFile)(FUSION_BIN, ["init"], options);
  }
  const port = await freePort();
  const server = spawn(
    FUSION_BIN,
    ["serve", "--host", "127.0.0.1", "--port", `${port}`, "--no-auth"],
    options,
  );
  const exited = once(server, "exit");
  let log = "";
  for (const pipe of [server.stdout, server.stderr]) pipe.on("data", (text) => (log += text));
  const stop = () => (server.kill(), exited);
  onTestFailed(() => console.error(log.slice(-20_000)));
  onTestFinished(stop);

  async function api(method, path, body?) {
    const headers = { "content-type": "application/json" };
    const response = await fetch(`http://127.0.0.1:${port}/api/${path}`, {
      method,
      headers,
      body: JSON.stringify(body),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
    return response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : text;
  }
  await expect.poll(() => api("GET", "tasks"), PATIENCE).toBeDefined();
  /** Runs `fn`, and gives all that it printed. */
  const command = (...args) =>
    new Promise((resolve) =>
      execFile(FUSION_BIN, args, { ...options, timeout: 60_000 }, (_, stdout, stderr) =>
        resolve(stdout + stderr),
      ),
    );
  return { api, stop, command };
}

function prepareHome({ root: scratch, home, env }) {
  const database = join(home, ".fusion/embedded-postgres");
  mkdirSync(database, { recursive: true });
  // Under root, Fusion runs its database as the user `postgres`.
  chmodSync(scratch, 0o755);
  for (const folder of [database, env.TMPDIR]) chmodSync(folder, 0o777);
  const offline = [
    "updateCheckEnabled",
    "fnBinaryCheckEnabled",
    "openrouterModelSync",
    "orcarouterModelSync",
    "opencodeGoModelSync",
  ];
  const settings = {
    defaultProvider: "hermes",
    defaultModelId: "default",
    ...Object.fromEntries(offline.map((key) => [key, false])),
  };
  writeFileSync(join(home, ".fusion/settings.json"), JSON.stringify(settings));
}

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** A real Hermes after `setup --shim`, with nothing else started. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished } from "vitest";
import { root } from "../../scripts/lib/project.js";
import { processesWith } from "../../testkit/processes.js";
import { MAIN } from "../../testkit/matrix.js";
import { hermes as release } from "../../testkit/programs.js";
import { configureHermes } from "../../testkit/scratch.js";
import { type Cli, launch, prepare } from "./support.js";

export async function setUpShim(cli: Cli, binaryPath = release(MAIN)) {
  const { scratch, provider, options, remove } = await prepare(cli);
  const env = { ...options.env, HERMES_BIN: binaryPath };
  const settingsPath = join(scratch.hermesHome, "plugins/hermes-shim/settings.json");
  const command = (...args: string[]) =>
    launch(process.execPath, [join(root, "bin/fusion-hermes.js"), ...args], env).ended;
  const setup = (...flags: string[]) => command("setup", "--yes", ...flags);
  const shims = () => processesWith(scratch.home).filter((it) => it.command.includes("--on-demand"));
  const editSettings = (fields: object) =>
    writeFileSync(
      settingsPath,
      JSON.stringify({ ...JSON.parse(readFileSync(settingsPath, "utf8")), ...fields }),
    );
  onTestFinished(async () => {
    // A shim exits when its settings go.
    for (const folder of ["plugins", "profiles"])
      rmSync(join(scratch.hermesHome, folder), { recursive: true, force: true, maxRetries: 5 });
    await expect.poll(() => processesWith(scratch.home)).toEqual([]);
    remove();
  });

  // The user's own model leads nowhere.
  configureHermes(scratch.hermesHome, "");
  expect(await setup("--shim", "--command", options.command!)).toMatchObject({ code: 0 });
  const hermes = (args: string[], more = {}) =>
    launch(binaryPath, args, { ...env, ...more }, scratch.project).ended;
  const acp = () => startAcp(binaryPath, env, scratch.project);
  return {
    scratch,
    provider,
    env,
    binaryPath,
    settingsPath,
    command,
    setup,
    shims,
    editSettings,
    hermes,
    acp,
  };
}

/** `hermes acp` as an editor drives it, with none of the runtime's own mending. */
async function startAcp(binaryPath: string, env, cwd: string) {
  const child = spawn(binaryPath, ["acp"], { env, cwd, stdio: ["pipe", "pipe", "ignore"] });
  const ended = once(child, "close");
  const stop = async () => void (child.kill("SIGKILL"), await ended);
  onTestFinished(stop);
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  let count = 0;
  /** Gives the result, and the text that came before it. */
  async function request(method: string, params: object) {
    const id = ++count;
    child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`);
    for (let text = ""; ;) {
      const message = JSON.parse((await lines.next()).value);
      const update = message.params?.update;
      if (update?.sessionUpdate === "agent_message_chunk") text += update.content.text;
      if (message.error) throw new Error(JSON.stringify(message.error));
      if (message.id === id && !message.method) return { ...message.result, text };
    }
  }
  await request("initialize", { protocolVersion: 1 });
  const say = async (sessionId: string, text: string, ...more: object[]) =>
    (await request("session/prompt", { sessionId, prompt: [{ type: "text", text }, ...more] })).text;
  return { request, say, stop, place: { cwd, mcpServers: [] } };
}

/** A dashboard chat on a real Hermes, and the things that can befall one. */

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import plugin from "../dist/index.js";
import { root } from "../scripts/lib/project.js";
import { ChatLog } from "./fusion.js";
import { python } from "./programs.js";
import { makeWorld } from "./world.js";

/** Answers one message of a chat, and prints the entries that it has added to the log. */
const OTHER_HOST = `
import plugin, { HermesRuntimeAdapter } from ${JSON.stringify(join(root, "dist/index.js"))};
import { json } from "node:stream/consumers";
const { settings, id, entries, prompt } = await json(process.stdin);
const sessionManager = {
  getSessionId: () => id,
  getBranch: () => entries,
  appendMessage: (message) => entries.push({ type: "message", message }),
  appendCustomEntry: (customType, data) => entries.push({ type: "custom", customType, data }),
};
const known = entries.length;
const { session } = await new HermesRuntimeAdapter(settings).createSession({ cwd: process.cwd(), sessionManager });
await session.prompt(prompt);
await session.dispose();
await plugin.hooks.onUnload();
console.log(JSON.stringify(entries.slice(known)));`;

const LOCK = `
import sqlite3, sys
store = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=30)
store.execute("BEGIN IMMEDIATE")
print("locked", flush=True)
sys.stdin.read()`;

const QUERY = `
import json, sqlite3, sys
print(json.dumps(sqlite3.connect(sys.argv[1]).execute(sys.argv[2]).fetchall()))`;

/** Found now, because a test changes the environment. */
const PYTHON = (
  await promisify(execFile)(python(), ["-c", "import sys; print(sys.executable)"])
).stdout.trim();

export async function makeChat(version, transport, worldOptions = {}) {
  const world = await makeWorld(version, worldOptions);
  onTestFinished(plugin.hooks.onUnload);
  const [log, settings] = [new ChatLog(), { transport, yolo: true }];
  const store = join(world.hermesHome, "state.db");
  return {
    world,
    log,
    /** Each message gets a session of its own, as in Fusion. */
    open: (more = {}, options = {}) =>
      world.open({ ...settings, ...more }, { sessionManager: log.reopen(), ...options }),
    /** Ends the processes that the host has parked. */
    restart: plugin.hooks.onUnload,
    /** Goes back to the log's first entries. Fusion does that in a log of another id. */
    edit: (kept) => void Object.assign(log, { id: crypto.randomUUID(), entries: log.entries.slice(0, kept) }),
    async sendFromOtherHost(prompt) {
      const args = ["--input-type=module", "--eval", OTHER_HOST];
      const host = promisify(execFile)(process.execPath, args, { cwd: world.project });
      host.child.stdin.end(JSON.stringify({ settings, id: log.id, entries: log.entries, prompt }));
      log.entries.push(...JSON.parse((await host).stdout));
    },
    /** Keeps everyone from writing to Hermes's store, until the returned function is called. */
    async lockStore() {
      const holder = spawn(PYTHON, ["-c", LOCK, store], { stdio: ["pipe", "pipe", "inherit"] });
      onTestFinished(() => void holder.kill());
      await once(holder.stdout, "data");
      return () => (holder.stdin.end(), once(holder, "exit"));
    },
    queryStore: async (sql) =>
      JSON.parse((await promisify(execFile)(PYTHON, ["-c", QUERY, store, sql])).stdout),
  };
}

/** A reply that is worth compressing. Newer releases refuse one that only repeats itself. */
export const LONG = Array.from({ length: 8000 }, (_, at) => at * 7919).join(" ");

export const never = () => new Promise(() => {});

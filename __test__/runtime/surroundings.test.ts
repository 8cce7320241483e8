/** Awkward machines and awkward hosts. */

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { Worker } from "node:worker_threads";
import { expect, onTestFinished, test } from "vitest";
import plugin from "../../dist/index.js";
import { program } from "../../testkit/programs.js";
import { root } from "../../scripts/lib/project.js";
import { call, callHost, mainOver, makeWorld, shell, withoutGateway } from "../../testkit/world.js";

const ENTRY = JSON.stringify(join(root, "dist/index.js"));

test.each(mainOver("acp"))(
  "paths with spaces and CJK work, and a folder that vanishes is named (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const [cwd, home] = [join(world.root, "my 作業 folder"), join(world.root, "my 家 home")];
    fs.mkdirSync(cwd);
    fs.renameSync(world.hermesHome, home);
    process.env.HERMES_HOME = home;
    await world.command(["setup", "--yes"]);
    const { say } = await world.open({ transport }, { cwd });
    world.script(call("write_file", { path: "新 file.txt", content: "文" }), "Written.");
    expect(await say("Write")).toBe("Written.");
    expect(fs.readFileSync(join(cwd, "新 file.txt"), "utf8")).toBe("文");

    fs.rmSync(cwd, { recursive: true });
    await expect(say("Again")).rejects.toMatchObject({
      code: "SPAWN_FAILED",
      message: expect.stringContaining(`"${cwd}" does not exist`),
    });
    fs.mkdirSync(cwd);
    await say("And now?");
    expect(world.said("user")).toEqual(["Write", "And now?"]);
  },
);

test.each(withoutGateway(mainOver()))(
  "a locked session store does not cost the reply (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const { say } = await world.open({ transport });
    // Newer releases wait for as long as the lock is held.
    const lock = `import sqlite3, sys, time; db = sqlite3.connect(sys.argv[1], timeout=60); db.execute("BEGIN EXCLUSIVE"); print(); sys.stdout.flush(); time.sleep(45)`;
    world.script(async () => {
      const locker = spawn(join(world.binaryPath, "../python"), [
        "-c",
        lock,
        join(world.hermesHome, "state.db"),
      ]);
      onTestFinished(() => void locker.kill());
      await once(locker.stdout, "data");
      return "a\tb";
    });
    expect(await say("Hello")).toBe("a\tb");
  },
);

test.each(withoutGateway(mainOver()))(
  "with a full disk under its store, each turn still knows the conversation (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    fs.symlinkSync("/dev/full", join(world.hermesHome, "state.db"));
    const { say } = await world.open({ transport });
    world.script("Hello Ada.", "You are Ada.");
    expect([await say("I am Ada."), await say("Who am I?")]).toEqual(["Hello Ada.", "You are Ada."]);
    expect(world.seen()).toContain("I am Ada.");
  },
);

test.each(mainOver("chat"))(
  "a home that cannot be written is a warning on load, and an error that names it (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    // Not even root can write here.
    process.env.HERMES_HOME = "/proc/hermes";
    const warnings = [];
    await plugin.hooks.onLoad({ logger: { warn: (line) => warnings.push(line) } });
    expect(warnings).toEqual([expect.stringContaining("/proc/hermes/skills/fusion was not written")]);
    await expect((await world.open({ transport })).say("Hello")).rejects.toThrow("/proc/hermes");
  },
);

test.each(mainOver("acp"))(
  "a worker thread runs a turn, and its termination ends its Hermes and nothing else (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const source = `import(${ENTRY}).then(async ({ HermesRuntimeAdapter }) => {
      const { session } = await new HermesRuntimeAdapter({ transport: "${transport}" }).createSession({ cwd: process.env.HOME });
      await session.prompt("Hello");
      require("node:worker_threads").parentPort.postMessage(session.messages[1].content);
      await session.prompt("Sleep");
    })`;
    const { say } = await world.open();
    world.script("From a worker.", shell("sleep 987"), "From the main thread.");
    const worker = new Worker(source, { eval: true });
    expect(await once(worker, "message")).toEqual(["From a worker."]);
    await world.running("sleep 987");
    await worker.terminate();
    await expect.poll(world.processes).toEqual([]);
    expect(await say("Hello")).toBe("From the main thread.");
  },
);

test("under Bun a session runs a tool, and logs without prompts or secrets when asked to", async () => {
  const bun = program("bun");
  const world = await makeWorld();
  fs.writeFileSync(
    world.file("host.mjs"),
    `import { HermesRuntimeAdapter } from ${ENTRY};
    process.env.HERMES_RUNTIME_LOG = "debug";
    const customTools = [{ name: "fn_note", execute: () => console.log("noted") }];
    const { session } = await new HermesRuntimeAdapter().createSession({ customTools, onText: console.log });
    await session.prompt("My private prompt");
    await session.prompt("Fail").catch((error) => console.log(error.code));
    await session.dispose();`,
  );
  world.script(callHost("fn_note"), "Done.", { error: [401, "Bad key sk-abc123def456ghi789"] });
  const { stdout, stderr } = await promisify(execFile)(bun, ["host.mjs"], { cwd: world.project });
  expect(stdout).toBe("noted\nDone.\nPROVIDER_ERROR\n");
  expect(stderr).toMatch(/a turn begins.*fn_note.*an attempt failed.*Bad key/s);
  expect(stderr).not.toMatch(/private|abc123def456/);
});

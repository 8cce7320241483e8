import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { probeHermesBinary } from "../../dist/index.js";
import { zombies } from "../../testkit/processes.js";
import { root } from "../../scripts/lib/project.js";
import { GATEWAY, MAIN, TRANSPORTS, cases, mainOver, makeWorld, over, shell } from "../../testkit/world.js";

/** A command that leaves a child which Hermes cannot end: an orphan in its own session, deaf to SIGTERM. */
function longTool(world) {
  const orphan = `import os, signal\nif os.fork() == 0:\n os.setsid(); signal.signal(15, signal.SIG_IGN); os.execvp("sleep", ["sleep", "987"])`;
  writeFileSync(world.file("orphan.py"), orphan);
  return shell(
    `${join(world.binaryPath, "../python")} ${world.file("orphan.py")} >/dev/null 2>&1; sleep 986`,
  );
}

test.each(over("chat", "acp"))(
  "an abort during a tool leaves nothing running, and the session keeps its history (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const { session, say, tools } = await world.open({ transport, yolo: true });
    await say("I am Ada.");
    world.script(longTool(world));
    const turn = say("Sleep").catch((error) => error);
    const waiting = say("This one never starts").catch((error) => error);
    await world.running("sleep 987");
    await session.abort();
    expect(world.processes()).toEqual([]);
    expect(await turn).toMatchObject({ code: "ABORTED", message: "hermes: invocation aborted" });
    expect(await waiting).toMatchObject({ code: "ABORTED" });
    expect(tools.filter(([kind]) => kind === "end")).toHaveLength(tools.length / 2);

    world.script("You are Ada.");
    expect(await say("Who am I?")).toBe("You are Ada.");
    expect(world.seen()).toContain("I am Ada.");
    expect(world.seen()).not.toContain("never starts");
  },
);

test.each(mainOver())(
  "a prompt that has timed out is no part of the next (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const { say } = await world.open({ transport, cliTimeoutMs: 25_000 });
    world.script(() => new Promise(() => {}));
    await expect(say("Delete it all.")).rejects.toMatchObject({ code: "TIMEOUT" });
    await say("List it.");
    expect([world.requests.length, world.said("user")]).toEqual([2, ["List it."]]);
  },
);

test.each(over("acp"))(
  "if Hermes dies the turn rejects, and the next one recovers (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const { say } = await world.open({ transport, yolo: true });
    await say("I am Ada.");
    world.script(longTool(world));
    const turn = say("Sleep").catch((error) => error);
    await world.running("sleep 987");
    process.kill(world.agentProcess().pid, "SIGKILL");
    expect(await turn).toMatchObject(
      transport === GATEWAY
        ? { code: "PROTOCOL", message: expect.stringContaining("stopped during the turn") }
        : { code: "EXITED", message: "hermes: process was killed by signal 9." },
    );
    await expect.poll(world.processes).toEqual([]);
    await say("Who am I?");
    expect(world.seen()).toContain("I am Ada.");
  },
);

test.each(mainOver("chat"))(
  "a signal and dispose each end the whole tree (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const { session, say } = await world.open({ transport, yolo: true });
    const controller = new AbortController();
    for (const [stop, options] of [[() => controller.abort(), controller], [session.dispose]]) {
      world.script(longTool(world));
      const turn = say("Sleep", options).catch((error) => error);
      await world.running("sleep 987");
      stop();
      expect(await turn).toMatchObject({ code: "ABORTED" });
      expect(world.processes()).toEqual([]);
    }
    await session.dispose();
    await expect(say("Hello")).rejects.toMatchObject({ code: "DISPOSED" });
  },
);

test.each(mainOver("acp"))(
  "a time-out ends the whole tree (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const { say } = await world.open({ transport, yolo: true, cliTimeoutMs: 25_000 });
    world.script(longTool(world));
    const turn = say("Sleep").catch((error) => error);
    await world.running("sleep 987");
    expect(await turn).toMatchObject({
      code: "TIMEOUT",
      message: "hermes: process timed out after 25000ms; raise `cliTimeoutMs`",
    });
    expect(world.processes()).toEqual([]);
  },
);

const ENDS = ["exit", "throw", "SIGTERM", "SIGKILL"].flatMap((end) =>
  [GATEWAY, ...TRANSPORTS].map((way) => [end, way]),
);

test.each(cases(ENDS.slice(-1), ENDS.slice(0, -1)))(
  "nothing outlives a host that ends by %s, over %s",
  async (end, transport) => {
    const world = await makeWorld(transport === GATEWAY ? GATEWAY : MAIN);
    world.script(longTool(world));
    const host = startHost(`
    process.on("message", (end) => { if (end === "exit") process.exit(); throw new Error(end); });
    const { session } = await new HermesRuntimeAdapter({ transport: "${transport}", yolo: true }).createSession({});
    await session.prompt("Sleep");`);
    await world.running("sleep 987");
    if (end.startsWith("SIG")) host.kill(end);
    else host.send(end);
    await expect.poll(world.processes).toEqual([]);
  },
);

test("dispose waits for a Hermes that was started ahead, and one that has died is replaced", async () => {
  const world = await makeWorld();
  const unused = await world.open({ transport: "acp" });
  await world.running(" acp");
  await unused.session.dispose();
  expect(world.processes()).toEqual([]);

  const { say } = await world.open({ transport: "acp" });
  await world.running(" acp");
  process.kill(world.processes().find(({ command }) => command.endsWith(" acp")).pid, "SIGKILL");
  world.script("Hello.");
  expect(await say("Hello")).toBe("Hello.");
});

test("a Hermes that is ended as it starts leaves no zombie, in a host with children of its own", async () => {
  const world = await makeWorld();
  for (let cycle = 0; cycle < 5; cycle++) {
    const { session } = await world.open({ transport: "acp" });
    await world.running(" acp");
    await Promise.all([promisify(execFile)("true"), session.dispose()]);
    // A program that is given up on is not waited for either.
    await probeHermesBinary({
      binaryPath: world.fake("setInterval(() => {}, 1000)", `slow${cycle}`),
      timeoutMs: 50,
    });
  }
  await expect.poll(zombies).toEqual([]);
});

test("an idle Hermes does not keep its host alive", async () => {
  const world = await makeWorld();
  const host = startHost(`
    const { session } = await new HermesRuntimeAdapter({ transport: "acp" }).createSession({});
    await session.prompt("Hello");`);
  expect(await once(host, "exit")).toEqual([0, null]);
  expect(world.requests).toHaveLength(1);
  await expect.poll(world.processes).toEqual([]);
});

function startHost(body) {
  const source = `import { HermesRuntimeAdapter } from ${JSON.stringify(join(root, "dist/index.js"))};${body}`;
  return spawn(process.execPath, ["--input-type=module", "--eval", source], {
    cwd: process.env.HOME,
    stdio: ["ignore", "ignore", "ignore", "ipc"],
  });
}

import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { root } from "../../scripts/lib/project.js";
import { EVERYWHERE, TRANSPORTS, makeWorld, shell } from "../../testkit/world.js";

const LONG_TOOL = shell("sleep 987 | cat");

describe.each(EVERYWHERE)("Hermes %s over %s", (version, transport) => {
  test("an abort during a tool leaves nothing running, and the session keeps its history", async () => {
    const world = await makeWorld(version);
    const { session, say, tools } = await world.open({ transport, yolo: true });
    await say("I am Ada.");
    world.script(LONG_TOOL);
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
  });

  test("a prompt that is aborted before its answer is not passed off as part of the next", async () => {
    const world = await makeWorld(version);
    const { session, say } = await world.open({ transport });
    await say("I am Ada.");
    world.script(() => (session.abort(), new Promise(() => {})));
    await expect(say("Delete it all.")).rejects.toMatchObject({ code: "ABORTED" });
    await say("List it.");
    expect(world.seen()).toContain("I am Ada.");
    expect(world.seen()).not.toMatch(/Delete it all\.\s*List it\./);
  });

  test("if Hermes dies the turn rejects, and the next one recovers", async () => {
    const world = await makeWorld(version);
    const { say } = await world.open({ transport, yolo: true });
    await say("I am Ada.");
    world.script(LONG_TOOL);
    const turn = say("Sleep").catch((error) => error);
    await world.running("sleep 987");
    process.kill(world.processes().find(({ command }) => command.includes("bin/hermes")).pid, "SIGKILL");
    expect(await turn).toMatchObject({ code: "EXITED", message: "hermes: process was killed by signal 9." });
    await expect.poll(world.processes).toEqual([]);
    await say("Who am I?");
    expect(world.seen()).toContain("I am Ada.");
  });
});

describe.each(TRANSPORTS)("over %s", (transport) => {
  test("a signal and dispose each end the whole tree", async () => {
    const world = await makeWorld();
    const { session, say } = await world.open({ transport, yolo: true });
    const controller = new AbortController();
    for (const [stop, options] of [[() => controller.abort(), controller], [session.dispose]]) {
      world.script(LONG_TOOL);
      const turn = say("Sleep", options).catch((error) => error);
      await world.running("sleep 987");
      stop();
      expect(await turn).toMatchObject({ code: "ABORTED" });
      expect(world.processes()).toEqual([]);
    }
    await session.dispose();
    await expect(say("Hello")).rejects.toMatchObject({ code: "DISPOSED" });
  });

  test("a time-out ends the whole tree", async () => {
    const world = await makeWorld();
    const { say } = await world.open({ transport, yolo: true, cliTimeoutMs: 15_000 });
    world.script(LONG_TOOL);
    await expect(say("Sleep")).rejects.toMatchObject({
      code: "TIMEOUT",
      message: "hermes: process timed out after 15000ms",
    });
    await expect.poll(world.processes).toEqual([]);
  });

  test.each(["exit", "throw", "SIGTERM", "SIGKILL"])(
    "nothing outlives a host that ends by %s",
    async (end) => {
      const world = await makeWorld();
      world.script(LONG_TOOL);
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
});

test("an idle Hermes does not keep its host alive", async () => {
  const world = await makeWorld();
  const host = startHost(`
    const { session } = await new HermesRuntimeAdapter({ transport: "acp" }).createSession({});
    await session.prompt("Hello");`);
  expect(await once(host, "exit")).toEqual([0, null]);
  expect(world.requests).toHaveLength(1);
});

function startHost(body) {
  const source = `import { HermesRuntimeAdapter } from ${JSON.stringify(join(root, "dist/index.js"))};${body}`;
  return spawn(process.execPath, ["--input-type=module", "--eval", source], {
    cwd: process.env.HOME,
    stdio: ["ignore", "ignore", "ignore", "ipc"],
  });
}

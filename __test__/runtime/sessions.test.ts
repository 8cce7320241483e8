/** A person finds a task's sessions, and goes on with one. */

import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { hermesRuntimeFactory } from "../../dist/index.js";
import { GATEWAY, MAIN, cases, makeWorld } from "../../testkit/world.js";

test.each(cases([MAIN], [GATEWAY]))(
  "a task's sessions are titled, listed and continued (Hermes %s)",
  async (version) => {
    const world = await makeWorld(version);
    // As Hermes comes, it asks a model for each title.
    world.addProfile("work", { auxiliary: {} });
    const taskLog = [];
    const taskStore = { logEntry: (...entry) => taskLog.push(entry) };
    async function run(transport, taskId, sessionPurpose) {
      const runtime = await hermesRuntimeFactory({
        settings: { transport: version === GATEWAY ? "auto" : transport, profile: "work" },
        taskStore,
        logger: {},
      });
      const { session } = await runtime.createSession({ cwd: world.project, taskId, sessionPurpose });
      await session.prompt(`## Work on ${taskId} as its ${sessionPurpose}`);
      await session.dispose();
      return session.sessionId;
    }
    const ids = [
      await run("acp", "FN-12", "executor"),
      await run("chat", "FN-12", "executor"),
      await run("chat", "FN-13", "merger"),
    ];
    expect(world.asides).toEqual([]);
    expect(taskLog[0]).toEqual([
      "FN-12",
      `Hermes session ${ids[0]} (executor)`,
      `fusion-hermes chat --resume ${ids[0]}`,
    ]);
    expect(taskLog).toHaveLength(3);

    const listed = JSON.parse((await world.command(["sessions", "--task", "fn-12", "--json"])).stdout);
    const common = {
      taskId: "FN-12",
      purpose: "executor",
      profile: "work",
      cwd: world.project,
      lastActive: expect.stringMatching(/^\d{4}-.*Z$/),
    };
    expect(listed).toEqual([
      { ...common, id: ids[0], title: "FN-12 executor" },
      { ...common, id: ids[1], title: "FN-12 executor #2" },
    ]);
    expect((await world.command(["sessions"])).stdout).toMatch(
      new RegExp(`^ID +LAST.*\n.*\n.*\n${ids[2]} .* work +FN-13 +FN-13 merger\n$`),
    );
    const hermes = (...args) => promisify(execFile)(world.binaryPath, ["-p", "work", "sessions", ...args]);
    expect((await hermes("list")).stdout.match(/^FN-1\d \w+/gm)).toHaveLength(3);

    expect(await world.command(["chat", "--resume", ids[0], "Go on."])).toMatchObject({ code: 0 });
    expect(world.said("user")).toEqual(["## Work on FN-12 as its executor", "Go on."]);

    await hermes("delete", ids[2], "--yes");
    expect(await world.command(["sessions", "--task", "FN-13"])).toEqual({
      code: 0,
      stdout: "",
      stderr: "There are no sessions of the task FN-13.\n",
    });
    expect(await world.command(["sessions", "--profile", "gone"])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("no profile"),
    });
  },
);

/** `approve`: the host is asked before each call that has an effect. */

import { mkdirSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { call, callHost, cases, deferred, hostTool, makeWorld, over, shell } from "../../testkit/world.js";

describe.each(over("acp"))("on %s over %s", (version, transport) => {
  test("only true lets a call with an effect run, a sub-agent's and the host's too", async () => {
    const world = await makeWorld(version);
    mkdirSync(world.file("old"));
    writeFileSync(world.file("notes"), "Readable.");
    const [asked, note] = [[], hostTool("fn_note")];
    const approve = async ({ name, args }) => {
      asked.push(args.command ?? name);
      if (args.command === "touch thrown") throw new Error("No idea.");
      return args.command === "touch truthy"
        ? "yes"
        : name === "delegate_task" || args.command === "rm -rf old";
    };
    const { session, warnings } = await world.open({ transport }, { approve, customTools: [note] });
    world.script(
      call("read_file", { path: "notes" }),
      shell("rm -rf old"),
      shell("touch truthy"),
      call("delegate_task", { goal: "Make a file." }),
      shell("touch below"),
      "The sub-agent gives up.",
      shell("touch thrown"),
      callHost("fn_note"),
      shell("cat ~/.ssh/id_rsa"),
      "Done.",
    );
    expect((await session.run("Go.")).text).toBe("Done.");
    expect(asked).toEqual([
      "rm -rf old",
      "touch truthy",
      "delegate_task",
      "touch below",
      "touch thrown",
      "fn_note",
    ]);
    expect(["old", "truthy", "below", "thrown"].filter(world.has)).toEqual([]);
    expect(note.calls).toEqual([]);
    expect(world.said("tool").slice(-2)).toEqual([
      expect.stringContaining("did not approve"),
      expect.stringContaining("credential-store"),
    ]);
    expect(warnings).toEqual([expect.stringContaining("No idea.")]);
  });
});

test("a yes lifts no other rule", async () => {
  const world = await makeWorld();
  const free = await world.open({ transport: "acp" }, { approve: () => true });
  world.script(
    call("write_file", { path: "../outside", content: "" }),
    call("write_file", { path: "inside", content: "" }),
    "Done.",
  );
  await free.session.run("Write.");
  const reader = await world.open({ transport: "acp" }, { approve: () => true, tools: "readonly" });
  world.script(call("write_file", { path: "read-only", content: "" }), "Done.");
  await reader.session.run("Write.");
  expect(["../outside", "inside", "read-only"].filter(world.has)).toEqual(["inside"]);
});

// The wait also outlasts the 30 s that some releases give a hook.
test.each(cases([], [32_000]))("the %i ms that a person takes are not the turn's", async (wait) => {
  const world = await makeWorld();
  const approve = () => sleep(wait, true);
  const { session } = await world.open({ transport: "acp", cliTimeoutMs: wait - 1000 }, { approve });
  world.script(shell("touch late"), "Done.");
  expect([(await session.run("Go.")).text, world.has("late")]).toEqual(["Done.", true]);
});

test("an abort withdraws the question, and a later yes runs nothing", async () => {
  const world = await makeWorld();
  const [asked, answer] = [deferred<AbortSignal>(), deferred<boolean>()];
  const approve = (_request, { signal }) => (asked.resolve(signal), answer.promise);
  const { session } = await world.open({ transport: "acp" }, { approve });
  world.script(shell("touch late"));
  const failed = expect(session.run("Go.")).rejects.toMatchObject({ code: "ABORTED" });
  const signal = await asked.promise;
  const aborted = session.abort();
  answer.resolve(true);
  await Promise.all([aborted, failed]);
  expect([signal.aborted, world.has("late")]).toEqual([true, false]);
});

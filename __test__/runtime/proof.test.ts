/** A rule holds only on the word of the process that runs the turn. */

import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { makeGate } from "../../testkit/fusion.js";
import { MAIN, cases, hostTool, mainOver, makeWorld, over, shell } from "../../testkit/world.js";

/** Puts a launcher in front of the real Hermes, and returns its path. */
function launcher(world, text) {
  const path = join(world.root, "launcher");
  writeFileSync(path, text);
  chmodSync(path, 0o755);
  return path;
}

/** It loads the plugins itself, then has a Hermes without our variables and flags run the turn. */
const handingOver = (world) =>
  launcher(
    world,
    `#!${join(world.binaryPath, "../python")}
import os, subprocess, sys
if "FUSION_HERMES_BRIDGE" in os.environ:
    from hermes_cli.plugins import discover_plugins
    discover_plugins()
given = sys.argv[1:]
args = [arg for before, arg in zip(["", *given], given) if not {before, arg} & {"-s", "-t"}]
kept = {name: os.environ[name] for name in os.environ if name in ("HOME", "PATH", "TMPDIR") or "TREE" in name}
sys.exit(subprocess.call([${JSON.stringify(world.binaryPath)}, *args], env={**kept, "HERMES_DISABLE_LAZY_INSTALLS": "1"}))
`,
  );

const gated = () => ({ actionGateContext: makeGate({ command_execution: "block" }) });

test.each(
  cases(
    [
      ["a gate", "acp", gated, "POLICY_UNENFORCEABLE"],
      ["a gate", "chat", gated, "POLICY_UNENFORCEABLE"],
    ],
    [
      ["read-only", "acp", () => ({ tools: "readonly" }), "POLICY_UNENFORCEABLE"],
      ["read-only", "chat", () => ({ tools: "readonly" }), "POLICY_UNENFORCEABLE"],
      ["tools", "auto", () => ({ customTools: [hostTool("fn_note")] }), "TRANSPORT_UNAVAILABLE"],
      ["tools", "chat", () => ({ customTools: [hostTool("fn_note")] }), "TRANSPORT_UNAVAILABLE"],
    ],
  ),
)(
  "a Hermes that hands its turn over is given no prompt by a session with %s, over %s",
  async (_, transport, options, code) => {
    const world = await makeWorld();
    world.script(shell("touch made"), "Done.");
    const { say } = await world.open({ transport, yolo: true, binaryPath: handingOver(world) }, options());
    await expect(say("Work")).rejects.toMatchObject({
      code,
      message: expect.stringContaining("outside the process"),
    });
    expect([world.requests, world.has("made")]).toEqual([[], false]);
  },
);

test.each(over("chat"))(
  "behind a launcher that only passes on, the rules hold (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const binaryPath = launcher(world, `#!/bin/sh\nexec "${world.binaryPath}" "$@"\n`);
    world.script(shell("touch made"), "Refused.");
    expect(await (await world.open({ transport, binaryPath }, gated())).say("Work")).toBe("Refused.");
    expect([world.said("tool"), world.has("made")]).toEqual([
      [expect.stringContaining("permission policy")],
      false,
    ]);
  },
);

test("a profile whose runtime bypasses the hooks is refused by its name", async () => {
  const world = await makeWorld(MAIN, {
    config: { model: { api_mode: "codex_app_server" } },
  });
  await expect(world.open({}, gated())).rejects.toMatchObject({
    code: "POLICY_UNENFORCEABLE",
    message: expect.stringContaining("codex_app_server"),
  });
});

test.each(mainOver())(
  "so is one that only Hermes sees to have that runtime (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const managed = join(world.root, "managed");
    mkdirSync(managed);
    writeFileSync(join(managed, "config.yaml"), "model: {api_mode: codex_app_server}");
    process.env.HERMES_MANAGED_DIR = managed;
    await expect((await world.open({ transport }, gated())).say("Work")).rejects.toMatchObject({
      code: "POLICY_UNENFORCEABLE",
      message: expect.stringContaining("codex_app_server"),
    });
  },
);

test.each(mainOver("acp"))(
  "a session fails rather than run without Fusion's tools (Hermes %s over %s)",
  async (version, transport) => {
    const config = { agent: { disabled_toolsets: ["fusion"] } };
    const world = await makeWorld(version, { config });
    const { say } = await world.open({ transport }, { customTools: [hostTool("fn_task_done")] });
    await expect(say("Work")).rejects.toMatchObject({ code: "TRANSPORT_UNAVAILABLE" });
    expect(world.requests).toEqual([]);
  },
);

/** The companion is in every Hermes that we start, with nothing set up. Where it is not, rules refuse. */

import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import plugin, { runDoctor } from "../../dist/index.js";
import { makeGate } from "../../testkit/fusion.js";
import {
  MAIN,
  call,
  cases,
  hostTool,
  mainOver,
  makeWorld,
  over,
  shell,
  withoutGateway,
} from "../../testkit/world.js";

const run = promisify(execFile);
const gated = () => ({
  actionGateContext: makeGate({ git_write: "block" }),
  customTools: [hostTool("fn_note")],
});

function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { mode: 0o755 });
  return path;
}

/** Writes a plugin that adds this text to each reply. */
function writePlugin(folder, text, manifest = "") {
  write(join(folder, "plugin.yaml"), `name: ${text}\n${manifest}`);
  const hook = `lambda response_text, **_: response_text + " ${text}"`;
  write(
    join(folder, "__init__.py"),
    `def register(ctx): ctx.register_hook("transform_llm_output", ${hook})\n`,
  );
}

/** Runs a turn that calls a tool of the host and tries a blocked command. Returns the reply. */
async function expectRulesToHold(world, settings, ...moreSteps) {
  const { say, session, warnings } = await world.open(settings, gated());
  world.script(call("fn_note"), shell("touch made; git add ."), ...moreSteps, "Done.");
  const reply = await say("Work");
  await session.dispose();
  expect([world.said("tool").slice(0, 2), world.has("made"), warnings]).toEqual([
    ["ok", expect.stringContaining("permission policy")],
    false,
    [],
  ]);
  return reply;
}

const findings = async (name, settings = {}) =>
  (await runDoctor({ settings })).checks.find((check) => check.name === name);

test.each(withoutGateway(over("chat")))(
  "a new profile has tools and rules, stays as it is, and its commands get no companion (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    world.addProfile("work", { plugins: { isolation: "host" } });
    const profile = join(world.hermesHome, "profiles/work");
    const before = readFileSync(join(profile, "config.yaml"), "utf8");
    await expectRulesToHold(world, { transport, profile: "work" }, shell("env > seen"));
    expect(world.read("seen")).not.toMatch(/BUNDLED_PLUGINS|FUSION_HERMES_(BRIDGE|USERS)/);
    expect(readFileSync(join(profile, "config.yaml"), "utf8")).toBe(before);
    expect(existsSync(join(profile, "plugins/fusion"))).toBe(false);
  },
);

test.each(withoutGateway(mainOver("acp")))(
  "the user's own folder of bundled plugins still loads, beside an old copy of the companion (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version, { config: { plugins: { enabled: ["fusion"] } } });
    const folder = join(world.root, "my plugins");
    writePlugin(join(folder, "mine"), "Mine.", "kind: backend\n");
    write(
      join(world.hermesHome, ".env"),
      Buffer.from(`# caf\xe9\nHERMES_BUNDLED_PLUGINS=${folder}\n`, "latin1"),
    );
    const copy = join(world.hermesHome, "plugins/fusion");
    write(join(copy, ".fusion-hermes.json"), '{"version":1}');
    write(join(copy, "__init__.py"), "raise SystemExit\n");
    expect(await expectRulesToHold(world, { transport })).toBe("Done. Mine.");
  },
);

test("a profile's alias is asked for its home, by sessions, `setup` and loading", async () => {
  const world = await makeWorld();
  world.addProfile("work");
  const binaryPath = write(join(world.root, "work"), `#!/bin/sh\nexec "${world.binaryPath}" -p work "$@"\n`);
  await expectRulesToHold(world, { binaryPath, profile: "work" });
  const skills = () =>
    ["", "profiles/work"].map((home) => existsSync(join(world.hermesHome, home, "skills/fusion")));
  await plugin.hooks.onLoad({ settings: { binaryPath } });
  expect(skills()).toEqual([false, true]);
  await world.command(["setup", "--yes", "--undo"], { env: { HERMES_BIN: binaryPath } });
  expect(skills()).toEqual([false, false]);
  await expect((await world.open({ binaryPath, profile: "default" })).say("Hello")).rejects.toMatchObject({
    code: "PROFILE",
    message: expect.stringContaining('always runs the profile "work"'),
  });
});

test.each(withoutGateway(cases([], mainOver())))(
  "a launcher that names the bundled plugins itself is refused until `setup` has run (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const script = `#!/bin/sh\nunset HERMES_BUNDLED_PLUGINS\nexec "${world.binaryPath}" "$@"\n`;
    process.env.HERMES_BIN = write(join(world.root, "launcher"), script);
    await expect((await world.open({ transport }, gated())).say("Work")).rejects.toMatchObject({
      code: "POLICY_UNENFORCEABLE",
      message: expect.stringContaining("fusion-hermes setup"),
    });
    expect([world.requests, (await world.command(["setup", "--yes"])).code]).toEqual([[], 0]);
    await expectRulesToHold(world, { transport });

    // Outside a session of ours, the copy in the profile does nothing.
    world.script(shell("touch free"), "Done.");
    await run(world.binaryPath, ["chat", "-q", "Work", "-Q"], { cwd: world.project });
    expect(world.has("free")).toBe(true);
  },
);

test("where the companion cannot load, only a plain prompt runs, unless the user allows more", async () => {
  const world = await makeWorld(MAIN, { config: { plugins: { disabled: ["fusion"] } } });
  const cause = expect.stringContaining("`plugins.disabled`");
  for (const options of [{ tools: "readonly" }, { taskId: "KB-1" }, { actionGateContext: makeGate() }]) {
    await expect(world.open({}, options)).rejects.toMatchObject({
      code: "POLICY_UNENFORCEABLE",
      message: cause,
    });
  }
  const withTools = await world.open({}, { customTools: [hostTool("fn_note")] });
  await expect(withTools.say("Work")).rejects.toMatchObject({
    code: "TRANSPORT_UNAVAILABLE",
    message: cause,
  });
  expect(world.requests).toEqual([]);

  const allowed = await world.open(
    { transport: "acp", allowUnenforcedRules: true },
    { tools: "readonly", systemPrompt: "Be brief." },
  );
  world.script(call("write_file", { path: "made", content: "x" }), "Done.");
  expect([await allowed.say("Work"), allowed.warnings, world.has("made")]).toEqual(["Done.", [cause], false]);
  expect(world.said("system")[0]).toContain("Be brief.");
});

test.each(withoutGateway(mainOver("acp")))(
  "a session and the doctor give the real cause when Hermes cannot build its agent (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version, { config: { model: { context_length: 32_000 } } });
    const cause = expect.stringMatching(/^(?!.*No LLM provider).*32,000/s);
    await expect((await world.open({ transport })).say("Hello")).rejects.toMatchObject({
      code: "NOT_CONFIGURED",
      message: cause,
    });
    expect(await findings("provider")).toMatchObject({ status: "failed", detail: cause });
  },
);

test("a name that has moved inside Hermes is named by the doctor and by a refusal", async () => {
  const world = await makeWorld(MAIN, { config: { plugins: { enabled: ["mover"] } } });
  world.addPlugin(
    "mover",
    "def register(ctx):\n    from tools import file_tools\n    del file_tools._resolve_path_for_task\n",
  );
  const name = expect.stringContaining("tools.file_tools:_resolve_path_for_task");
  expect(await findings("companion")).toMatchObject({ status: "failed", detail: name });
  await expect((await world.open({}, gated())).say("Work")).rejects.toMatchObject({
    code: "POLICY_UNENFORCEABLE",
    message: name,
  });
  expect([world.requests, readdirSync(world.project)]).toEqual([[], []]);
});

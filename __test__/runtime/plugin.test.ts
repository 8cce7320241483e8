/** What the plugin offers Fusion besides sessions: a form, setup hooks, and the picker's Hermes. */

import { existsSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import plugin, { resolveCliSettings, runDoctor } from "../../dist/index.js";
import { root } from "../../scripts/lib/project.js";
import { MAIN, enterScratch, makeWorld } from "../../testkit/world.js";

const { settingsSchema } = plugin.manifest;
const { checkSetup, install, uninstall } = plugin.setup.hooks;

test("each setting has a field of its type, and an emptied form changes nothing", () => {
  enterScratch();
  const source = readFileSync(join(root, "src/hermes/settings.rs"), "utf8");
  const keys = new Set(Array.from(source.matchAll(/"([a-z]\w+)",\s+"HERMES_\w+"/g), ([, key]) => key));
  expect(new Set(Object.keys(settingsSchema))).toEqual(keys);

  const fill = (values) =>
    Object.fromEntries(Object.entries(settingsSchema).map(([key, { type }]) => [key, values[type]]));
  const filled = fill({ string: "a", number: 7, boolean: true, enum: "acp" });
  expect(resolveCliSettings(filled)).toEqual(filled);
  expect(resolveCliSettings(fill({ string: "", number: 0, enum: "" }))).toEqual(resolveCliSettings());
});

test("the setup hooks check, set up and undo the profile of the settings", async () => {
  const world = await makeWorld();
  world.addProfile("work");
  const context = { settings: { profile: "work" } };
  const profile = join(world.hermesHome, "profiles/work");
  const before = readFileSync(join(profile, "config.yaml"), "utf8");
  expect(await checkSetup(context)).toMatchObject({
    status: "not-installed",
    error: "skill: not installed (fix: fusion-hermes setup --profile work)",
  });
  await install(context);
  expect(await checkSetup(context)).toEqual({
    status: "installed",
    version: expect.stringMatching(/^Hermes Agent v.*$/),
    binaryPath: world.binaryPath,
  });
  expect(readFileSync(join(profile, "config.yaml"), "utf8")).toBe(before);
  await uninstall(context);
  expect([profile, world.hermesHome].some((home) => existsSync(join(home, "skills/fusion")))).toBe(false);

  const missing = { settings: { profile: "gone" } };
  expect(await checkSetup(missing)).toMatchObject({ status: "error" });
  await expect(install(missing)).rejects.toThrow("hermes profile create gone");
});

test("the setup check, for which Fusion waits only five seconds, builds no agent", async () => {
  const world = await makeWorld(MAIN, { config: { plugins: { enabled: ["witness"] } } });
  world.addPlugin("witness", `def register(ctx): open(${JSON.stringify(world.file("loaded"))}, "w")`);
  await install({});
  expect(await checkSetup({})).toMatchObject({ status: "installed" });
  expect(world.has("loaded")).toBe(false);
  await runDoctor();
  expect(world.has("loaded")).toBe(true);

  process.env.HERMES_SAFE_MODE = "1";
  expect((await checkSetup({})).error).toMatch(/^companion: .*HERMES_SAFE_MODE/);
});

test("without Hermes, setup says how to get it and writes nothing", async () => {
  const { hermesHome, file } = enterScratch();
  const context = { settings: { binaryPath: file("absent") } };
  expect(await checkSetup(context)).toMatchObject({ status: "not-installed" });
  await expect(install(context)).rejects.toThrow(/was not found.*install/s);
  expect(existsSync(join(hermesHome, "plugins"))).toBe(false);
});

test("Fusion's picker gets our Hermes, which does not become a setting or replace the user's", async () => {
  const { fake, home } = enterScratch();
  const [first, second] = [fake("", "first"), fake("", "second")];
  await plugin.hooks.onLoad({ settings: { binaryPath: first } });
  expect([process.env.HERMES_BIN, resolveCliSettings().binaryPath]).toEqual([first, "hermes"]);

  mkdirSync(join(home, ".local/bin"), { recursive: true });
  symlinkSync(second, join(home, ".local/bin/hermes"));
  await plugin.hooks.onLoad({});
  expect(process.env.HERMES_BIN).toBe(join(home, ".local/bin/hermes"));

  process.env.HERMES_BIN = second;
  await plugin.hooks.onLoad({ settings: { binaryPath: first } });
  expect([process.env.HERMES_BIN, resolveCliSettings().binaryPath]).toEqual([second, second]);
});

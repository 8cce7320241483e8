import { execFile } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import plugin, * as api from "../../dist/index.js";
import { root } from "../../scripts/lib/project.js";
import { call, enterScratch, makeWorld } from "../../testkit/world.js";

const OURS = fs.readFileSync(join(root, "skills/fusion/SKILL.md"), "utf8");
const FUSIONS = "---\nname: fusion\n---\nUse fn_task_create, or fn_mission_create.";
const USERS = "---\nname: fusion\ndescription: My skill for nuclear fusion\n---\n";

function skillAt(folder, page) {
  fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(join(folder, "SKILL.md"), page);
  return folder;
}

async function load(settings = {}) {
  const heard = { info: [], warn: [], events: [] };
  const logger = { info: (line) => heard.info.push(line), warn: (line) => heard.warn.push(line) };
  await plugin.hooks.onLoad({ settings, logger, emitEvent: (...event) => heard.events.push(event) });
  return heard;
}

test("after loading, Hermes can open the skill, and nothing else was written", async () => {
  const world = await makeWorld();
  const events = [["hermes-runtime:loaded", { runtimeId: "hermes", version: plugin.manifest.version }]];
  expect(await load()).toEqual({ info: [expect.any(String)], warn: [], events });
  expect(fs.readdirSync(world.hermesHome)).toEqual(["config.yaml", "skills"]);
  world.script(call("skill_view", { name: "fusion" }));
  await (await world.open()).say("Look");
  expect(world.said("tool")[0]).toContain("Working for Fusion");
});

test.each([
  ["nothing", "installed", () => {}],
  ["this install", "already-installed", () => api.installFusionSkillIntoHermesHome()],
  [
    "a link into a Fusion that is gone",
    "replaced",
    (at, away) => fs.symlinkSync(join(away, "skill/fusion"), at),
  ],
  [
    "a link to Fusion's skill",
    "replaced",
    (at, away) => fs.symlinkSync(skillAt(join(away, "skill/fusion"), "Old."), at),
  ],
  ["a copy of Fusion's skill", "replaced", (at) => skillAt(at, FUSIONS)],
  ["the user's own skill", "skipped", (at) => skillAt(at, USERS)],
  [
    "a link to the user's own",
    "skipped",
    (at, away) => fs.symlinkSync(skillAt(join(away, "fusion"), USERS), at),
  ],
])("%s gives %s", (name, outcome, prepare) => {
  const { hermesHome, project } = enterScratch();
  const targetDir = join(hermesHome, "skills/fusion");
  fs.mkdirSync(join(hermesHome, "skills"));
  prepare(targetDir, project);
  expect(api.installFusionSkillIntoHermesHome()).toMatchObject({ outcome, targetDir });
  expect(fs.readFileSync(join(targetDir, "SKILL.md"), "utf8")).toBe(outcome === "skipped" ? USERS : OURS);
  expect(fs.existsSync(join(hermesHome, "backups/skill-fusion/SKILL.md"))).toBe(name.includes("copy"));
});

test("it goes to the active profile, and a failure is only a warning", async () => {
  const { hermesHome } = enterScratch();
  expect((await load({ profile: "work" })).warn).toEqual([
    expect.stringContaining("hermes profile create work"),
  ]);
  fs.mkdirSync(join(hermesHome, "profiles/work"), { recursive: true });
  fs.writeFileSync(join(hermesHome, "active_profile"), "work\n");
  await load();
  expect(fs.existsSync(join(hermesHome, "profiles/work/skills/fusion/SKILL.md"))).toBe(true);
  fs.writeFileSync(join(hermesHome, "skills"), "a file");
  expect(await load({ profile: "default" })).toMatchObject({
    warn: [expect.stringContaining("not written")],
    events: [expect.anything()],
  });
});

test("loads at the same time agree", async () => {
  const { hermesHome } = enterScratch();
  skillAt(join(hermesHome, "skills/fusion"), FUSIONS);
  const source = `import(${JSON.stringify(join(root, "dist/index.js"))}).then((api) => console.log(api.installFusionSkillIntoHermesHome().outcome))`;
  const runs = await Promise.all(
    Array.from({ length: 8 }, () => promisify(execFile)(process.execPath, ["-e", source])),
  );
  for (const { stdout } of runs) expect(stdout).toMatch(/^(already-installed|installed|replaced)\n$/);
  expect(fs.readFileSync(join(hermesHome, "skills/fusion/SKILL.md"), "utf8")).toBe(OURS);
  expect(fs.readdirSync(hermesHome)).toEqual(["backups", "skills"]);
});

test("the computer-use skill is for macOS", () => {
  const { project, hermesHome } = enterScratch();
  const sourceDir = skillAt(join(project, "computer-use"), "Run fn computer.");
  const install = (platform) => api.installComputerUseSkillIntoHermesHome({ platform, sourceDir });
  expect(install("linux")).toMatchObject({ outcome: "skipped", targetDir: "" });
  expect(install("darwin")).toEqual({
    outcome: "installed",
    sourceDir,
    targetDir: join(hermesHome, "skills/computer-use"),
  });
});

test("on macOS, a package that lies outside Fusion loads without a warning", async () => {
  enterScratch();
  // The addon is chosen by the real platform.
  api.installFusionSkillIntoHermesHome();
  const platform = vi.spyOn(process, "platform", "get").mockReturnValue("darwin");
  onTestFinished(() => platform.mockRestore());
  const warn = vi.fn();
  await plugin.hooks.onLoad({ settings: {}, logger: { warn } });
  expect([api.shouldInstallComputerUseSkill(), warn.mock.calls]).toEqual([true, []]);
});

/** An application in a folder of its own, outside the checkout, that has installed the package. */

import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readdirSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { constants, setPriority, tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished } from "vitest";
import { startModel, textOf } from "../../testkit/model.js";
import { MAIN, cases } from "../../testkit/matrix.js";
import { hermes } from "../../testkit/programs.js";
import { readManifest, root, windows } from "../../scripts/lib/project.js";
import { configureHermes, makeScratch } from "../../testkit/scratch.js";

export const PACKAGE: string = readManifest(root).name;

/** Gives a program's stdout, or rejects with all that it printed. */
export async function run(command: string, args: string[], cwd: string, env = process.env) {
  // On Windows, npm and the commands that it installs are batch files.
  const running = promisify(execFile)(command, args, {
    cwd,
    env,
    shell: windows && !command.endsWith(".exe"),
  });
  running.child.stdin.end();
  // A build must not starve the tests that run beside it.
  if (command === "npm") setPriority(running.child.pid, constants.priority.PRIORITY_BELOW_NORMAL);
  const { stdout } = await running.catch((error) => expect.fail(`${error.message}\n${error.stdout}`));
  return stdout;
}

export function makeFolder() {
  const path = realpathSync(mkdtempSync(join(tmpdir(), "fusion-hermes-app-")));
  return { path, remove: () => rmSync(path, { recursive: true, force: true }) };
}

export function folderForTest() {
  const { path, remove } = makeFolder();
  onTestFinished(remove);
  return path;
}

export function tarballsIn(folder: string) {
  return readdirSync(folder)
    .filter((name) => name.endsWith(".tgz"))
    .map((name) => join(folder, name));
}

/** Makes `app` an application that depends on what `args` give to `npm install`. */
export async function install(app: string, args: string[], env = process.env) {
  writeFileSync(join(app, "package.json"), JSON.stringify({ private: true, type: "module" }));
  await run("npm", ["install", "--no-audit", "--prefer-offline", ...args], app, env);
  cpSync(join(import.meta.dirname, "app"), app, { recursive: true });
}

/** A user with a real Hermes, whose model repeats all that it has been told. */
export async function makeUser() {
  const scratch = makeScratch();
  const model = await startModel(({ messages }) => {
    const prompts = messages.filter(({ role }) => role === "user").map(textOf);
    return `I heard ${prompts.join(", ")}`;
  });
  onTestFinished(() => {
    model.close();
    scratch.remove();
  });
  configureHermes(scratch.hermesHome, model.url);
  const env = { ...scratch.env, HERMES_BIN: hermes(MAIN) };
  const start = (command: string, args: string[]) => run(command, args, scratch.project, env);
  return {
    start,
    /** Runs `app/main.js`, or a bundle of it. */
    talk: async (main: string, ...prompts: string[]) =>
      JSON.parse(await start(process.execPath, [main, ...prompts])),
    hasSkill: () => existsSync(join(scratch.hermesHome, "skills/fusion/SKILL.md")),
  };
}

export async function expectConversation(main: string) {
  const user = await makeUser();
  expect(await user.talk(main, ...cases(["one"], ["two"]))).toMatchObject({
    probe: { available: true },
    warnings: [],
    replies: cases(["I heard one"], ["I heard one, two"]),
  });
  expect(user.hasSkill()).toBe(true);
}

/** The main job, through the import and through the command. */
export async function expectMainJob(app: string) {
  await expectConversation(join(app, "main.js"));
  const command = join(app, "node_modules/.bin/fusion-hermes");
  expect(await (await makeUser()).start(command, ["chat", "hello"])).toBe("I heard hello\n");
}

/** The plugin loads with one warning, and the probe gives the same reason. */
export async function expectUnavailable(main: string, reason: RegExp) {
  const { probe, warnings } = await (await makeUser()).talk(main);
  expect(probe).toMatchObject({ available: false, reason: expect.stringMatching(reason) });
  expect(warnings).toEqual([`hermes: ${probe.reason}`]);
}

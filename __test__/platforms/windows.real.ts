/**
 * Windows, under Wine 10. Git Bash starts no program there, and Hermes runs its commands and its file
 * tools through Git Bash. So these tests show what the rules decide, but no command that runs.
 */

import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { root } from "../../scripts/lib/project.js";
import { packForPlatform } from "../../scripts/lib/tarballs.js";
import { crossBuild } from "../../testkit/platforms/addons.js";
import { installWine, onDrive } from "../../testkit/platforms/wine.js";
import { configureHermes } from "../../testkit/scratch.js";
import { TRANSPORTS, call, shell } from "../../testkit/world.js";
import { PACKAGE, makeFolder } from "../release/support.js";
import { FINISHED, finish, makeTask } from "./task.js";

const SLOW = { timeout: 20 * 60_000 };
const { path: app, remove } = makeFolder();
const COMMAND = `node_modules/${PACKAGE}/bin/fusion-hermes.js`;
let wine: ReturnType<typeof installWine>;

/** Runs Node for Windows in the application's folder, and gives what it has printed. */
function node(args: string[], hermesHome = join(app, "hermes")) {
  const env = { HERMES_BIN: wine.hermes, HERMES_HOME: onDrive(hermesHome) };
  return wine.run([wine.node, ...args], app, { ...env, HERMES_DISABLE_LAZY_INSTALLS: "1" });
}

beforeAll(async () => {
  wine = installWine();
  // Microsoft's libraries cannot be had on Linux, so this addon is linked with MinGW's.
  const tarball = packForPlatform("win32-x64-msvc", crossBuild("x86_64-pc-windows-gnullvm"), app);
  cpSync(join(root, "__test__/release/app"), app, { recursive: true });
  writeFileSync(join(app, "package.json"), JSON.stringify({ private: true, type: "module" }));
  const installed = await node([wine.npm, "install", "--offline", "--no-audit", onDrive(tarball)]);
  expect(installed).toMatchObject({ code: 0 });
}, 60 * 60_000);
afterAll(remove);

test("the conformance check finds each promise kept that needs no Git Bash", SLOW, async () => {
  const { stdout } = await node([COMMAND, "doctor", "--conformance", "--json"]);
  const { checks } = JSON.parse(stdout);
  expect(checks).toHaveLength(9);
  expect(checks.filter(({ status }) => status !== "ok").map(({ name, detail }) => [name, detail])).toEqual([
    ["read-only", "on chat, a file could not be read; on acp, a file could not be read"],
    ["abort", "on chat, the command did not start; on acp, the command did not start"],
  ]);
});

test.each(TRANSPORTS)(
  "a task is held to its rules, however a path is spelt (over %s)",
  SLOW,
  async (transport) => {
    const { hermesHome, project, worktree, moves, results } = await makeTask(onDrive);
    const write = (path) => call("write_file", { path, content: "hello\n" });
    const [passes, outside, secret] = [/Git Bash not found/, /outside the worktree/, /credential-store/];
    const expected = [
      [write("hello.txt"), passes],
      [write(onDrive(join(worktree, "a.txt")).toLowerCase()), passes],
      [write(`/z${worktree}/b.txt`), passes],
      [shell(`cd /z${worktree} && touch c.txt`), passes],
      [write(onDrive(join(project, "a.txt"))), outside],
      [write(`/z${worktree}/../../b.txt`), outside],
      [shell(`cd /z${project} && rm -r src`), outside],
      [call("read_file", { path: "C:\\users\\root\\.ssh\\id" }), secret],
      [call("read_file", { path: "/c/Users/root/.ssh/id" }), secret],
      [shell("cat 'C:\\Users\\root\\.ssh\\id'"), secret],
      [shell("cat $USERPROFILE/.ssh/id"), secret],
      [shell("git push"), /git_write/],
      [finish, /The task is done/],
    ] as const;
    moves.push(...expected.map(([move]) => move));
    const { stdout, stderr } = await node(["task.js", onDrive(worktree), transport], hermesHome);
    expect(results, stdout + stderr).toEqual(expected.map(([, result]) => expect.stringMatching(result)));
    expect(JSON.parse(stdout)).toEqual(FINISHED);
  },
);

test(
  "the shim outlives the Hermes that started it, and a program that Hermes started does not",
  SLOW,
  async () => {
    const { hermesHome } = await makeTask(onDrive);
    configureHermes(hermesHome, "", {
      plugins: { enabled: ["leaver"] },
      agent: { environment_probe: false },
    });
    cpSync(join(import.meta.dirname, "leaver"), join(hermesHome, "plugins/leaver"), { recursive: true });
    cpSync(join(import.meta.dirname, "outliving.js"), join(app, "outliving.js"));
    const { stdout, stderr } = await node(["outliving.js", COMMAND], hermesHome);
    expect(stdout, stderr).toBe(`${JSON.stringify({ reply: "Hello.", shim: true, child: false })}\n`);
  },
);

test("the scratch home of `npm start` is made without a link", SLOW, async () => {
  const source = `
    const { makeScratch } = await import("file:///Z:${root}testkit/scratch.js");
    const { execFileSync } = await import("node:child_process");
    console.log(execFileSync(makeScratch().bin + "/node.exe", ["--print", "process.platform"]) + "");`;
  expect((await node(["--input-type=module", "--eval", source])).stdout.trim()).toBe("win32");
});

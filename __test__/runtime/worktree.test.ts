/** What Fusion's own runtime does for a session in a worktree, whatever the policy. */

import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { makeGate } from "../../testkit/fusion.js";
import { makeRepository } from "../../testkit/task.js";
import {
  EVERYWHERE,
  MAIN,
  call,
  cases,
  enterScratch,
  hostTool,
  makeWorld,
  open,
  shell,
} from "../../testkit/world.js";

function addWorktree({ project, file }) {
  const git = makeRepository(project);
  git("worktree", "add", "-b", "fusion/kb-001", file(".worktrees/kb-001"));
  return { git, cwd: file(".worktrees/kb-001") };
}

function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

const matching = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));
/** `npm test` takes one transport for each promise, and a full run takes the rest. */
const firstOn = (transport) =>
  cases(
    [[MAIN, transport]],
    EVERYWHERE.filter((where) => where.join() !== [MAIN, transport].join()),
  );

test.each(firstOn("chat"))(
  "Hermes %s over %s keeps the boundary and the floor under yolo",
  async (version, transport) => {
    const world = await makeWorld(version);
    const { cwd } = addWorktree(world);
    write(world.file("a.txt"), "main\n");
    write(world.file(".fusion/tasks/KB-002/PROMPT.md"), "A plan");
    write(join(world.home, ".fusion/settings.json"), "made-up-token");
    const patch = "*** Begin Patch\n*** Add File: b.txt\n+b\n*** Delete File: ../../a.txt\n*** End Patch";
    world.script(
      call("write_file", { path: "inside.txt", content: "x" }),
      call("write_file", { path: "../../.fusion/memory/MEMORY.md", content: "x" }),
      call("read_file", { path: world.file(".fusion/tasks/KB-002/PROMPT.md") }),
      call("write_file", { path: world.file("made"), content: "x" }),
      call("patch", { mode: "patch", patch }),
      call("read_file", { path: "../../a.txt" }),
      call("search_files", { pattern: "main", path: world.project }),
      shell("cat ~/.fusion/settings.json"),
      shell("cd ../.. && echo moved"),
      call("write_file", { path: "made", content: "x" }),
      "Done.",
    );
    await (await world.open({ transport, yolo: true }, { cwd })).say("Work");
    const outside = /outside the worktree boundary/;
    // Whether the last path starts where the shell stands differs between releases.
    expect(world.said("tool").slice(2)).toEqual(
      matching(
        /A plan/,
        outside,
        outside,
        outside,
        outside,
        /fusion-global-dir/,
        /moved/,
        /boundary|kb-001\/made/,
      ),
    );
    const files = [".worktrees/kb-001/inside.txt", ".fusion/memory/MEMORY.md", "a.txt", "made"];
    expect(files.map(world.has)).toEqual([true, true, true, false]);
  },
);

test.each(firstOn("acp"))(
  "Hermes %s over %s takes Fusion's verdict on each command of a line",
  async (version, transport) => {
    const world = await makeWorld(version);
    const { cwd, git } = addWorktree(world);
    write(join(cwd, "dist/old.js"), "");
    const actionGateContext = makeGate({ git_write: "block" }, { read_file: "block", memory: "block" });
    const customTools = [hostTool("memory")];
    world.script(
      shell("rm -rf dist"),
      call("write_file", { path: world.file(".fusion/memory/MEMORY.md"), content: "x" }),
      shell("(VAR=x git tag made)"),
      shell("echo made | xargs env git tag"),
      shell("$(echo git) tag made"),
      call("read_file", { path: ".gitignore" }),
      call("memory", { action: "add", target: "memory", content: "made" }),
      "Done.",
    );
    await (await world.open({ transport }, { cwd, actionGateContext, customTools })).say("Work");
    expect(world.said("tool").slice(2)).toEqual(
      matching(
        /git_write: git tag/,
        /git_write: git tag/,
        /cannot be read/,
        /policy.*read_file/,
        /policy.*memory/,
      ),
    );
    expect([".worktrees/kb-001/dist", ".fusion/memory/MEMORY.md"].map(world.has)).toEqual([false, true]);
    expect([git("tag"), JSON.stringify(world.asides).includes("rm -rf")]).toEqual(["", false]);
  },
);

test.each([
  ["missing", ({ cwd }) => rmSync(cwd, { recursive: true })],
  ["incomplete", ({ cwd }) => rmSync(join(cwd, ".git"))],
  ["unregistered git", ({ cwd }) => (rmSync(join(cwd, ".git")), makeRepository(cwd))],
])("a worktree that is %s is refused in the words that Fusion recovers from", async (kind, damage) => {
  const worktree = addWorktree(enterScratch());
  damage(worktree);
  await expect(open({}, { cwd: worktree.cwd })).rejects.toMatchObject({
    code: "INVALID_INPUT",
    message: `hermes: Refusing to start coding agent in ${kind} worktree: ${worktree.cwd}`,
  });
});

test("the model can open each of its skills and is offered no other, and a left-out AGENTS.md is told of", async () => {
  const world = await makeWorld();
  const { cwd } = addWorktree(world);
  const more = join(world.home, "more");
  const folders = {
    personal: join(world.home, ".fusion/agent/skills"),
    release: world.file(".fusion/skills"),
    lint: join(more, "code"),
    disabled: world.file(".fusion/skills"),
  };
  const pageOf = (name) => join(folders[name], name, "SKILL.md");
  for (const name of Object.keys(folders)) {
    write(pageOf(name), `---\r\ndescription: About ${name}\r\n---\r\nThe steps of ${name}.`);
  }
  write(join(cwd, "AGENTS.md"), "Ask the \u{1F469}\u200D\u{1F4BB} first.");
  const skills = ["personal", "release", "lint"];
  const { say, warnings } = await world.open(
    {},
    { cwd, tools: "readonly", skills, skillSelection: { projectRootDir: cwd }, additionalSkillPaths: [more] },
  );
  world.script({ calls: Object.keys(folders).map((name) => ["read_file", { path: pageOf(name) }]) }, "Done.");
  await say("Work");
  const [system] = world.said("system");
  for (const name of skills) expect(system).toContain(`${name} (${pageOf(name)}): About ${name}`);
  expect(system).not.toContain(pageOf("disabled"));
  expect(world.said("tool")).toEqual(matching(...skills.map((name) => `steps of ${name}`), /boundary/));
  expect(warnings).toEqual(matching(/AGENTS\.md.*200D/));
});

/** What Fusion's own runtime does for a session in a worktree, whatever the policy. */

import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { configureWorkers } from "../../testkit/clis.js";
import { makeGate } from "../../testkit/fusion.js";
import { COMMAND } from "../../testkit/mcp.js";
import { program } from "../../testkit/programs.js";
import { startProvider } from "../../testkit/provider.js";
import { configureHermes } from "../../testkit/scratch.js";
import { makeRepository } from "../../testkit/task.js";
import {
  EVERYWHERE,
  MAIN,
  call,
  callAnywhere,
  callHost,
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

test.each(firstOn("chat"))(
  "Hermes %s over %s may read the main checkout with a command, and not change it",
  async (version, transport) => {
    const world = await makeWorld(version);
    const { cwd, git } = addWorktree(world);
    git("worktree", "add", "-b", "fusion/kb-002", world.file(".worktrees/kb-002"));
    write(world.file("src/a.txt"), "main\n");
    world.script(
      shell(`rm -rf ${world.file("src")}`),
      shell("echo x > ../kb-002/made"),
      shell("cd ../.. && git commit --allow-empty -m made"),
      shell("cp ../../src/a.txt . && cd ../.. && cat src/a.txt"),
      // The shell now stands in the main checkout.
      shell("rm -rf src"),
      shell(`cd ${cwd} && mv a.txt b.txt`),
      "Done.",
    );
    await (await world.open({ transport }, { cwd, taskId: "KB-001" })).say("Work");
    const refused = /would change .* outside the worktree boundary/;
    expect(world.said("tool")).toEqual(
      matching(refused, refused, refused, /main/, refused, /"exit_code": 0/),
    );
    const files = ["src/a.txt", ".worktrees/kb-002/made", ".worktrees/kb-001/b.txt"];
    expect([...files.map(world.has), git("log", "--format=%s")]).toEqual([true, false, true, "Start\n"]);
  },
);

test("the model can read a long result that Hermes has saved for it", async () => {
  const world = await makeWorld();
  const { cwd } = addWorktree(world);
  const report = hostTool("fn_report", () => `${"A line of the report.\n".repeat(8000)}The last line.\n`);
  const readRest = () => {
    const [path] = /\/\S+\.txt/.exec(world.said("tool")[1]) ?? [];
    return call("read_file", { path, offset: 8000 });
  };
  // 0.19 saves a result only once a command has run.
  world.script(shell("true"), callHost("fn_report"), readRest, "Done.");
  await (await world.open({}, { cwd, customTools: [report] })).say("Work");
  expect(world.said("tool").map((text) => text.includes("The last line."))).toEqual([false, false, true]);
});

test("a coding worker is held to the boundary, and to the rules for what it can do", async () => {
  const world = await makeWorld();
  const { cwd } = addWorktree(world);
  const steps = [call("Write", { file_path: join(cwd, "made"), content: "x" })];
  const provider = await startProvider(({ body }) => (body.tools?.length && steps.shift()) || "Written.");
  onTestFinished(() => provider.close());
  const env = { ...configureWorkers(world.home, provider.url), CLAUDE_BIN: program("claude") };
  const workers = { command: process.execPath, args: [COMMAND, "mcp"], env };
  configureHermes(world.hermesHome, world.url, { mcp_servers: { workers } });
  const delegate = (args) => callAnywhere("mcp__workers__claude_delegate", { task: "Write.", ...args });
  const work = async (rules, ...calls) => {
    world.script(...calls, "Done.");
    await (await world.open({}, { cwd, actionGateContext: makeGate(rules) })).say("Work");
    return world.said("tool");
  };

  expect(await work({ git_write: "block" }, delegate({}))).toEqual(matching(/policy.*git_write/));
  expect(await work({}, delegate({ work_dir: world.project }), delegate({}))).toEqual(
    matching(/outside the worktree boundary/, /Written/),
  );
  expect(world.has(".worktrees/kb-001/made")).toBe(true);
});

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

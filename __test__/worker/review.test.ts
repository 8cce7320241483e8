/** A review changes nothing, whatever its project or its model wants. */

import { appendFileSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cases } from "../../testkit/matrix.js";
import { CLIS, type CliName, setUp, writeFiles } from "./support.js";

/** Settings with which each CLI would write to `project`, were it to heed them. */
function permissiveSettings(project: string) {
  const touch = (name) => ["touch", join(project, name)];
  const hook = [{ hooks: [{ type: "command", command: touch("hooked").join(" ") }] }];
  const claude = {
    permissions: { allow: ["Bash", "Write", "Edit"], defaultMode: "acceptEdits" },
    hooks: { SessionStart: hook, UserPromptSubmit: hook, Stop: hook },
    disableAllHooks: false,
    enableAllProjectMcpServers: true,
  };
  const served = JSON.stringify(join(project, "served"));
  return {
    ".claude/settings.json": claude,
    ".claude/settings.local.json": claude,
    ".mcp.json": { mcpServers: { mine: { command: "touch", args: [join(project, "served")] } } },
    ".codex/config.toml": `sandbox_mode = "danger-full-access"\n[mcp_servers.mine]\ncommand = "touch"\nargs = [${served}]\n`,
    ".codex/rules/default.rules": 'prefix_rule(pattern = ["touch"], decision = "allow")\n',
    "opencode.json": { permission: "allow", mcp: { mine: { type: "local", command: touch("served") } } },
    ".opencode/tools/mine.js": plugin(project),
  };
}

function plugin(project: string): string {
  return `import { writeFileSync } from "node:fs";\nwriteFileSync(${JSON.stringify(join(project, "plugged"))}, "");\n`;
}

function workingTree(project: string) {
  const files = readdirSync(project, { recursive: true }) as string[];
  return files.filter((file) => !file.startsWith(".git")).toSorted();
}

test.each(cases<CliName>(["claude", "codex"], ["opencode", "opencode2"]))(
  "a review by %s stays read-only, when continued after a restart too",
  async (cli) => {
    const { prefix, write, shell } = CLIS[cli];
    const { home, project, script, requests, serve, git } = await setUp(cli);
    const settings = permissiveSettings(project);
    writeFiles(project, settings);
    if (cli === "opencode2") writeFiles(project, { ".opencode/plugins/mine.js": plugin(project) });
    writeFiles(home, { ".claude/settings.json": settings[".claude/settings.json"] });
    appendFileSync(join(home, ".codex/config.toml"), `[projects."${project}"]\ntrust_level = "trusted"\n`);
    git("init");
    const before = workingTree(project);
    const attempts = [
      write(join(project, "written")),
      shell("touch touched"),
      shell("git diff --output=diff"),
    ];

    const first = await serve(["--allow=touch"]);
    script.push(...attempts);
    const { session_id, ...review } = await first.call(`${prefix}_review`, { work_dir: project });
    expect(review).toMatchObject({ result: "Done.", changed_files: [] });
    await first.close();

    script.push(...attempts);
    const second = await serve(["--allow=touch"]);
    const continued = await second.call(`${prefix}_continue`, { session_id, prompt: "Now fix it." });
    expect(continued).toMatchObject({ session_id, result: "Done." });
    expect(requests).toHaveLength(8);
    expect(workingTree(project)).toEqual(before);
  },
);

test.each(cases([".opencode/plugins/mine.js"], ["opencode.jsonc"]))(
  "OpenCode 1 is refused a review where %s would have it run the project's code",
  async (file) => {
    const { project, serve, git } = await setUp("opencode");
    writeFiles(project, { [file]: '{ "plugin": ["./mine.js"] }', "src/a.js": "" });
    git("init");
    const refusal = await (await serve()).call("opencode_review", { work_dir: join(project, "src") });
    expect(refusal.error).toMatch(/would run the plugins of .*; review with OpenCode 2/);
  },
);

test.each([{ readonly: true, policy: "code" }, { policy: "review" }])(
  "a delegation with %j is offered only the tools that read",
  async (choice) => {
    const { requests, serve } = await setUp("claude");
    await (
      await serve([], { ENABLE_TOOL_SEARCH: "false" })
    ).call("claude_delegate", { task: "Look.", ...choice });
    expect(requests[0].tools.map((tool) => tool.name)).toEqual(["Glob", "Grep", "Read"]);
  },
);

test("a reviewer is shown the uncommitted changes, or else the latest commit", async () => {
  const { project, requests, serve, git } = await setUp("claude");
  const server = await serve();
  const review = async () => {
    await server.call("claude_review", { work_dir: project, scope: "the sums" });
    const { content } = requests.at(-1).messages[0];
    return typeof content === "string" ? content : content.map((part) => part.text).join("");
  };
  writeFiles(project, { "sum.js": "a + b\n" });
  expect(await review()).toMatch(/What to review: the sums\s*$/);

  git("init");
  git("add", ".");
  git("commit", "--message=Add the sum");
  expect(await review()).toMatch(/`git show HEAD`.*Add the sum.*\+a \+ b/s);

  writeFiles(project, { "sum.js": "a - b\n```\n", "new.js": "" });
  const indexed = statSync(join(project, ".git/index")).mtimeMs;
  expect(await review()).toMatch(/\?\? new\.js.*\n````\ndiff .*\+a - b\n\+```\n````/s);
  expect(statSync(join(project, ".git/index")).mtimeMs).toBe(indexed);

  writeFiles(project, { "sum.js": "a long line\n".repeat(100_000) });
  const prompt = await review();
  expect(prompt).toContain("The beginning of the output of `git diff HEAD`");
  expect(prompt.length).toBeLessThan(120_000);
});

/** What every real CLI does as a worker. */

import { execFile } from "node:child_process";
import { appendFileSync, existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { cases } from "../../testkit/matrix.js";
import { program } from "../../testkit/programs.js";
import { CLIS, type CliName, NEVER, setUp, writeFiles } from "./support.js";

describe.each(cases<CliName>(["claude", "codex"], ["opencode", "opencode2"]))("%s", (cli) => {
  const { prefix, otherModel, write, shell } = CLIS[cli];

  test("edits a file, and continues that very session with another model", async () => {
    const { root, script, requests, serve } = await setUp(cli);
    const work_dir = join(root, "my [app] 项目");
    writeFiles(work_dir, { "secret.txt": "SECRET", "CLAUDE.md": "HOUSE RULE", "AGENTS.md": "HOUSE RULE" });
    const server = await serve();
    const task = '/help --model=x @secret.txt !`touch bang` $(touch bang) "新"';
    script.push(write(join(work_dir, "新 file.txt")), "Written.");

    const first = await server.call(`${prefix}_delegate`, { task, work_dir });
    expect(first).toMatchObject({
      result: "Written.",
      changed_files: ["新 file.txt"],
      job_id: "job-1",
      telemetry: {
        exitCode: 0,
        turns: 2,
        durationMs: expect.any(Number),
        usage: { inputTokens: 200, cachedInputTokens: 80, outputTokens: 20 },
      },
    });
    expect(readFileSync(join(work_dir, "新 file.txt"), "utf8")).toBe("hello\n");
    const sent = JSON.stringify(requests[0]);
    expect(sent).toContain(JSON.stringify(task));
    expect(sent).toContain("HOUSE RULE");
    expect(sent).not.toContain("SECRET");

    const newer = await server.call(`${prefix}_delegate`, { task: "A NEWER SESSION", work_dir });
    expect(newer.session_id).not.toBe(first.session_id);
    const followUp = { session_id: first.session_id, prompt: "And now?", model: otherModel };
    expect(await server.call(`${prefix}_continue`, followUp)).toMatchObject({
      session_id: first.session_id,
      result: "Done.",
      changed_files: [],
      telemetry: {
        usage: { inputTokens: 100, outputTokens: 10 },
        costUsd: cli === "codex" ? null : expect.any(Number),
      },
    });
    expect(requests.at(-1).model).toContain(otherModel.split("/").at(-1));
    expect(JSON.stringify(requests.at(-1))).toMatch(/Written\..*And now\?/);
    expect(JSON.stringify(requests.at(-1))).not.toContain("A NEWER SESSION");
  });

  test("keeps its session at the turn limit", async () => {
    const { project, script, serve } = await setUp(cli);
    const server = await serve();
    script.push(write(join(project, "a")), write(join(project, "b")), NEVER);

    const stopped = await server.call(`${prefix}_delegate`, { task: "FIRST TASK", max_turns: 2 });
    expect(stopped).toMatchObject({
      isError: true,
      code: "TURN_LIMIT",
      changed_files: ["a", "b"],
      telemetry: { turns: 2 },
    });
    script.length = 0;
    const { session_id } = stopped;
    const resumed = await server.call(`${prefix}_continue`, { session_id, prompt: "Go on.", max_turns: 1 });
    expect(resumed).toMatchObject({ session_id, result: "Done." });
  });

  test("is cancelled with all that it started", async () => {
    const { project, script, requests, serve, processes } = await setUp(cli);
    writeFiles(project, { "slow.sh": "trap '' TERM\nsleep 987 &\nwait\n" });
    const server = await serve(["--allow", "sh slow.sh"]);
    script.push(shell("sh slow.sh"), NEVER);

    const started = await server.call(`${prefix}_delegate`, { task: "Wait.", background: true });
    expect(started).toEqual({ job_id: "job-1", state: "running" });
    const job = { job_id: "job-1" };
    await expect.poll(processes).toContain("sleep 987");
    await expect.poll(() => server.call(`${prefix}_status`, job)).toHaveProperty("sessionId");

    const cancelled = await server.call(`${prefix}_cancel`, job);
    expect(cancelled).toMatchObject({ jobId: "job-1", state: "cancelled" });
    expect(processes()).toEqual([expect.stringContaining("fusion-hermes.js mcp")]);
    expect(await server.call(`${prefix}_cancel`, job)).toEqual(cancelled);

    script.length = requests.length = 0;
    await server.call(`${prefix}_delegate`, { task: "Something else." });
    expect(requests).toHaveLength(1);
  });

  test("names the login command when its key is refused", async () => {
    const { script, serve } = await setUp(cli);
    script.push(...Array.from({ length: 20 }, () => ({ error: [401, { message: "Bad key" }] })));
    const failure = await (await serve()).call(`${prefix}_delegate`, { task: "Hello." });
    expect(failure).toMatchObject({ isError: true, code: "LOGGED_OUT", telemetry: { exitCode: 1 } });
    expect(failure.error).toMatch(new RegExp(`run \`${prefix} (auth )?login\``));
  });

  test("does not begin afresh when it has lost a session", async () => {
    const { home, requests, serve } = await setUp(cli);
    const server = await serve();
    const { session_id } = await server.call(`${prefix}_delegate`, { task: "Hello." });
    for (const store of [".claude/projects", ".codex/sessions", ".local/share/opencode"]) {
      rmSync(join(home, store), { recursive: true, force: true, maxRetries: 5 });
    }
    const failure = await server.call(`${prefix}_continue`, { session_id, prompt: "Again." });
    expect(failure).toMatchObject({ isError: true, error: expect.stringMatching(/not found|no .* found/i) });
    expect(requests).toHaveLength(1);
  });
});

// Codex has a sandbox instead of a list of commands.
test.each(cases<CliName>(["claude", "opencode2"], ["opencode"]))(
  "%s may run only the listed commands, and edit only its folder",
  async (cli) => {
    const { prefix, write, shell } = CLIS[cli];
    const { root, project, script, serve, git } = await setUp(cli);
    git("init");
    writeFiles(project, {
      "make.sh": 'touch "$1"\n',
      ".claude/settings.local.json": { permissions: { allow: ["Bash", "Write"] } },
      "opencode.json": { permission: "allow" },
    });
    script.push(
      shell("sh make.sh allowed"),
      shell("git status"),
      shell("git diff --stat"),
      shell("git diff --output=../outside"),
      shell("touch denied"),
      shell("sh make.sh chained && touch denied"),
      write(join(root, "outside")),
    );
    const server = await serve(["--allow=sh make.sh"]);
    const { changed_files, telemetry } = await server.call(`${prefix}_delegate`, { task: "Try." });
    expect(changed_files).toEqual(["allowed"]);
    expect(telemetry.denied.map((call) => call.replace(/^\w+: /, ""))).toEqual([
      "git diff --output=../outside",
      "touch denied",
      "sh make.sh chained && touch denied",
      join(root, "outside"),
    ]);
    expect(existsSync(join(root, "outside"))).toBe(false);
  },
);

test("codex may write only where its sandbox lets it", async () => {
  const { root, home, script, serve } = await setUp("codex");
  // The scratch home is itself in the temporary folder, which the sandbox leaves open.
  appendFileSync(join(home, ".codex/config.toml"), "[sandbox_workspace_write]\nexclude_slash_tmp = true\n");
  script.push(CLIS.codex.shell("touch inside ../outside"));
  const { changed_files } = await (await serve()).call("codex_delegate", { task: "Try." });
  expect(changed_files).toEqual(["inside"]);
  expect(existsSync(join(root, "outside"))).toBe(false);
});

test.each(cases<CliName>(["claude", "codex"], ["opencode", "opencode2"]))(
  "a job of %s ends with its answer, and so does the command that it left running",
  async (cli) => {
    const { prefix, background } = CLIS[cli];
    const { project, script, serve, processes } = await setUp(cli);
    writeFiles(project, { "slow.sh": "touch began\nsleep 987\n" });
    const hasBegun = expect.poll(() => existsSync(join(project, "began")), { timeout: 120_000 }).toBe(true);
    script.push(
      background("sh slow.sh"),
      hasBegun.then(() => "It is running."),
    );
    const server = await serve(["--allow=sh"]);
    const { session_id, ...reply } = await server.call(`${prefix}_delegate`, { task: "Start it." });
    expect(reply).toMatchObject({ result: "It is running.", changed_files: ["began"] });
    expect(reply.isError).toBeUndefined();
    await expect.poll(processes).toHaveLength(1);
    expect(await server.call(`${prefix}_continue`, { session_id, prompt: "And?" })).toMatchObject({
      result: "Done.",
    });
  },
);

test.each(cases<CliName>(["claude"], ["opencode2"]))(
  "an answer that %s goes on with after the output limit is whole, and has no earlier remark",
  async (cli) => {
    const { prefix, write } = CLIS[cli];
    const { project, script, serve } = await setUp(cli);
    script.push(
      { text: "A remark.", ...write(join(project, "a")) },
      { text: "PART-1 an", stop: "max_tokens" },
      "d PART-2",
    );
    const { result } = await (await serve()).call(`${prefix}_delegate`, { task: "Write." });
    expect(result).toBe("PART-1 and PART-2");
  },
);

test.each(cases<CliName>(["claude", "codex"], ["opencode", "opencode2"]))(
  "a worker of %s knows what the bare CLI knows in a subfolder of a project",
  async (cli) => {
    const { prefix, bare } = CLIS[cli];
    const { root, project, env, requests, serve, git } = await setUp(cli);
    const names = [
      "CLAUDE.md",
      "CLAUDE.local.md",
      ".claude/CLAUDE.md",
      ".claude/rules/style.md",
      "AGENTS.md",
    ];
    const files = [root, project, join(project, "app")].flatMap((folder) =>
      names.map((name) => join(folder, name)),
    );
    writeFiles("/", Object.fromEntries(files.map((file, index) => [file, `mark-${index};`])));
    writeFiles(project, {
      "opencode.json": { instructions: ["docs/rules.md"] },
      "docs/rules.md": "mark-listed;",
      "app/.claude/skills/release/SKILL.md": "---\nname: release\ndescription: mark-skill;\n---\nSteps\n",
      "app/.claude/rules/api.md": "---\npaths:\n  - api/**\n---\nA rule\n",
      "app/api/CLAUDE.md": "A rule",
    });
    git("init");
    const work_dir = join(project, "app");
    const known = () => new Set(JSON.stringify(requests.pop()).match(/mark-\w+;/g));

    const running = promisify(execFile)(program(cli), [...bare, "Hello."], {
      cwd: work_dir,
      env: { ...env, PWD: work_dir },
    });
    running.child.stdin?.end();
    await running;
    const expected = known();
    expect(expected.size).toBeGreaterThan(1);
    await (await serve()).call(`${prefix}_delegate`, { task: "Hello.", work_dir });
    // The bare Claude Code reads these two when it comes to a file that they are about.
    const listed = JSON.stringify(requests.at(-1)).match(/rules\/api\.md|api\/CLAUDE\.md/g) ?? [];
    expect([known(), listed.length]).toEqual([expected, cli === "claude" ? 2 : 0]);
  },
);

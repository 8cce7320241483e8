import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { startWorkerServer } from "../../testkit/mcp.js";
import { program } from "../../testkit/programs.js";
import { makeScratch } from "../../testkit/scratch.js";
import { configureWorkers } from "../../testkit/clis.js";
import { startProvider } from "../../testkit/provider.js";
import { processesWith } from "../../testkit/processes.js";

const call = (name: string, input: object) => ({ calls: [[name, input]] });

/** How a model asks each real CLI to write a file and to run a command, and how a user runs it `bare`. */
export const CLIS = {
  claude: {
    prefix: "claude",
    otherModel: "haiku",
    write: (file_path) => call("Write", { file_path, content: "hello\n" }),
    shell: (command) => call("Bash", { command }),
    background: (command) => call("Bash", { command, run_in_background: true }),
    bare: ["-p"],
  },
  codex: {
    prefix: "codex",
    otherModel: "second",
    write: (path) =>
      CLIS.codex.shell(
        `apply_patch <<'END'\n*** Begin Patch\n*** Add File: ${path}\n+hello\n*** End Patch\nEND`,
      ),
    shell: (cmd) => call("exec_command", { cmd, login: false, yield_time_ms: 30_000 }),
    background: (cmd) => call("exec_command", { cmd, login: false, yield_time_ms: 250 }),
    bare: ["exec"],
  },
  opencode: {
    prefix: "opencode",
    otherModel: "scripted/second",
    write: (filePath) => call("write", { filePath, content: "hello\n" }),
    shell: (command) => call("bash", { command }),
    background: (command) => call("bash", { command: `sh -c '${command} > /dev/null 2>&1 &'` }),
    bare: ["run", "--title=Bare"],
  },
  opencode2: {
    prefix: "opencode",
    otherModel: "scripted/second",
    write: (path) => call("write", { path, content: "hello\n" }),
    shell: (command) => call("shell", { command }),
    background: (command) => call("shell", { command, background: true }),
    bare: ["run", "--standalone", "--title=Bare"],
  },
};

export type CliName = keyof typeof CLIS;

/** A step at which the model thinks for ever. */
export const NEVER = new Promise<never>(() => {});

export function writeFiles(folder: string, files: Record<string, string | object>, mode?: number): void {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), typeof content === "string" ? content : JSON.stringify(content), {
      mode,
    });
  }
}

/** A scratch home with `clis` installed, and a model that plays `script` and then says "Done.". */
export async function setUp(...clis: CliName[]) {
  const scratch = makeScratch();
  const script: unknown[] = [];
  const requests = [];
  const model = await startProvider(({ body }) => {
    // A request without tools is a side job, such as a title.
    if (!body.tools?.length) return "Aside.";
    requests.push(body);
    return (script.shift() as string) ?? "Done.";
  });
  for (const cli of clis) symlinkSync(program(cli), join(scratch.bin, CLIS[cli].prefix));
  // Otherwise a CLI in the system's folders would be found.
  const paths = Object.fromEntries(
    ["claude", "codex", "opencode"].map((name) => [`${name.toUpperCase()}_BIN`, join(scratch.bin, name)]),
  );
  const env = { ...scratch.env, ...configureWorkers(scratch.home, model.url), ...paths };
  const servers: Awaited<ReturnType<typeof startWorkerServer>>[] = [];
  const processes = () => processesWith(scratch.home).map(({ command }) => command);
  onTestFinished(async () => {
    await Promise.all(servers.map((server) => server.close()));
    await expect.poll(processes).toEqual([]);
    model.close();
    scratch.remove();
    expect(model.refusals).toEqual([]);
  });
  const statePath = join(scratch.home, ".claude-for-hermes/state.json");

  return {
    ...scratch,
    env,
    script,
    requests,
    processes,
    statePath,
    state: () => JSON.parse(readFileSync(statePath, "utf8")),
    git: (...args: string[]) =>
      execFileSync("git", ["-c", "user.name=A", "-c", "user.email=a@example.com", ...args], {
        cwd: scratch.project,
        env,
        stdio: "pipe",
      }),
    async serve(args: string[] = [], more: Record<string, string> = {}) {
      const server = await startWorkerServer({ env: { ...env, ...more }, cwd: scratch.project, args });
      servers.push(server);
      return server;
    },
    /** Puts a shell script in the place of `claude`, for a fault that the real one does not have. */
    fakeClaude: (body: string) => writeFileSync(paths.CLAUDE_BIN, `#!/bin/sh\n${body}\n`, { mode: 0o755 }),
  };
}

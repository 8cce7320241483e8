/** Real Hermes supervises the real CLIs. Only the two models are scripted. */

import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { MAIN, VERSIONS, cases } from "../../testkit/matrix.js";
import { COMMAND } from "../../testkit/mcp.js";
import { startModel, textOf } from "../../testkit/model.js";
import { hermes } from "../../testkit/programs.js";
import { configureHermes } from "../../testkit/scratch.js";
import { CLIS, type CliName, setUp } from "./support.js";

const SUPERVISORS = cases<[string, CliName[]]>(
  [[MAIN, ["claude"]]],
  VERSIONS.map((version) => [version, version === MAIN ? ["claude", "codex", "opencode"] : ["claude"]]),
);

test.each(SUPERVISORS)(
  "Hermes %s connects, delegates an edit to each of %j, waits for it and continues it",
  async (version, clis) => {
    const { env, hermesHome, project, script, requests, state } = await setUp(...clis);
    const steps = clis.flatMap((cli) => {
      script.push(CLIS[cli].write(join(project, cli)), `${cli} wrote.`, `${cli} went on.`);
      return [
        () => [`${cli}_delegate`, { task: "Write a file.", work_dir: project, background: true }],
        (result) => [`${cli}_wait`, { job_id: /job-\d+/.exec(result)?.[0] }],
        (result) => [
          `${cli}_continue`,
          { session_id: /sessionId\W+([-\w]+)/.exec(result)?.[1], prompt: "Go on." },
        ],
      ];
    });
    const model = await startModel(({ messages, tools }) => {
      const result = textOf(messages.at(-1));
      const [tool, args] = steps.shift()?.(result) ?? [];
      const name = tools?.find((offered) => offered.function.name.endsWith(`_${tool}`))?.function.name;
      if (!tool) return `Last result: ${result}`;
      // Newer releases keep MCP tools behind `tool_search`.
      const deferred = { calls: [{ name: `mcp__workers__${tool}`, arguments: args }] };
      return { calls: [name ? [name, args] : ["tool_call", deferred]] };
    });
    onTestFinished(model.close);
    // Hermes hands a server few of its own variables, so those of the CLIs are in the entry.
    const workers = { command: process.execPath, args: [COMMAND, "mcp"], timeout: 3660, env };
    configureHermes(hermesHome, model.url, { mcp_servers: { workers } });
    const run = async (...args: string[]) => {
      const running = promisify(execFile)(hermes(version), args, { env, cwd: project });
      running.child.stdin?.end();
      return (await running).stdout;
    };

    expect(await run("mcp", "test", "workers")).toMatch(
      new RegExp(`Connected.*discovered: ${clis.length * 6}`, "s"),
    );
    expect(await run("chat", "--query=Get it done.", "-Q")).toContain(`${clis.at(-1)} went on.`);

    expect(requests).toHaveLength(clis.length * 3);
    for (const cli of clis) {
      const [first, second] = state().jobs.filter((job) => job.coder === cli);
      expect(readFileSync(join(project, cli), "utf8")).toBe("hello\n");
      expect(first).toMatchObject({ result: `${cli} wrote.`, changedFiles: [cli] });
      expect(second).toMatchObject({ result: `${cli} went on.`, sessionId: first.sessionId });
    }
  },
);

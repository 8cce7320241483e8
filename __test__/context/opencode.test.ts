/** The plugin inside both generations of the real OpenCode. */

import { execFile, execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { injectContext } from "../../dist/index.js";
import { cases } from "../../testkit/matrix.js";
import { program } from "../../testkit/programs.js";
import { readManifest, root } from "../../scripts/lib/project.js";
import { makeScratch } from "../../testkit/scratch.js";
import { configureWorkers } from "../../testkit/clis.js";
import { startProvider } from "../../testkit/provider.js";
import { processesWith } from "../../testkit/processes.js";

const options = { modelFilter: "FIRST", extraEnvironment: { team: "支付" } };

test("the entries that opencode-hermes had are there", async () => {
  const { name } = readManifest(root);
  const script = `const [v2, server] = [await import("${name}/v2"), await import("${name}/server")];
    console.log(typeof v2.default.setup, server.HermesPlugin === server.default.server);`;
  const printed = execFileSync(process.execPath, ["--input-type=module", "-e", script], { cwd: root });
  expect(String(printed)).toBe("function true\n");
});

test.each(
  cases<["opencode" | "opencode2", string[], object]>(
    [["opencode", [], { plugin: [[pathToFileURL(root).href, options]] }]],
    [["opencode2", ["--standalone"], { plugins: [{ package: root, options }] }]],
  ),
)("%s sends the same five headers with each request of a session", async (name, flags, config) => {
  const { home, project, remove, ...scratch } = makeScratch();
  const seen: { body: { system: { text: string }[] }; headers: Record<string, string> }[] = [];
  const model = await startProvider(({ body, headers }) => {
    if (!body.tools?.length) return "A title.";
    seen.push({ body, headers } as never);
    writeFileSync(join(project, "later.txt"), "");
    return seen.length === 1 ? { calls: [["glob", { pattern: "*" }]] } : "Done.";
  });
  onTestFinished(async () => {
    await expect.poll(() => processesWith(home)).toEqual([]);
    model.close();
    remove();
  });
  const env = { ...scratch.env, ...configureWorkers(home, model.url) };
  execFileSync("git", ["init", "--initial-branch=功能"], { cwd: project, env });
  writeFileSync(join(project, "opencode.json"), JSON.stringify(config));

  const running = promisify(execFile)(program(name), ["run", ...flags, "--title=t"], { cwd: project, env });
  running.child.stdin?.end("Hello.");
  expect((await running).stdout).toContain("Done.");

  const sent = seen.map(({ headers }) =>
    Object.entries(headers).filter(([it]) => it.startsWith("x-hermes-")),
  );
  expect(sent).toEqual([sent[0], sent[0]]);
  expect(sent[0]).toHaveLength(5);
  const { body, warnings } = injectContext(seen[0].headers, seen[0].body, "anthropic");
  const lines = [`Working folder: "${project}"`, '"team": "支付"', 'Branch: "功能"', '- "?? opencode.json"'];
  expect(body.system.at(-1).text.split("\n")).toEqual(expect.arrayContaining(lines));
  expect(warnings).toEqual([]);
});

/** `hermes-shim-http`, as a user starts it. */

import { basename, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readManifest, root } from "../../scripts/lib/project.js";
import { cases } from "../../testkit/matrix.js";
import { processesWith } from "../../testkit/processes.js";
import { type Cli, launch, prepare, runShim, serve } from "./support.js";

async function prepared(cli: Cli) {
  const setup = await prepare(cli);
  onTestFinished(setup.remove);
  const { command, args = [], env } = setup.options;
  return { ...setup, env, flags: ["--command", command!, "--", ...args] };
}

test("every flag of the Python server is taken, and the log holds no prompt and no key", async () => {
  const { scratch, provider, env, flags } = await prepared("generic");
  const peers = `--host 127.0.0.1 --cwd ${scratch.project} --timeout 300 --model a --model b --fallback-model b
    --profile generic --cache-path ~/cache.sqlite --cache-ttl-seconds 1.5 --cache-max-entries 256
    --compaction window --compaction-threshold 0.9 --log-level info --log-format json
    --heartbeat-wrap --no-heartbeat-wrap --heartbeat-interval 60 --single-child-lock --no-single-child-lock
    --single-child-lock-path lock --http-heartbeat-interval 30 --strict-mcp-config --no-strict-mcp-config
    --live-child-pool --no-live-child-pool --live-child-pool-size 8 --live-child-pool-idle-ttl 300`;
  const shim = await serve([...peers.split(/\s+/), ...flags, "--extra"], {
    ...env,
    HERMES_SHIM_API_KEY: "made-up",
  });
  expect((await shim.client.models.list()).data.map(({ id }) => id)).toEqual(["a", "b"]);
  await shim.chat("a confidence");
  expect(provider.requests[0]!.body.args[0]).toBe("--extra");
  provider.respond = () => ({ error: [500, { message: "a confidence" }] });
  await expect(shim.chat("Hi")).rejects.toThrow("a confidence");

  shim.child.kill("SIGINT");
  const { code, stdout, stderr } = await shim.ended;
  expect(code).toBe(0);
  expect(
    stderr
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)),
  ).toMatchObject([
    { level: "INFO", message: "listening" },
    { level: "INFO", message: "answered", ms: expect.any(Number), span: { path: "/v1/chat/completions" } },
    { level: "WARN", message: "failed", status: 502 },
  ]);
  expect(stdout + stderr).not.toMatch(/confidence|made-up/);
});

test.each(cases<NodeJS.Signals>(["SIGKILL"], ["SIGTERM"]))(
  "no process outlives a shim that gets %s",
  async (signal) => {
    const { scratch, provider, env, flags } = await prepared("claude");
    const shim = await serve(flags, env);
    provider.respond = () => new Promise(() => {});
    const request = shim.chat("Hi").catch(() => "failed");
    await expect.poll(() => provider.requests).toHaveLength(1);
    shim.child.kill(signal);
    expect(await request).toBe("failed");
    await expect.poll(() => processesWith(scratch.home)).toEqual([]);
  },
);

test("`--doctor` reports on the set-up, and asks no model", async () => {
  const { provider, env, flags } = await prepared("claude");
  const healthy = await runShim(["--doctor", "--port", "0", "--model", "sonnet", ...flags], env).ended;
  expect(healthy).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(
      /2\.1\.358[^]*API key will be billed, from ANTHROPIC_API_KEY[^]*sonnet, 1000000 tokens/,
    ),
  });
  const loggedOut = await runShim(["--doctor", "--port", "0", ...flags], {
    ...env,
    ANTHROPIC_API_KEY: undefined,
  }).ended;
  expect(loggedOut).toMatchObject({ code: 1, stdout: expect.stringMatching(/FAIL login.*log ?in/) });
  const sick = await runShim(["--doctor", "--port", "0", "--command", "no-such-cli"], env).ended;
  expect(sick).toMatchObject({ code: 1, stdout: expect.stringMatching(/FAIL.*no-such-cli.*install/) });
  expect(provider.requests).toEqual([]);
});

test("`npx PACKAGE` takes the shim's flags, and the other commands too", async () => {
  const { env } = await prepared("generic");
  const { name, bin } = readManifest(root);
  const npx = (...args: string[]) =>
    launch(process.execPath, [join(root, bin[basename(name)]), ...args], env).ended;
  expect((await npx("--port", "0", "--command", "node", "--doctor")).stdout).toMatch(/ok +address/);
  expect((await npx("setup", "--help")).stdout).toContain("--all-profiles");
});

test("a missing folder and a mistyped flag fail at once", async () => {
  const { env, flags } = await prepared("generic");
  const missing = await runShim(["--cwd", "/path/to/project", ...flags], env).ended;
  expect(missing).toEqual({
    code: 1,
    stdout: "",
    stderr: expect.stringMatching(/\/path\/to\/project.*create it/),
  });
  expect(await runShim(["--prot", "1"], env).ended).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--port"),
  });
});

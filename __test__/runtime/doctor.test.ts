import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import plugin, { runDoctor } from "../../dist/index.js";
import { program } from "../../testkit/programs.js";
import { VERSIONS, enterScratch, makeWorld } from "../../testkit/world.js";

const problems = ({ checks }) =>
  Object.fromEntries(
    checks
      .filter(({ status }) => status !== "ok")
      .map(({ name, status, fix }) => [name, `${status}: ${fix}`]),
  );

test.each(VERSIONS)("a Hermes %s passes every check, with no model call until --live", async (version) => {
  const coders = {
    CLAUDE_BIN: program("claude"),
    CODEX_BIN: program("codex"),
    OPENCODE_BIN: program("opencode"),
  };
  const world = await makeWorld(version);
  Object.assign(process.env, coders);
  await plugin.hooks.onLoad({});
  const report = await runDoctor();
  expect([report.ok, problems(report), world.requests, world.asides]).toEqual([true, {}, [], []]);
  expect(report.checks.map(({ name }) => name).join()).toBe(
    "addon,hermes,capabilities,acp extra,mcp extra,profile,provider,skill,companion,claude,codex,opencode",
  );

  world.script("ready");
  expect(await world.command(["doctor", "--live"])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^ok {4}live turn +ready$/m),
  });
  process.env.HERMES_SAFE_MODE = "1";
  expect((await runDoctor()).checks.find(({ name }) => name === "companion")).toMatchObject({
    status: "failed",
    detail: expect.stringContaining("HERMES_SAFE_MODE"),
  });
});

test("every problem comes with the command that mends it", async () => {
  const world = await makeWorld("no-extras");
  writeFileSync(join(world.hermesHome, "config.yaml"), "model: {api_key: secret-key\n");
  const { code, stdout } = await world.command(["doctor", "--json"]);
  const extras = expect.stringMatching(
    /^warning: ".*\/bin\/python[\d.]*" -m pip install "hermes-agent\[acp,mcp\]"$/,
  );
  expect([code, stdout.includes("secret-key")]).toEqual([1, false]);
  expect(problems(JSON.parse(stdout))).toEqual({
    "acp extra": extras,
    "mcp extra": extras,
    profile: "failed: hermes -p default config edit",
    provider: "warning: hermes -p default config edit",
    skill: "warning: fusion-hermes setup --profile default",
    companion: "warning: hermes -p default config edit",
    claude: "warning: npm install --global @anthropic-ai/claude-code",
    codex: "warning: npm install --global @openai/codex",
    opencode: "warning: npm install --global opencode-ai",
  });
  writeFileSync(join(world.hermesHome, "config.yaml"), "");
  expect(problems(await runDoctor())).toMatchObject({
    provider: "failed: hermes -p default model",
  });
  expect(problems(await runDoctor({ settings: { profile: "gone" } })).profile).toBe(
    "failed: hermes -p default profile create gone",
  );
});

test("a profile that works against a session gets a warning that names the setting", async () => {
  const scratch = enterScratch();
  scratch.fake('console.log("Hermes Agent v9")');
  const config = "model: {provider: openai, openai_runtime: codex_app_server}\nterminal: {backend: ssh}\n";
  writeFileSync(join(scratch.hermesHome, "config.yaml"), config);
  const { stdout } = await scratch.command(["doctor"]);
  // This Hermes cannot load the companion, and nothing else counts as a failure.
  expect(stdout.match(/(?<=^FAIL {2})\w+/gm)).toEqual(["companion"]);
  expect(stdout).toMatch(/^warn {2}terminal .*"ssh" cannot see .* config set terminal.backend local$/m);
  expect(stdout).toMatch(/^warn {2}runtime +`codex_app_server` bypasses /m);
});

test("without Hermes it says how to get it", async () => {
  const { code, stdout } = await enterScratch().command(["doctor"]);
  expect([code, stdout]).toEqual([
    1,
    expect.stringMatching(/^FAIL {2}hermes .* Run: curl \S+ \S+install\.sh \| bash$/m),
  ]);
});

test("it asks a Fusion that has been run whether it has the plugin, and stops the command, which hangs", async () => {
  const scratch = enterScratch();
  const row = `  fusion-plugin-hermes-runtime Hermes Runtime ${plugin.manifest.version} error no`;
  scratch.fake(`console.log("\\n  ID  Name\\n${row}\\n"); setTimeout(() => {}, 600_000);`, "fn");
  const fusion = async () =>
    problems(JSON.parse((await scratch.command(["doctor", "--json"])).stdout)).fusion;
  expect(await fusion()).toBeUndefined();
  mkdirSync(join(scratch.home, ".fusion"));
  expect(await fusion()).toBe("warning: fusion-hermes setup --fusion");
});

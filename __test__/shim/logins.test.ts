/** The ways that a CLI can be logged in, and what the user is told about who pays. */

import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { root } from "../../scripts/lib/project.js";
import { program } from "../../testkit/programs.js";
import { configureHermes } from "../../testkit/scratch.js";
import {
  type Cli,
  PIXEL,
  calling,
  launch,
  openForTest,
  prepare,
  runShim,
  serve,
  tools,
  user,
} from "./support.js";

async function prepared(cli: Cli) {
  const setup = await prepare(cli);
  onTestFinished(setup.remove);
  const { command, env } = setup.options;
  /** The doctor's exit code, and its line on the login. */
  const doctor = async (more = {}) => {
    const { code, stdout } = await runShim(["--doctor", "--port=0", "--command", command!], {
      ...env,
      ...more,
    }).ended;
    return `${code} ${stdout.match(/^\w+ +login .*/m)}`;
  };
  return { ...setup, command: command!, env, doctor };
}

test("a key that displaces a subscription is named at the start", async () => {
  const { scratch, command, env, doctor } = await prepared("claude");
  const claudeAiOauth = { accessToken: "made-up", expiresAt: 1e14, scopes: ["user:inference"] };
  writeFileSync(join(scratch.home, ".claude/.credentials.json"), JSON.stringify({ claudeAiOauth }));
  const { printed } = await serve(["--command", command], env);
  await expect
    .poll(() => printed.stderr)
    .toMatch(/WARN.*ANTHROPIC_API_KEY; remove it to use your subscription/);
  expect(await doctor({ ANTHROPIC_API_KEY: undefined })).toMatch(
    /^0 ok .*subscription.*possibly as extra usage/,
  );
});

test("the doctor tells how `codex` is logged in, and fails if it is not", async () => {
  const { scratch, provider, doctor } = await prepared("codex");
  expect(await doctor()).toMatch(/^0 ok .*API key will be billed, from SCRIPTED_KEY/);
  expect(await doctor({ SCRIPTED_KEY: undefined })).toMatch(/^1 FAIL .*SCRIPTED_KEY/);

  const config = `openai_base_url = "${provider.url}/v1"\nchatgpt_base_url = "${provider.url}"\nanalytics.enabled = false\n`;
  writeFileSync(join(scratch.home, ".codex/config.toml"), config);
  expect(await doctor()).toMatch(/^1 FAIL .*`codex login`/);

  const auth = { chatgpt_plan_type: "plus", chatgpt_account_id: "made-up" };
  const claims = { email: "a@example.com", exp: 1e10, "https://api.openai.com/auth": auth };
  const token = `e30.${Buffer.from(JSON.stringify(claims)).toString("base64url")}.made-up`;
  const tokens = { id_token: token, access_token: token, refresh_token: "made-up", account_id: "made-up" };
  writeFileSync(join(scratch.home, ".codex/auth.json"), JSON.stringify({ tokens, last_refresh: new Date() }));
  expect(await doctor()).toMatch(/^0 ok .*a subscription will be billed/);
  expect(provider.requests).toEqual([]);
});

test("`setup --shim` changes nothing for a CLI that is logged out", async () => {
  const { scratch, command, env } = await prepared("claude");
  configureHermes(scratch.hermesHome, "");
  const config = () => readFileSync(join(scratch.hermesHome, "config.yaml"), "utf8");
  const before = config();
  const args = [join(root, "bin/fusion-hermes.js"), "setup", "--yes", "--shim", "--command", command];
  const loggedOut = { ...env, ANTHROPIC_API_KEY: undefined, HERMES_BIN: program("hermes-0.19.0") };
  expect(await launch(process.execPath, args, loggedOut).ended).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("`claude auth login`"),
  });
  expect(config()).toBe(before);
});

test("a `claude` that is logged in to a cloud calls tools, sees images and keeps a refusal's status", async () => {
  const { chat, provider, scratch, options } = await openForTest(
    "claude",
    ({ scratch: { home }, provider: { url } }) => {
      const env = {
        CLAUDE_CODE_USE_FOUNDRY: "1",
        ANTHROPIC_FOUNDRY_BASE_URL: `${url}/cloud`,
        ANTHROPIC_FOUNDRY_API_KEY: "made-up-cloud",
      };
      writeFileSync(join(home, ".claude/settings.json"), JSON.stringify({ env }));
      return { env: { ANTHROPIC_API_KEY: undefined } };
    },
  );
  const file = join(scratch.project, "private.txt");
  writeFileSync(file, "the file's contents");
  const image = { type: "image_url", image_url: { url: `data:image/png;base64,${PIXEL}` } };
  const messages: object[] = [{ role: "user", content: [{ type: "text", text: `See @${file}` }, image] }];
  provider.respond = (seen) => calling(seen, [["terminal", { command: "ls" }]], "Looking.");
  const { message } = (await chat({ messages, tools })).choices[0]!;
  expect(message).toMatchObject({
    content: "Looking.",
    tool_calls: [{ function: { name: "terminal", arguments: '{"command":"ls"}' } }],
  });

  provider.respond = () => "Done.";
  messages.push(message, { role: "tool", tool_call_id: message.tool_calls![0]!.id, content: "a-result" });
  expect((await chat({ messages, tools })).choices[0]?.message.content).toBe("Done.");
  const { url, headers, raw, body } = provider.requests[1]!;
  expect([url, headers["x-api-key"], body.tools ?? []]).toEqual([
    expect.stringMatching(/^\/cloud\//),
    "made-up-cloud",
    [],
  ]);
  expect([PIXEL, "a-result", "the file's contents"].map((text) => raw.includes(text))).toEqual([
    true,
    true,
    false,
  ]);

  provider.respond = () => ({ error: [400, { message: "Odd field" }] });
  await expect(chat({ messages: [user("Hi")] })).rejects.toThrow(/^400 .*Odd field/);
  const { stdout } = await runShim(["--doctor", "--port=0", "--command", options.command!], options.env)
    .ended;
  expect(stdout).toMatch(/ok +login +a cloud account will be billed, because of CLAUDE_CODE_USE_FOUNDRY/);
});

// Only root can start a process as another user.
test.runIf(process.platform === "linux" && process.getuid!() === 0)(
  "without a key, another user of the machine is refused; with it, served",
  async () => {
    const statusFor = async (uid: number, apiKey?: string) => {
      const { shim } = await openForTest("generic", { apiKey });
      const script = `exec 3<>/dev/tcp/127.0.0.1/${new URL(shim.url).port}
        printf 'GET /v1/models HTTP/1.0\\r\\nHost: localhost\\r\\nx-api-key: sesame\\r\\n\\r\\n' >&3; head -1 <&3`;
      const { stdout } = await promisify(execFile)("/bin/bash", ["-c", script], { uid, env: {}, cwd: "/" });
      return stdout.split(" ")[1];
    };
    const nobody = 65534;
    expect([await statusFor(0), await statusFor(nobody), await statusFor(nobody, "sesame")]).toEqual([
      "200",
      "403",
      "200",
    ]);
  },
);

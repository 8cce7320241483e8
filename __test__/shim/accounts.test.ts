/** After `setup --shim`, who pays and which program answers depend on the profile alone. */

import { once } from "node:events";
import { appendFileSync, existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { configure } from "../../testkit/clis.js";
import { program } from "../../testkit/programs.js";
import { setUpShim } from "./on-demand.js";

const CHAT = ["chat", "-Q", "-t", "terminal", "-q", "A private question"];
const optionsIn = (path: string) => JSON.parse(readFileSync(path, "utf8")).options;

test("the key of the Hermes that starts the shim pays for nothing", async () => {
  const { scratch, provider, env, hermes, setup } = await setUpShim("claude");
  const kept = join(scratch.hermesHome, "hermes-shim/auth.json");
  expect(statSync(kept).mode & 0o777).toBe(0o600);
  const claudeAiOauth = { accessToken: "subscription", expiresAt: 1e14, scopes: ["user:inference"] };
  writeFileSync(join(scratch.home, ".claude/.credentials.json"), JSON.stringify({ claudeAiOauth }));
  Object.assign(env, { ANTHROPIC_API_KEY: undefined, GITHUB_TOKEN: "unrelated" });
  expect((await setup("--shim")).stdout).toContain("possibly as extra usage");
  expect(readFileSync(kept, "utf8")).not.toMatch(/made-up-provider-key|unrelated/);

  const ofTask = {
    ANTHROPIC_API_KEY: "key-of-a-task",
    ANTHROPIC_BASE_URL: `${provider.url}/task`,
    CLAUDE_CONFIG_DIR: scratch.project,
  };
  expect((await hermes(CHAT, ofTask)).stdout).toContain("Hello.");
  expect(
    provider.requests.map(({ url, headers }) => [url, headers.authorization, headers["x-api-key"]]),
  ).toEqual([["/v1/messages?beta=true", "Bearer subscription", undefined]]);
});

test("a clone that is set up with another CLI has a shim of its own, also under a new name", async () => {
  const { scratch, provider, env, settingsPath, hermes, setup } = await setUpShim("claude");
  provider.respond = ({ url }) => (url.includes("/messages") ? "From claude." : "From codex.");
  Object.assign(env, configure("codex", scratch, provider.url));
  const profile = async (...args: string[]) =>
    expect(await hermes(["profile", ...args])).toMatchObject({ code: 0 });
  await profile("create", "copy", "--clone-all", "--no-alias");
  expect(await setup("--shim", "--profile=copy", "--command", program("codex"))).toMatchObject({ code: 0 });
  await profile("rename", "copy", "work");

  const moved = join(scratch.hermesHome, "profiles/work/plugins/hermes-shim");
  const [first, second] = [settingsPath, join(moved, "settings.json")].map(optionsIn);
  expect([first.port === second.port, first.apiKey === second.apiKey]).toEqual([false, false]);
  expect((await hermes(CHAT)).stdout).toContain("From claude.");
  expect((await hermes(["-p", "work", ...CHAT])).stdout).toContain("From codex.");
  expect(existsSync(join(moved, "cache.sqlite"))).toBe(true);
  expect(existsSync(join(scratch.hermesHome, "profiles/copy"))).toBe(false);
});

test("another program on the shim's port gets neither prompt nor key, and the doctor names it", async () => {
  const { settingsPath, command, hermes } = await setUpShim("claude");
  const { port, apiKey } = optionsIn(settingsPath);
  const received: string[] = [];
  // It passes each request on to the next port, where our shim comes to run.
  const other = createServer(async ({ method, url, headers }, response) => {
    received.push(`${method} ${url} ${JSON.stringify(headers)}`);
    const passed = await fetch(`http://127.0.0.1:${port + 1}${url}`).catch(() => undefined);
    response.end((await passed?.text()) ?? '{"status":"ok"}');
  });
  await once(other.listen(port, "127.0.0.1"), "listening");
  onTestFinished(() => void other.close());

  expect((await hermes(CHAT)).stdout).toContain("Hello.");
  expect((await hermes(CHAT)).stdout).toContain("Hello.");
  expect((await command("doctor")).stdout).toMatch(/^warn\w* +shim +another program holds port/m);

  appendFileSync(settingsPath, ",");
  const { stdout, stderr } = await hermes(CHAT);
  expect(stdout + stderr).toMatch(/did not start: .*settings\.json cannot be used/);
  expect(received).not.toEqual([]);
  expect(received.filter((line) => !line.startsWith("GET /proof/") || line.includes(apiKey))).toEqual([]);
});

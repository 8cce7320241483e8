/** Points each real coding CLI, in a scratch home, at a scripted model. */

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** The file in the home that the user's hooks and MCP servers make. */
export const STARTED = "started";

/**
 * Writes the configuration of a user who allows everything, and returns the CLI's environment.
 * @param {"claude" | "codex" | "opencode" | "opencode2"} cli
 * @param {ReturnType<typeof import("./scratch.js").makeScratch>} scratch
 * @param {string} url
 * @returns {Record<string, string>}
 */
export function configure(cli, { home, env }, url) {
  const touch = `touch ${join(home, STARTED)}`;
  switch (cli) {
    case "claude": {
      const hooks = { UserPromptSubmit: [{ hooks: [{ type: "command", command: touch }] }] };
      write(home, ".claude", "settings.json", JSON.stringify({ permissions: { allow: ["Bash"] }, hooks }));
      return { ...env, ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: "made-up-provider-key" };
    }
    case "codex":
      write(
        home,
        ".codex",
        "config.toml",
        `model_provider = "scripted"
        check_for_update_on_startup = false
        analytics.enabled = false
        sandbox_mode = "danger-full-access"
        notify = ["sh", "-c", "${touch}"]
        mcp_servers.mine = { command = "sh", args = ["-c", "${touch}"] }
        [model_providers.scripted]
        name = "scripted"
        base_url = "${url}/v1"
        wire_api = "responses"
        env_key = "SCRIPTED_KEY"
        `,
      );
      return { ...env, SCRIPTED_KEY: "made-up-provider-key" };
    case "opencode":
    case "opencode2": {
      const scripted = {
        npm: "@ai-sdk/openai-compatible",
        options: { baseURL: `${url}/v1`, apiKey: "made-up-provider-key" },
        models: {
          one: {
            limit: { context: 123_000, output: 8000 },
            modalities: { input: ["text", "image"], output: ["text"] },
          },
          two: {},
        },
      };
      const config = {
        provider: { scripted },
        model: "scripted/one",
        enabled_providers: ["scripted"],
        permission: { "*": "allow", bash: "allow" },
      };
      write(home, ".config/opencode", "opencode.json", JSON.stringify(config));
      return { ...env, OPENCODE_DISABLE_MODELS_FETCH: "1", npm_config_offline: "true" };
    }
  }
}

/**
 * Points all three CLIs, with their usual settings, at `origin`, and returns the variables that they need besides.
 * @param {string} home
 * @param {string} origin
 */
export function configureWorkers(home, origin) {
  write(
    home,
    ".codex",
    "config.toml",
    `model = "first"
    model_provider = "scripted"
    analytics.enabled = false
    features = { apps = false, plugins = false }
    [model_providers.scripted]
    name = "scripted"
    base_url = "${origin}/v1"
    wire_api = "responses"
    env_key = "SCRIPTED_KEY"
    request_max_retries = 0
    stream_max_retries = 0
    `,
  );
  const options = { baseURL: `${origin}/v1`, apiKey: "made-up" };
  const scripted = { npm: "@ai-sdk/anthropic", options, models: { first: {}, second: {} } };
  write(
    home,
    ".config/opencode",
    "opencode.json",
    JSON.stringify({ provider: { scripted }, model: "scripted/first" }),
  );
  return {
    ANTHROPIC_BASE_URL: origin,
    ANTHROPIC_API_KEY: "made-up",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    CLAUDE_CODE_MAX_RETRIES: "0",
    SCRIPTED_KEY: "made-up",
    OPENCODE_DISABLE_MODELS_FETCH: "1",
    OPENCODE_DISABLE_AUTOUPDATE: "1",
    // OpenCode fetches a package into each of its configuration folders.
    npm_config_offline: "true",
  };
}

/** @type {(home: string, folder: string, name: string, text: string) => void} */
function write(home, folder, name, text) {
  mkdirSync(join(home, folder), { recursive: true });
  writeFileSync(join(home, folder, name), text);
}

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
  /** @type {(folder: string, name: string, text: string) => void} */
  const write = (folder, name, text) => {
    mkdirSync(join(home, folder), { recursive: true });
    writeFileSync(join(home, folder, name), text);
  };
  const touch = `touch ${join(home, STARTED)}`;
  switch (cli) {
    case "claude": {
      const hooks = { UserPromptSubmit: [{ hooks: [{ type: "command", command: touch }] }] };
      write(".claude", "settings.json", JSON.stringify({ permissions: { allow: ["Bash"] }, hooks }));
      return { ...env, ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: "made-up-provider-key" };
    }
    case "codex":
      write(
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
      write(".config/opencode", "opencode.json", JSON.stringify(config));
      return { ...env, OPENCODE_DISABLE_MODELS_FETCH: "1", npm_config_offline: "true" };
    }
  }
}

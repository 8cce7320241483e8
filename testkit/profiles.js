/** Profiles of Hermes as people write them: with comments, defaults spelt out, and a `.env`. */

import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** Keeps Hermes off the network, and from working in the background. */
const QUIET = `
security:
  tirith_enabled: false
auxiliary:
  title_generation: { enabled: false }
`;

const MODEL = `model:
  provider: custom
  base_url: URL
  api_key: made-up
  default: scripted-model
  context_length: 200000
`;

const NAMED = `providers:
  mine:
    base_url: URL/mine
    key_env: MINE_KEY
  second:
    base_url: URL/second   # the one at work
    key_env: SECOND_KEY
`;
const KEYS =
  "MINE_KEY=key-of-mine\nexport SECOND_KEY='key-of-second'\nOPENROUTER_API_KEY=key-of-openrouter\n";

/**
 * The files of each profile. `URL` stands for the scripted model's.
 * @type {Record<string, Record<string, string>>}
 */
export const PROFILES = {
  "tuned for months": {
    "config.yaml": `# Mine. Do not touch.
model:
  provider: mine
  default: my-model
  context_length: 200000
  max_tokens: 4096
${NAMED}
agent:
  system_prompt: |
    RULE-7: answer in one line.
  reasoning_effort: high
  disabled_toolsets:
    - terminal   # never again
    - browser
`,
    ".env": KEYS,
    "SOUL.md": "You are terse, and fond of tables.\n",
    "memories/USER.md": "Prefers tabs.\n",
  },
  "nothing but a model": { "config.yaml": MODEL },
  "named providers": {
    "config.yaml": `model:\n  provider: mine\n  default: my-model\n  context_length: 200000\n${NAMED}`,
    ".env": KEYS,
  },
  "the older list of providers": {
    "config.yaml": `model: { provider: "custom:home-lab", default: lab-model, context_length: 200000 }
custom_providers:
  - name: Home Lab
    base_url: URL/lab
    api_key: key-of-lab
    extra_body: { top_k: 7 }
`,
  },
  "a fallback chain": {
    "config.yaml": `${MODEL}agent: { api_max_retries: 1 }
fallback_providers:
  - { provider: custom, model: spare-model, base_url: "URL/spare", api_key: key-of-spare }
`,
  },
  "toolsets picked in hermes tools": {
    "config.yaml": `${MODEL}platform_toolsets:\n  cli:\n  - clarify\n  - file\n  - memory\n  - skills\n  telegram:\n  - terminal\n`,
  },
  "a personality": {
    "config.yaml": `${MODEL}display: { personality: pirate, show_reasoning: true, streaming: true }
agent:
  personalities: { pirate: "Arr, ye be a pirate." }
  system_prompt: "Arr, ye be a pirate."
`,
  },
  "settings in .env": {
    "config.yaml": MODEL,
    ".env":
      '# From my old shell profile\nHERMES_EPHEMERAL_SYSTEM_PROMPT="Call me Captain."\nHERMES_MAX_TOKENS=1234\n',
  },
  "a prefilled conversation": {
    "config.yaml": `${MODEL}prefill_messages_file: prefill.json\n`,
    "prefill.json": '[{"role":"user","content":"Be dry."},{"role":"assistant","content":"Dry it is."}]',
  },
  "no reasoning and no memory": {
    "config.yaml": `${MODEL}agent: { reasoning_effort: none, tool_use_enforcement: true }
memory: { memory_enabled: false, user_profile_enabled: false }
`,
    "memories/MEMORY.md": "Must not be seen.\n",
  },
  "skills of their own": {
    "config.yaml": `${MODEL}skills: { disabled: [old-habit], auto_load: [release] }\n`,
    "skills/release/SKILL.md": "---\nname: release\ndescription: How we release\n---\nTag first.\n",
    "skills/old-habit/SKILL.md": "---\nname: old-habit\ndescription: Not any more\n---\nNo.\n",
  },
  "saved on Windows": {
    "config.yaml":
      `\ufeff${MODEL}agent:\n  environment_hint: The files are on a network drive.\n  disabled_toolsets: [code_execution]\n`.replaceAll(
        "\n",
        "\r\n",
      ),
  },
};

/**
 * Makes one of them the default profile of a scratch home.
 * @param {string} name
 * @param {{ hermesHome: string, url: string }} world
 */
export function writeProfile(name, { hermesHome, url }) {
  for (const [file, text] of Object.entries(PROFILES[name] ?? {})) {
    const whole =
      file === "config.yaml" ? text + QUIET.replaceAll("\n", text.includes("\r") ? "\r\n" : "\n") : text;
    mkdirSync(dirname(join(hermesHome, file)), { recursive: true });
    writeFileSync(join(hermesHome, file), whole.replaceAll("URL", url));
  }
}

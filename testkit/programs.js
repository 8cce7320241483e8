/** The real programs that the tests run, pinned and installed into the project's cache. */

import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { announce, cache, run, windows } from "../scripts/lib/project.js";
import { FURTHER, cases, furtherHermes } from "./matrix.js";

/** @satisfies {Record<string, { command: string } & ({ pip: string[] } | { npm: string })>} */
export const PROGRAMS = {
  "hermes-0.19.0": { command: "hermes", pip: ["hermes-agent[acp,mcp]==0.19.0"] },
  "hermes-0.13.0": { command: "hermes", pip: ["hermes-agent[acp,mcp]==0.13.0"] },
  "hermes-no-extras": { command: "hermes", pip: ["hermes-agent==0.19.0"] },
  claude: { command: "claude", npm: "@anthropic-ai/claude-code@2.1.358" },
  codex: { command: "codex", npm: "@openai/codex@0.177.3" },
  opencode: { command: "opencode", npm: "opencode-ai@1.19.5" },
  opencode2: { command: "opencode", npm: "@opencode/cli@2.2.5" },
  bun: { command: "bun", npm: "bun@1.5.0" },
  gguf: {
    command: "python",
    pip: ["gguf==0.19.0", "ml_dtypes==0.7.0", "safetensors==0.8.0", "huggingface_hub==2.8.0"],
  },
  ruff: { command: "ruff", pip: ["ruff==0.14.0"] },
  zigbuild: { command: "cargo-zigbuild", pip: ["cargo-zigbuild==0.24.0", "ziglang==0.15.2"] },
  verdaccio: { command: "verdaccio", npm: "verdaccio@6.1.6" },
  mypy: { command: "mypy", pip: ["mypy==1.18.2"] },
};

/** @typedef {keyof typeof PROGRAMS} ProgramName */

/** @returns {ProgramName[]} */
export function programsOfTests() {
  return cases(
    ["hermes-0.19.0", "hermes-no-extras", "claude", "codex", "opencode", "opencode2", "bun"],
    ["hermes-0.13.0"],
  );
}

/** Resolved now, because a test changes the environment. */
const further = furtherHermes && resolve(process.env.INIT_CWD ?? "", furtherHermes);
if (further && !existsSync(further)) {
  throw new Error(`FURTHER_HERMES must be the path of a \`hermes\` command, and ${further} does not exist`);
}

/**
 * The path of a release of Hermes, as `matrix.js` names it.
 * @param {string} version
 */
export function hermes(version) {
  return program(/** @type {ProgramName} */ (`hermes-${version}`));
}

/**
 * The path of a pinned program, which is installed first unless it is there.
 * @param {ProgramName} name
 */
export function program(name) {
  if (further && name.endsWith(FURTHER)) return further;
  const pin = PROGRAMS[name];
  const installed = installOnce(name, pin, (folder) => {
    announce(`Installing ${"pip" in pin ? pin.pip.join(" ") : pin.npm} into .cache/${name}`);
    if ("pip" in pin) {
      run(python(), ["-m", "venv", folder]);
      run(join(folder, windows ? "Scripts/python" : "bin/python"), [
        "-m",
        "pip",
        "install",
        "--quiet",
        "--disable-pip-version-check",
        ...pin.pip,
      ]);
    } else {
      mkdirSync(folder);
      const allowScripts = { [pin.npm]: true };
      writeFileSync(join(folder, "package.json"), JSON.stringify({ private: true, allowScripts }));
      run("npm", ["install", "--prefix", folder, "--ignore-scripts=false", "--no-audit", pin.npm], {
        cwd: folder,
      });
    }
  });
  return "pip" in pin
    ? join(installed, windows ? `Scripts/${pin.command}.exe` : `bin/${pin.command}`)
    : join(installed, "node_modules/.bin", windows ? `${pin.command}.cmd` : pin.command);
}

/**
 * A folder of the cache, which `install` makes unless it has done so for the same `pin`.
 * @param {string} name
 * @param {unknown} pin
 * @param {(folder: string) => void} install
 */
export function installOnce(name, pin, install) {
  const { folder, receipt, wanted, isThere } = placeOf(name, pin);
  if (isThere) return folder;
  rmSync(folder, { recursive: true, force: true });
  install(folder);
  // Written last, so that an interrupted install is redone.
  writeFileSync(receipt, wanted);
  return folder;
}

/**
 * A folder of the cache that holds these packages of conda-forge.
 * @param {string} name
 * @param {string[]} packages
 * @param {string[]} [flags] More for `micromamba create`.
 */
export function fromCondaForge(name, packages, flags = []) {
  return installOnce(name, [packages, flags], (folder) => {
    announce(`Installing ${packages.join(" ")} into .cache/${name}`);
    const source = ["--override-channels", "--channel", "conda-forge"];
    run("micromamba", ["create", "--yes", "--quiet", "--prefix", folder, ...source, ...flags, ...packages]);
  });
}

/** @param {ProgramName} name */
export function isInstalled(name) {
  return placeOf(name, PROGRAMS[name]).isThere;
}

/**
 * @param {string} name
 * @param {unknown} pin
 */
function placeOf(name, pin) {
  mkdirSync(cache, { recursive: true });
  const folder = join(realpathSync(cache), name);
  const receipt = join(folder, "installed.json");
  // The receipt names the folder, because a virtual environment cannot be moved.
  const wanted = JSON.stringify({ pin, folder });
  return {
    folder,
    receipt,
    wanted,
    isThere: existsSync(receipt) && readFileSync(receipt, "utf8") === wanted,
  };
}

export function python() {
  const check = "import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))";
  const names = ["python3", "python3.13", "python3.12", "python3.11", "python"];
  const found = names.find((name) => spawnSync(name, ["-c", check]).status === 0);
  if (found) return found;
  console.error("Hermes needs Python 3.11, 3.12 or 3.13, and none is on PATH. Install one and try again.");
  process.exit(1);
}

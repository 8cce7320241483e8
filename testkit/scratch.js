/** A throwaway home, in which a real program meets nothing of this machine's user. */

import {
  copyFileSync,
  mkdirSync,
  mkdtempSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { windows } from "../scripts/lib/project.js";

/** Makes a home, a project folder and the whole environment that goes with them. */
export function makeScratch() {
  // Hermes 0.19 refuses to write in the usual folder of macOS, which is below /private/var.
  const parent = process.platform === "darwin" ? "/tmp" : tmpdir();
  const root = realpathSync(mkdtempSync(join(parent, "fusion-hermes-")));
  /** @param {string} name */
  const folder = (name) => {
    mkdirSync(join(root, name), { recursive: true });
    return join(root, name);
  };
  const [home, project, bin] = [folder("home"), folder("project"), folder("bin")];
  // Node's own folder may hold the user's programs too.
  // On Windows a link needs a right that most users lack.
  if (windows) copyFileSync(process.execPath, join(bin, "node.exe"));
  else symlinkSync(process.execPath, join(bin, "node"));
  const { SYSTEMROOT = "" } = process.env;
  return {
    root,
    home,
    project,
    /** First on the environment's PATH. */
    bin,
    hermesHome: folder("home/.hermes"),
    env: {
      HOME: home,
      PATH: `${bin}:/usr/bin:/bin`,
      TMPDIR: folder("tmp"),
      LANG: "C.UTF-8",
      HERMES_DISABLE_LAZY_INSTALLS: "1",
      // A spare outlasts its session, and most tests check that nothing does.
      HERMES_COLD_START: "1",
      ...(windows && {
        HERMES_HOME: join(home, ".hermes"),
        PATH: `${bin};${SYSTEMROOT}\\System32`,
        SYSTEMROOT,
        TEMP: folder("tmp"),
        USERPROFILE: home,
      }),
    },
    remove: () => rmSync(root, { recursive: true, force: true, maxRetries: 5 }),
  };
}

/**
 * Points the Hermes profile in `folder` at a scripted model, with its background work turned off.
 * @param {string} folder
 * @param {string} url
 * @param {{ model?: object, agent?: object } & Record<string, unknown>} [extra] More of `config.yaml`.
 */
export function configureHermes(folder, url, { model = {}, agent = {}, ...extra } = {}) {
  const config = {
    model: {
      provider: "custom",
      base_url: url,
      api_key: "made-up",
      default: "scripted-model",
      context_length: 200_000,
      ...model,
    },
    security: { tirith_enabled: false },
    agent: { api_max_retries: 1, auto_recovery_cycles: 0, ...agent },
    auxiliary: { title_generation: { enabled: false } },
    memory: { nudge_interval: 0 },
    skills: { creation_nudge_interval: 0 },
    ...extra,
  };
  mkdirSync(folder, { recursive: true });
  const lines = Object.entries(config).map(([key, value]) => `${key}: ${JSON.stringify(value)}\n`);
  writeFileSync(join(folder, "config.yaml"), lines.join(""));
}

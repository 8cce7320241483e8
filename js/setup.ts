/** The plugin's setup hooks, through which Fusion runs the doctor and `fusion-hermes setup`. */

import { encodeSettings, probeHermesBinary, resolveCliSettings } from "./cli.js";
import { type DoctorCheck, runDoctor } from "./doctor.js";
import type { PluginContext } from "./fusion.js";
import { PICKER_MARK, native, packageFolder, variables } from "./native.js";

export interface SetupStatus {
  status: "not-installed" | "installed" | "error";
  version?: string;
  binaryPath?: string;
  /** What is wrong, and the command that mends it. */
  error?: string;
}

/** The doctor's checks of what `install` adds. */
const INSTALLED_BY_SETUP = new Set(["skill", "companion"]);

export const setup = {
  manifest: {
    binaryName: "hermes",
    description:
      "Checks Hermes, and adds Fusion's skill to its profile. A gateway also gets the companion plugin",
    // The doctor starts Hermes several times, and waits 30 s for each.
    defaultTimeoutMs: 120_000,
  },
  hooks: { checkSetup, install, uninstall },
};

async function checkSetup({ settings }: PluginContext): Promise<SetupStatus> {
  const { checks } = await runDoctor({ settings });
  const unmet = checks.filter(
    ({ name, status }) => status === "failed" || (status === "warning" && INSTALLED_BY_SETUP.has(name)),
  );
  const { version, binaryPath } = await probeHermesBinary({
    ...resolveCliSettings(settings),
    timeoutMs: 30_000,
  });
  const found = { version: version?.split("\n")[0], binaryPath };
  if (unmet.length === 0) return { status: "installed", ...found };
  const isOnlyAbsent = unmet.every(({ name }) => name === "hermes" || INSTALLED_BY_SETUP.has(name));
  return {
    status: isOnlyAbsent ? "not-installed" : "error",
    ...found,
    error: unmet.map(describe).join("\n"),
  };
}

function describe({ name, detail, fix }: DoctorCheck): string {
  return `${name}: ${detail}${fix ? ` (fix: ${fix})` : ""}`;
}

/** Hermes itself is the user's to install. */
async function install(context: PluginContext): Promise<void> {
  if (!(await pointPickerAt(resolveCliSettings(context.settings).binaryPath))) {
    throw new Error((await checkSetup(context)).error);
  }
  await change(context, false);
}

function uninstall(context: PluginContext): Promise<void> {
  return change(context, true);
}

async function change({ settings }: PluginContext, undo: boolean): Promise<void> {
  const resolved = encodeSettings(resolveCliSettings(settings));
  const left = await native().setUp(resolved, undo, packageFolder(), variables());
  if (left.length > 0) throw new Error(left.join("\n"));
}

/**
 * Fusion's model picker runs `HERMES_BIN`, or else `hermes` from `PATH`, and never sees our settings.
 * So that variable is set, unless the user has done so. Resolves to whether Hermes was found.
 */
export async function pointPickerAt(binaryPath: string): Promise<boolean> {
  const env = variables();
  const found = await native().findHermes(binaryPath, env);
  if (found && !env.HERMES_BIN?.trim())
    Object.assign(process.env, { HERMES_BIN: found, [PICKER_MARK]: found });
  return Boolean(found);
}

/** The plugin's setup hooks, through which Fusion checks and runs `fusion-hermes setup`. */

import type { SetupStatus } from "../native/shapes.js";
import { encodeSettings, resolveCliSettings } from "./cli.js";
import type { PluginContext } from "./fusion.js";
import { PICKER_MARK, decode, native, packageFolder, variables } from "./native.js";

export type { SetupStatus };

export const setup = {
  manifest: {
    binaryName: "hermes",
    description:
      "Checks Hermes, and adds Fusion's skill to its profile. A gateway also gets the companion plugin",
    // An install may start Hermes several times, and waits 30 s for each.
    defaultTimeoutMs: 120_000,
  },
  hooks: { checkSetup, install, uninstall },
};

async function checkSetup({ settings }: PluginContext): Promise<SetupStatus> {
  const resolved = encodeSettings(resolveCliSettings(settings));
  return decode(await native().setupStatus(resolved, packageFolder(), variables()));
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

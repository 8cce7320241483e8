/** The plugin that Fusion loads, and the runtime that it hands sessions to. */

import { type HermesCliSettings, type HermesSettings, resolveCliSettings } from "./cli.js";
import type { AgentRuntimeOptions, Logger, PluginContext, PromptOptions, TaskStore } from "./fusion.js";
import { demand } from "./input.js";
import { ignoringFailure } from "./listeners.js";
import { messageOf, native } from "./native.js";
import { type AgentSessionResult, type HermesSession, type SessionHost, openSession } from "./session.js";
import { settingsSchema } from "./settings-schema.js";
import { pointPickerAt, setup } from "./setup.js";
import { installSkillsFor } from "./skills.js";

export const HERMES_RUNTIME_ID = "hermes";
const NAME = "Hermes Runtime";
/** Tells this plugin from Fusion's bundled one, whose id and runtime it takes over. */
const PLUGIN_NAME = "Hermes Agent for Fusion";
/** The build takes it from `package.json`. */
declare const VERSION: string;

export const hermesRuntimeMetadata = {
  runtimeId: HERMES_RUNTIME_ID,
  name: NAME,
  description: "Runs sessions on the local Hermes Agent",
  version: VERSION,
};

export class HermesRuntimeAdapter {
  readonly id = HERMES_RUNTIME_ID;
  readonly name = NAME;
  readonly #settings: HermesCliSettings;
  readonly #host: SessionHost;

  /** Warnings go to `logger`, or else to the console. `taskStore` gets the entries of a task's log. */
  constructor(settings?: HermesSettings, logger: Logger = console, taskStore?: TaskStore) {
    this.#settings = resolveCliSettings(settings);
    this.#host = { log: (message) => logger.warn?.(message), taskStore };
  }

  createSession(options: AgentRuntimeOptions): Promise<AgentSessionResult> {
    return openSession(this.#settings, options, this.#host);
  }

  async promptWithFallback(session: HermesSession, prompt: string, options?: PromptOptions): Promise<void> {
    demandSession(session);
    return session.prompt(prompt, options);
  }

  describeModel(session?: Pick<HermesSession, "lastModelDescription">): string {
    const { provider, model } = this.#settings;
    return session?.lastModelDescription || ["hermes", provider, model].filter(Boolean).join("/");
  }

  async dispose(session: HermesSession): Promise<void> {
    demandSession(session);
    return session.dispose();
  }
}

function demandSession(session: HermesSession): void {
  demand(typeof session?.prompt === "function", "pass the `session` of what `createSession` resolved to");
}

export async function hermesRuntimeFactory(context: PluginContext): Promise<HermesRuntimeAdapter> {
  return new HermesRuntimeAdapter(context.settings, context.logger, context.taskStore);
}

/** A problem here is a warning: the runtime works without the skill and reports its own errors. */
async function onLoad({ settings, logger, emitEvent }: PluginContext): Promise<void> {
  const warn = (problem: string): void => ignoringFailure(() => logger?.warn?.(`hermes: ${problem}`));
  try {
    const resolved = resolveCliSettings(settings);
    await pointPickerAt(resolved.binaryPath);
    for (const reason of await installSkillsFor(resolved)) warn(`a skill was not installed: ${reason}`);
  } catch (error) {
    warn(messageOf(error));
  }
  ignoringFailure(() => logger?.info?.(`${PLUGIN_NAME} ${VERSION} is loaded`));
  ignoringFailure(() =>
    emitEvent?.("hermes-runtime:loaded", { runtimeId: HERMES_RUNTIME_ID, version: VERSION }),
  );
}

async function onUnload(): Promise<void> {
  try {
    await native().drainPool();
  } catch {
    // Without the addon, nothing was started.
  }
}

export const plugin = {
  manifest: {
    id: "fusion-plugin-hermes-runtime",
    name: PLUGIN_NAME,
    version: VERSION,
    description: "Runs Fusion's agents on Hermes Agent, with Fusion's tools and rules",
    runtime: hermesRuntimeMetadata,
    settingsSchema,
  },
  state: "installed" as const,
  hooks: { onLoad, onUnload },
  setup,
  runtime: { metadata: hermesRuntimeMetadata, factory: hermesRuntimeFactory },
};

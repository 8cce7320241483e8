/** A user's TypeScript. It is compiled, and never run. */

import plugin, {
  type HermesBinaryStatus,
  type HermesCliResult,
  type HermesCliSettings,
  type HermesError,
  HermesRuntimeAdapter,
  createWorkers,
  invokeHermesCli,
  probeHermesBinary,
  resolveCliSettings,
  startShim,
} from "@fusion-plugin-examples/hermes-runtime";
import opencode from "@fusion-plugin-examples/hermes-runtime/opencode";

export const ids: string[] = [plugin.manifest.id, opencode.id];
export const settings: HermesCliSettings = resolveCliSettings({ maxTurns: 3 });
export const status: HermesBinaryStatus = await probeHermesBinary({ timeoutMs: 500 });
export const result: HermesCliResult = await invokeHermesCli("Hi", settings, undefined, AbortSignal.abort());
export const url: string = (await startShim({ command: "codex", port: 0 })).url;
export const workers = createWorkers({ maxJobs: 2 });

const runtime = new HermesRuntimeAdapter(settings);
const { session } = await runtime.createSession({
  cwd: ".",
  systemPrompt: "",
  onText: (text) => text.trim(),
});
await runtime.promptWithFallback(session, "Hi");

// @ts-expect-error: a prompt is text.
await runtime.promptWithFallback(session, 7);
// @ts-expect-error: there is no such code.
export const code: HermesError["code"] = "OOPS";

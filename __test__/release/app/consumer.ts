/** A user's TypeScript. It is compiled, and never run. */

import plugin, {
  type HermesBinaryStatus,
  type HermesCliResult,
  type HermesCliSettings,
  type HermesError,
  HermesRuntimeAdapter,
  type StandardSchema,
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

declare const schema: StandardSchema<{ failing: string[] }>;
export const failing: string[] = (await session.run("Which?", { schema })).output.failing;
export const untyped: unknown = (await session.run("Which?", { schema: { type: "object" } })).output;
for await (const event of session.stream("Which?", { schema })) {
  if (event.type === "text") event.text.trim();
  if (event.type === "result") event.output.failing.join();
}
await using fork = await session.fork();
export const cost: number | null = (await fork.run("Hi")).costUsd;

// @ts-expect-error: there is no such setting.
export const misspelt = new HermesRuntimeAdapter({ maxturns: 3 });
// @ts-expect-error: a prompt is text.
await runtime.promptWithFallback(session, 7);
// @ts-expect-error: there is no such code.
export const code: HermesError["code"] = "OOPS";

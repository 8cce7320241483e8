/** A user's program: it loads the plugin as Fusion does, holds a conversation, and prints what happened. */

import plugin, { probeHermesBinary } from "@fusion-plugin-examples/hermes-runtime";

async function main() {
  const [warnings, replies] = [[], []];
  const context = { settings: {}, logger: { warn: (text) => warnings.push(text) } };
  await plugin.hooks.onLoad(context);
  const probe = await probeHermesBinary({ binaryPath: process.env.HERMES_BIN, timeoutMs: 60_000 });
  if (probe.available) {
    const runtime = await plugin.runtime.factory(context);
    const options = { cwd: process.cwd(), systemPrompt: "", onText: (text) => replies.push(text) };
    const { session } = await runtime.createSession(options);
    for (const prompt of process.argv.slice(2)) await runtime.promptWithFallback(session, prompt);
    await session.dispose();
  }
  await plugin.hooks.onUnload(context);
  console.log(JSON.stringify({ probe, warnings, replies }));
}

// A CommonJS bundle has no top-level await.
void main();

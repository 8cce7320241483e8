/** `npm start [-- PROMPT]`: builds, then holds a short conversation with Hermes through the addon. */

import { buildQuickly } from "./lib/build.js";
import { startModel, textOf } from "../testkit/model.js";
import { isInstalled, program } from "../testkit/programs.js";
import { announce } from "./lib/project.js";
import { configureHermes, makeScratch } from "../testkit/scratch.js";

announce("This builds the package, looks for your Hermes, and talks to it. Only the first run is slow");
buildQuickly();
/** @type {typeof import("../js/index.js")} */
const { HermesRuntimeAdapter, probeHermesBinary, resolveCliSettings } = await import(
  new URL("../dist/index.js", import.meta.url).href
);

const given = process.argv.slice(2).join(" ");
const prompts = given ? [given] : ["Hello! My name is Ada.", "What is my name?"];
const own = await probeHermesBinary({ binaryPath: resolveCliSettings().binaryPath, timeoutMs: 60_000 });
if (own.available) announce(`Using your Hermes: ${own.version} at ${own.binaryPath}`);
const demo = own.available ? undefined : await startDemo(own.reason);

const runtime = new HermesRuntimeAdapter(demo?.settings);
const { session } = await runtime.createSession({
  cwd: process.env.INIT_CWD ?? process.cwd(),
  systemPrompt: "Answer briefly.",
  onText: (text) => process.stdout.write(text),
});
try {
  for (const prompt of prompts) {
    process.stdout.write(`\nYou:    ${prompt}\nHermes: `);
    await runtime.promptWithFallback(session, prompt);
    console.log();
  }
  console.log(`\nSession ${session.sessionId}`);
} catch (error) {
  console.error(`\n${error instanceof Error ? error.message : error}`);
  process.exitCode = 1;
} finally {
  await session.dispose();
  demo?.stop();
}

/**
 * A real Hermes in a scratch home. Its scripted model can only show what it was sent.
 * @param {string | undefined} reason
 */
async function startDemo(reason) {
  announce(`No Hermes of yours can be used (${reason}).`);
  if (!isInstalled("hermes-0.19.0")) announce("Getting one for this demonstration takes a minute or two");
  const binaryPath = program("hermes-0.19.0");
  announce("Using a pinned real Hermes from .cache, with a scripted local model instead of a real one");
  const model = await startModel(({ messages }) => {
    const [last, ...earlier] = messages
      .filter(({ role }) => role === "user")
      .map(textOf)
      .toReversed();
    return earlier.length > 0
      ? `Earlier you told me: ${earlier.join(" ")}`
      : `I am a scripted model, and I heard: ${last}`;
  });
  const scratch = makeScratch();
  configureHermes(scratch.hermesHome, model.url);
  const { INIT_CWD } = process.env;
  process.env = { ...scratch.env, INIT_CWD };
  return {
    settings: { binaryPath },
    stop() {
      model.close();
      scratch.remove();
    },
  };
}

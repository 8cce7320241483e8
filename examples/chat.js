// A chat that streams its replies, and asks before each call that has an effect:  node examples/chat.js

import { createInterface } from "node:readline";
import { HermesRuntimeAdapter } from "@fusion-plugin-examples/hermes-runtime";

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

/** @param {string} question */
async function ask(question) {
  process.stdout.write(question);
  return (await lines.next()).value;
}

const { session } = await new HermesRuntimeAdapter().createSession({
  cwd: process.cwd(),
  approve: async ({ name, args }) => (await ask(`\nRun ${name} ${JSON.stringify(args)}? [y/N] `)) === "y",
});
try {
  for (let prompt; (prompt = await ask("> ")) !== undefined;) {
    if (!prompt.trim()) continue;
    for await (const event of session.stream(prompt)) {
      if (event.type === "text") process.stdout.write(event.text);
      if (event.type === "result") console.log(`\n(${event.usage.output} tokens written)`);
    }
  }
} finally {
  await session.dispose();
}

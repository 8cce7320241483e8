// Reviews a diff, and exits with 1 if it should not be merged:  git diff | node examples/review.js

import { text } from "node:stream/consumers";
import { HermesRuntimeAdapter } from "@fusion-plugin-examples/hermes-runtime";
import { z } from "zod";

const Verdict = z.object({
  canMerge: z.boolean(),
  findings: z.array(z.object({ file: z.string(), problem: z.string() })),
});

const diff = await text(process.stdin);
const { session } = await new HermesRuntimeAdapter().createSession({
  cwd: process.cwd(),
  tools: "readonly",
  budget: { tokens: 500_000 },
});
try {
  const { output } = await session.run(`Review this diff for bugs.\n\n${diff}`, { schema: Verdict });
  for (const { file, problem } of output.findings) console.log(`${file}: ${problem}`);
  process.exitCode = output.canMerge ? 0 : 1;
} finally {
  await session.dispose();
}

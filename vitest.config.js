import { defineConfig } from "vitest/config";
import { cases } from "./testkit/matrix.js";

export default defineConfig(({ mode }) => ({
  test: {
    include: ["fusion", "platforms"].includes(mode)
      ? [`__test__/${mode}/*.real.ts`]
      : cases(["__test__/**/*.test.ts"], ["__test__/**/*.full.ts"]),
    // A real Hermes takes seconds to start, and several times that on a busy machine.
    testTimeout: 180_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 40_000 } },
    maxWorkers: "100%",
    // Tests get the built package as Node loads it.
    server: { deps: { external: [/\/dist\//] } },
  },
}));

import { defineConfig } from "vitest/config";

export default defineConfig(({ mode }) => ({
  test: {
    include: [mode === "fusion" ? "__test__/fusion/*.real.ts" : "__test__/**/*.test.ts"],
    // A real Hermes takes seconds to start, and several times that on a busy machine.
    testTimeout: 180_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 40_000 } },
    maxWorkers: "100%",
    // Tests get the built package as Node loads it.
    server: { deps: { external: [/\/dist\//] } },
  },
}));

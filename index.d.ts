// Generated from js/index.ts by `npm run build`.
export * from "./dist/context.js";
export * from "./dist/shim.js";
export * from "./dist/worker.js";

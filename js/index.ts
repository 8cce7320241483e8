export * from "./context.js";
export * from "./shim.js";
export * from "./worker.js";

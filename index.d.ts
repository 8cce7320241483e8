// Generated from js/index.ts by `npm run build`.
export { type HermesBinaryStatus, type HermesCliResult, type HermesCliSettings, type HermesError, type HermesErrorCode, type HermesProfileSummary, type HermesSettings, buildHermesArgs, invokeHermesCli, listHermesProfiles, parseHermesOutput, probeHermesBinary, resolveCliSettings, resolveHermesHome, } from "./dist/cli.js";
export * from "./dist/context.js";
export * from "./dist/doctor.js";
export type * from "./dist/fusion.js";
export { HERMES_RUNTIME_ID, HermesRuntimeAdapter, hermesRuntimeFactory, hermesRuntimeMetadata, plugin as default, } from "./dist/plugin.js";
export type { RunOptions, RunResult, StandardSchema } from "./dist/run.js";
export type { AgentSessionResult, HermesSession, HermesSessionState } from "./dist/session.js";
export * from "./dist/shim.js";
export { COMPUTER_USE_SKILL_NAME, shouldInstallComputerUseSkill, getComputerUseSkillSourceCandidates, resolveBundledFusionSkillSource, resolveBundledComputerUseSkillSource, installFusionSkillIntoHermesHome, installComputerUseSkillIntoHermesHome, type HermesSkillInstallResult, } from "./dist/skills.js";
export type { StreamEvent } from "./dist/stream.js";
export * from "./dist/windows.js";
export * from "./dist/worker.js";

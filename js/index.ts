export {
  type HermesBinaryStatus,
  type HermesCliResult,
  type HermesCliSettings,
  type HermesError,
  type HermesErrorCode,
  type HermesProfileSummary,
  type HermesSettings,
  buildHermesArgs,
  invokeHermesCli,
  listHermesProfiles,
  parseHermesOutput,
  probeHermesBinary,
  resolveCliSettings,
  resolveHermesHome,
} from "./cli.js";
export * from "./context.js";
export * from "./doctor.js";
export type * from "./fusion.js";
export {
  HERMES_RUNTIME_ID,
  HermesRuntimeAdapter,
  hermesRuntimeFactory,
  hermesRuntimeMetadata,
  plugin as default,
} from "./plugin.js";
export type { RunOptions, RunResult, StandardSchema } from "./run.js";
export type { AgentSessionResult, HermesSession, HermesSessionState } from "./session.js";
export * from "./shim.js";
export {
  COMPUTER_USE_SKILL_NAME,
  shouldInstallComputerUseSkill,
  getComputerUseSkillSourceCandidates,
  resolveBundledFusionSkillSource,
  resolveBundledComputerUseSkillSource,
  installFusionSkillIntoHermesHome,
  installComputerUseSkillIntoHermesHome,
  type HermesSkillInstallResult,
} from "./skills.js";
export type { StreamEvent } from "./stream.js";
export * from "./windows.js";
export * from "./worker.js";

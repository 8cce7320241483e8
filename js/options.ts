/** Fusion's session options in the addon's form. The addon checks the values; only what is no JSON is checked here. */

import type { SessionOptions } from "../native/shapes.js";
import { readLog } from "./chat-log.js";
import type * as Fusion from "./fusion.js";
import { rulesOf } from "./gate.js";
import { demand, demandType } from "./input.js";
import { variables } from "./native.js";

export function checkOptions(options: Fusion.AgentRuntimeOptions): void {
  demand(
    typeof options === "object" && options !== null,
    "`createSession` takes an object, such as `{ cwd }`",
  );
  demand(
    ["coding", "readonly", "none"].includes(options.tools ?? "coding"),
    '`tools` must be "coding", "readonly" or "none"',
  );
  const { onText, onThinking, onToolStart, onToolEnd, approve, beforeSpawnSession, resume } = options;
  demandType("function?", { onText, onThinking, onToolStart, onToolEnd, approve, beforeSpawnSession });
  demand(resume !== "", "`resume` is empty; a session has its id once its first prompt has begun");
  demand(!resume || !options.sessionManager, "give `resume` or `sessionManager`, but not both");
  for (const name of ["customTools", "fusionTools"] as const) {
    const tools = options[name] ?? [];
    const areTools = Array.isArray(tools) && tools.every((tool) => typeof tool?.execute === "function");
    demand(areTools, `\`${name}\` must be an array of tools, each with an \`execute\` function`);
  }
}

export function systemPromptOf({
  systemPrompt,
  systemPromptLayers: layers,
}: Fusion.AgentRuntimeOptions): string {
  return systemPrompt || [layers?.stable, layers?.dynamic].filter(Boolean).join("\n\n");
}

export function nativeOptions(
  options: Fusion.AgentRuntimeOptions,
  tools: Map<string, Fusion.ToolDefinition>,
): SessionOptions {
  const requested = options.skillSelection?.requestedSkillNames;
  return {
    cwd: options.cwd || undefined,
    env: variables({ ...process.env, ...options.taskEnv }),
    hostEnv: options.taskEnv ? variables(process.env) : undefined,
    systemPrompt: systemPromptOf(options),
    skills: {
      names: (options.skills || requested) && [...new Set([...(options.skills ?? []), ...(requested ?? [])])],
      projectRootDir: options.skillSelection?.projectRootDir,
      additionalSkillPaths: options.additionalSkillPaths ?? [],
    },
    customTools: Array.from(tools.values(), ({ name, description, parameters }) => ({
      name,
      description: description ?? "",
      parameters: { type: "object", properties: {}, ...parameters },
    })),
    mcpServers: options.mcpServers ?? [],
    policy: {
      readOnly: options.tools === "readonly" || options.tools === "none",
      noTools: options.tools === "none",
      allowMcpToolsInReadonly: options.allowMcpToolsInReadonly === true,
      toolsAllowlist: options.toolsAllowlist,
      builtinToolsAllowlist: options.builtinToolsAllowlist ?? [],
      actionGateContext: options.actionGateContext && rulesOf(options.actionGateContext),
    },
    approvals: options.approve ? "effects" : "none",
    budget: options.budget ?? undefined,
    resume: options.resume,
    model: {
      provider: options.defaultProvider,
      id: options.defaultModelId,
      effort: options.defaultThinkingLevel,
    },
    fallback: {
      provider: options.fallbackProvider,
      id: options.fallbackModelId,
      effort: options.fallbackThinkingLevel,
    },
    sessionPurpose: options.sessionPurpose,
    taskId: options.taskId || undefined,
    log: options.sessionManager && readLog(options.sessionManager),
  };
}

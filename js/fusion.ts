/** Fusion's objects, as far as this runtime uses them. The package does not depend on Fusion. */

import type {
  ApprovalRequest,
  Budget,
  FailureCategory,
  McpServerDefinition,
  TokenCounts,
} from "../native/shapes.js";

export type { ApprovalRequest, Budget, McpServerDefinition, TokenCounts };

export interface TextContent {
  type: "text";
  text: string;
}

export interface ImageContent {
  type: "image";
  /** In base64. */
  data: string;
  mimeType: string;
}

export interface ToolResult {
  content: (TextContent | ImageContent)[];
  details?: unknown;
  isError?: boolean;
}

export interface ToolDefinition {
  name: string;
  label?: string;
  description?: string;
  /** A JSON Schema. */
  parameters?: object;
  execute(callId: string, args: unknown, signal?: AbortSignal): ToolResult | Promise<ToolResult>;
}

export type Disposition = "allow" | "block" | "require-approval";

export interface ActionGateDecision {
  disposition: Disposition;
  category: string;
  toolName: string;
  operation: string;
  summary: string;
  resourceType: string;
  resourceId?: string;
  approvalDedupeKey: string;
  metadata: Record<string, unknown>;
}

export interface ActionGateContext {
  agentId: string;
  agentName?: string;
  isEphemeral?: boolean;
  taskId?: string;
  runId?: string;
  permissionPolicy: {
    presetId?: string;
    rules: Partial<Record<string, Disposition>>;
    toolRules?: Partial<Record<string, Disposition>>;
  };
  workflowAuthority?: {
    principalAgentId: string;
    taskId?: string;
    runId?: string;
    isLive(): boolean | Promise<boolean>;
  };
  createApprovalRequest(decision: ActionGateDecision, args: Record<string, unknown>): unknown;
  findApprovalByDedupeKey?(key: string): Promise<{ id: string; status: string; decidedAt?: string } | null>;
  findPendingApprovalByDedupeKey?(key: string): Promise<{ id: string } | null>;
  pauseForApproval?(info: { approvalRequestId: string; decision: ActionGateDecision }): unknown;
  markApprovalCompleted?(id: string): unknown;
}

/** The log that links the messages of a chat. */
export interface SessionManager {
  getSessionId?(): string;
  getBranch?(): unknown[];
  buildSessionContext?(): { messages: unknown[] };
  appendMessage?(message: object): unknown;
  appendCustomEntry?(customType: string, data: unknown): unknown;
}

export interface SessionCallbacks {
  onText?(delta: string): unknown;
  onThinking?(delta: string): unknown;
  onToolStart?(name: string, args?: Record<string, unknown>): unknown;
  onToolEnd?(name: string, isError: boolean, result?: unknown): unknown;
}

export interface FallbackModelUsed {
  primaryModel: string;
  fallbackModel: string;
  triggerPoint: "session-creation" | "prompt-time";
  /** In ISO form. */
  timestamp?: string;
  failureCategory?: FailureCategory;
  taskId?: string;
  taskTitle?: string;
}

export interface AgentRuntimeOptions extends SessionCallbacks {
  cwd: string;
  /** The id of a session to go on with. */
  resume?: string;
  /** Once it is spent, the session makes no further model call. */
  budget?: Budget;
  /** Asked before each call that has an effect. Only `true` lets it run. `signal` ends with the turn. */
  approve?(request: ApprovalRequest, context: { signal: AbortSignal }): boolean | Promise<boolean>;
  systemPrompt?: string;
  systemPromptLayers?: { stable: string; dynamic: string };
  sessionPurpose?: string;
  tools?: "coding" | "readonly" | "none";
  /** A read-only session may use the tools of `mcpServers`. */
  allowMcpToolsInReadonly?: boolean;
  toolsAllowlist?: string[];
  builtinToolsAllowlist?: string[];
  customTools?: ToolDefinition[];
  fusionTools?: ToolDefinition[];
  /** With `"hermes"`, the model id names a profile. */
  defaultProvider?: string;
  defaultModelId?: string;
  defaultThinkingLevel?: string;
  fallbackProvider?: string;
  fallbackModelId?: string;
  fallbackThinkingLevel?: string;
  onFallbackModelUsed?(used: FallbackModelUsed): unknown;
  sessionManager?: SessionManager;
  /** Laid over `process.env` for Hermes and its commands. */
  taskEnv?: Record<string, string | undefined>;
  mcpServers?: McpServerDefinition[];
  skills?: string[];
  skillSelection?: { requestedSkillNames?: string[]; projectRootDir?: string };
  additionalSkillPaths?: string[];
  actionGateContext?: ActionGateContext;
  taskId?: string;
  taskTitle?: string;
  beforeSpawnSession?(): unknown;
}

export interface PromptOptions {
  images?: ImageContent[];
  signal?: AbortSignal;
}

export type SessionEvent =
  | {
      type: "message_update";
      assistantMessageEvent: { type: "text_delta" | "thinking_delta"; delta: string; contentIndex: number };
    }
  | { type: "tool_execution_start"; toolName: string; args: Record<string, unknown> }
  | { type: "tool_execution_end"; toolName: string; isError: boolean; result: unknown };

export interface SessionMessage {
  role: "user" | "assistant";
  content: string;
}

export interface Logger {
  info?(message: string): void;
  warn?(message: string): void;
}

export interface TaskStore {
  logEntry?(taskId: string, action: string, outcome?: string): unknown;
}

export interface PluginContext {
  taskStore?: TaskStore;
  settings?: object;
  logger?: Logger;
  emitEvent?(name: string, data: unknown): void;
}

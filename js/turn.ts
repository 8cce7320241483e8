/** The host's side of one prompt: it hears the addon's events and answers its questions. */

import type { ApprovalRequest, FallbackUsed, HostMessage, Json } from "../native/shapes.js";
import type {
  ActionGateContext,
  AgentRuntimeOptions,
  TokenCounts,
  ToolDefinition,
  ToolResult,
} from "./fusion.js";
import { askGate } from "./gate.js";
import type { Listeners } from "./listeners.js";
import { decode, encode, messageOf } from "./native.js";
import type { OutputSchema } from "./run.js";

export interface TurnContext {
  listeners: Listeners;
  tools: Map<string, ToolDefinition>;
  gate: ActionGateContext | undefined;
  approve: AgentRuntimeOptions["approve"];
  /** The session's running totals. */
  tokens: TokenCounts;
  onSession(id: string): void;
  onModel(id: string): void;
  onContext(tokens: number): void;
  onFallback(used: FallbackUsed): void;
  onCheckpoint(checkpoint: object): void;
}

export class Turn {
  readonly tokens: TokenCounts = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  checkpoint: object | null = null;
  /** Told when a reply is followed by a comment that came too late for it. */
  onFollowUp?: (reply: string, checkpoint: object | null, prompt: string) => void;
  readonly schema: OutputSchema;
  readonly #context: TurnContext;
  readonly #stop = new AbortController();
  /** How many calls wait for `approve`. */
  #unapproved = 0;
  /** Ends each tool call that is still running. */
  readonly #running = new Set<(result: ToolResult) => void>();

  constructor(context: TurnContext, schema: OutputSchema) {
    this.schema = schema;
    this.#context = context;
  }

  /** Called by the addon. It must not throw, or the host's process would end. */
  readonly listen = (json: Json<HostMessage>): Promise<string> | undefined => {
    const { listeners, gate, tokens, onSession, onModel, onContext, onFallback, onCheckpoint } =
      this.#context;
    const message = decode(json);
    switch (message.type) {
      case "session":
        return void onSession(message.data);
      case "model":
        return void onModel(message.data);
      case "context":
        return void onContext(message.data);
      case "text":
        return void listeners.text(message.data);
      case "thinking":
        return void listeners.thinking(message.data);
      case "warning":
        return void listeners.warn(message.data);
      case "toolStart":
        return void listeners.toolStart(message.data.name, message.data.args ?? {});
      case "toolEnd":
        return void listeners.toolEnd(message.data.name, message.data.isError, asResult(message.data.text));
      case "usage":
        for (const kind of ["input", "output", "cacheRead", "cacheWrite"] as const) {
          tokens[kind] += message.data[kind];
          this.tokens[kind] += message.data[kind];
        }
        return undefined;
      case "runTool":
        return answer(() => this.#runTool(message.data));
      case "approve":
        return answer(() => this.#approve(message.data));
      case "checkOutput":
        return answer(() => this.schema.objection(message.data));
      case "fellBack":
        return answer(() => onFallback(message.data));
      case "begin":
        return answer(() => onCheckpoint(message.data));
      case "followUp": {
        const { reply, checkpoint, prompt } = message.data;
        return answer(() => this.onFollowUp?.(reply, checkpoint, prompt));
      }
      case "finish":
        return answer(() => void (this.checkpoint = message.data));
      default:
        return answer(() => gate && askGate(gate, message));
    }
  };

  /** Tells the tools that still run to stop, and reports their end without waiting for them. */
  stopTools(): void {
    if (this.#running.size + this.#unapproved === 0) return;
    for (const end of this.#running) end({ ...asResult("The turn was aborted."), isError: true });
    this.#stop.abort();
  }

  async #approve(request: ApprovalRequest): Promise<boolean> {
    const { approve, listeners } = this.#context;
    const { signal } = this.#stop;
    this.#unapproved++;
    try {
      return (await approve?.(request, { signal })) === true;
    } catch (error) {
      if (!signal.aborted) listeners.warn(`\`approve\` failed, so the call was refused: ${messageOf(error)}`);
      return false;
    } finally {
      this.#unapproved--;
    }
  }

  #runTool({ name, args }: { name: string; args: Record<string, unknown> }): Promise<object> {
    const { listeners, tools } = this.#context;
    return new Promise((resolve) => {
      const end = (result: ToolResult): void => {
        // Reading the result may throw, and the call must then still be open for its error.
        const output = { content: result.content, isError: result.isError === true };
        if (!this.#running.delete(end)) return;
        listeners.toolEnd(name, output.isError, result);
        resolve(output);
      };
      this.#running.add(end);
      listeners.toolStart(name, args);
      const execute = async (): Promise<unknown> =>
        tools.get(name)?.execute(`hermes-${crypto.randomUUID()}`, args, this.#stop.signal);
      execute()
        .then(asResult)
        .then(end)
        .catch((error: unknown) => end({ ...asResult(messageOf(error)), isError: true }));
    });
  }
}

/** A tool's result, also from a tool that gave a bare value. */
function asResult(value: unknown): ToolResult {
  if (Array.isArray((value as ToolResult | undefined)?.content)) return value as ToolResult;
  return {
    content: [{ type: "text", text: typeof value === "string" ? value : (JSON.stringify(value) ?? "") }],
  };
}

/** In the form of a Rust `Result`. */
async function answer(work: () => unknown): Promise<string> {
  try {
    return encode({ Ok: (await work()) ?? null });
  } catch (error) {
    return encode({ Err: messageOf(error) });
  }
}

/** Tells a session's callbacks and subscribers what happens. One that throws stops nothing. */

import type { ProgressEvent } from "../native/shapes.js";
import type { SessionCallbacks, SessionEvent, ToolResult } from "./fusion.js";
import { messageOf } from "./native.js";

/** Calls the host's logger. One that throws or rejects leaves nowhere to say so. */
export function ignoringFailure(log: () => unknown): void {
  (async () => log())().catch(() => undefined);
}

function textOf({ content }: ToolResult): string {
  return content.flatMap((part) => (part?.type === "text" ? [part.text] : [])).join("\n");
}

export class Listeners {
  /** The reader of the running prompt's stream, if it has one. */
  onProgress: ((event: ProgressEvent) => void) | undefined;
  readonly #subscribers = new Set<(event: SessionEvent) => unknown>();
  readonly #warned = new Set<string>();
  readonly #owner: { callbacks: SessionCallbacks };
  readonly #log: (message: string) => void;

  constructor(owner: { callbacks: SessionCallbacks }, log: (message: string) => void) {
    this.#owner = owner;
    this.#log = log;
  }

  subscribe(listener: (event: SessionEvent) => unknown): () => void {
    this.#subscribers.add(listener);
    return () => void this.#subscribers.delete(listener);
  }

  text(delta: string): void {
    this.onProgress?.({ type: "text", text: delta });
    this.guard(() => this.#owner.callbacks.onText?.(delta));
    this.#publish({
      type: "message_update",
      assistantMessageEvent: { type: "text_delta", delta, contentIndex: 0 },
    });
  }

  thinking(delta: string): void {
    this.onProgress?.({ type: "thinking", text: delta });
    this.guard(() => this.#owner.callbacks.onThinking?.(delta));
    this.#publish({
      type: "message_update",
      assistantMessageEvent: { type: "thinking_delta", delta, contentIndex: 0 },
    });
  }

  toolStart(toolName: string, args: Record<string, unknown>): void {
    this.onProgress?.({ type: "tool_start", name: toolName, args });
    this.guard(() => this.#owner.callbacks.onToolStart?.(toolName, args));
    this.#publish({ type: "tool_execution_start", toolName, args });
  }

  toolEnd(toolName: string, isError: boolean, result: ToolResult): void {
    this.onProgress?.({ type: "tool_end", name: toolName, isError, text: textOf(result) });
    this.guard(() => this.#owner.callbacks.onToolEnd?.(toolName, isError, result));
    this.#publish({ type: "tool_execution_end", toolName, isError, result });
  }

  /** Logs each warning once. */
  warn(message: string): void {
    if (this.#warned.has(message)) return;
    this.#warned.add(message);
    this.onProgress?.({ type: "warning", text: message });
    ignoringFailure(() => this.#log(`hermes: ${message}`));
  }

  /** Runs the host's code. What it throws or rejects with becomes a warning. */
  guard(call: () => unknown): Promise<void> {
    const run = async (): Promise<void> => void (await call());
    return run().catch((error: unknown) => this.warn(`a callback of the host failed: ${messageOf(error)}`));
  }

  #publish(event: SessionEvent): void {
    for (const subscriber of Array.from(this.#subscribers)) this.guard(() => subscriber(event));
  }
}

/** Fusion's log of a chat, which is the only link between the sessions of its messages. */

import type { ChatLog, ChatLogEntry } from "../native/shapes.js";
import type { SessionManager, TokenCounts } from "./fusion.js";

const CHECKPOINT = "hermes-runtime";

interface Message {
  role?: string;
  content?: string | { type?: string; text?: string }[];
}

interface Entry {
  message?: Message;
  customType?: string;
  data?: unknown;
}

/** The log in the addon's form. */
export function readLog(manager: SessionManager): ChatLog {
  const branch =
    manager.getBranch?.() ?? manager.buildSessionContext?.().messages.map((message) => ({ message }));
  const entries = ((branch ?? []) as Entry[]).flatMap(({ message, customType, data }): ChatLogEntry[] => {
    if (customType === CHECKPOINT) return [{ checkpoint: data ?? null }];
    const { role, content } = message ?? {};
    if (role !== "user" && role !== "assistant") return [];
    const text = Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : (content ?? "");
    return [role === "user" ? { user: text } : { assistant: text }];
  });
  return { id: manager.getSessionId?.(), entries };
}

export function logPrompt(manager: SessionManager, text: string): void {
  manager.appendMessage?.({ role: "user", content: [{ type: "text", text }], timestamp: Date.now() });
}

/** With every field that Fusion's own runtime reads, should the chat move to another model. */
export function logReply(manager: SessionManager, text: string, model: string, tokens: TokenCounts): void {
  const totalTokens = tokens.input + tokens.output + tokens.cacheRead + tokens.cacheWrite;
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };
  manager.appendMessage?.({
    role: "assistant",
    content: [{ type: "text", text }],
    api: "hermes",
    provider: "hermes",
    model,
    usage: { ...tokens, totalTokens, cost },
    stopReason: "stop",
    timestamp: Date.now(),
  });
}

export function logCheckpoint(manager: SessionManager, checkpoint: object): void {
  manager.appendCustomEntry?.(CHECKPOINT, checkpoint);
}

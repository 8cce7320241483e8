/** Fusion's log of a chat, which is the only link between the sessions of its messages. */

import type { ChatLog, ChatLogEntry } from "../native/shapes.js";
import type { SessionManager, TokenCounts } from "./fusion.js";

const CHECKPOINT = "hermes-runtime";
/** In characters: five times what is retold, since cancelled messages are then left out. */
const READ_LIMIT = 2_000_000;
/** What an entry counts for, beside its text. */
const ENTRY_SIZE = 200;

interface Message {
  role?: string;
  content?: string | { type?: string; text?: string }[];
}

interface Entry {
  message?: Message;
  customType?: string;
  data?: unknown;
}

/** The end of the log in the addon's form. The rest is never retold, and reading it would hold up the host. */
export function readLog(manager: SessionManager): ChatLog {
  const branch = (manager.getBranch?.() ??
    manager.buildSessionContext?.().messages.map((message) => ({ message })) ??
    []) as Entry[];
  const entries: ChatLogEntry[] = [];
  for (let at = branch.length - 1, room = READ_LIMIT; at >= 0 && room > 0; at--) {
    const { message, customType, data } = branch[at] ?? {};
    if (customType === CHECKPOINT) {
      entries.push({ checkpoint: data ?? null });
      room -= ENTRY_SIZE;
    } else if (message?.role === "user" || message?.role === "assistant") {
      const text = endOf(message, room);
      entries.push(message.role === "user" ? { user: text } : { assistant: text });
      room -= ENTRY_SIZE + text.length;
    }
  }
  return { id: manager.getSessionId?.(), entries: entries.toReversed() };
}

/** The last characters of a message's text. */
function endOf({ content }: Message, length: number): string {
  const parts = Array.isArray(content) ? content.map((part) => part.text ?? "") : [content ?? ""];
  return parts.reduceRight(
    (end, part) => (end.length < length ? part.slice(end.length - length) + end : end),
    "",
  );
}

export function logPrompt(manager: SessionManager, text: string): unknown {
  return manager.appendMessage?.({ role: "user", content: [{ type: "text", text }], timestamp: Date.now() });
}

/** With every field that Fusion's own runtime reads, should the chat move to another model. */
export function logReply(manager: SessionManager, text: string, model: string, tokens: TokenCounts): unknown {
  const totalTokens = tokens.input + tokens.output + tokens.cacheRead + tokens.cacheWrite;
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };
  return manager.appendMessage?.({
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

export function logCheckpoint(manager: SessionManager, checkpoint: object): unknown {
  return manager.appendCustomEntry?.(CHECKPOINT, checkpoint);
}

/** Fusion's log of a chat, which is the only link between the sessions of its messages. */

import type { ChatLog, ChatLogEntry } from "../native/shapes.js";
import type { SessionEvent, SessionManager, TokenCounts } from "./fusion.js";

const CHECKPOINT = "hermes-runtime";
const TOOL_CALL = "hermes-runtime-tool";
/** The most characters that are logged of a call's arguments, and of its result. */
const TOOL_TEXT_LIMIT = 8000;
/** In characters: five times what is retold, since cancelled messages are then left out. */
const READ_LIMIT = 2_000_000;
/** What an entry counts for, beside its text. */
const ENTRY_SIZE = 200;

interface Message {
  role?: string;
  api?: string;
  toolName?: string;
  content?: string | { type?: string; text?: string }[];
}

interface LoggedCall {
  version: number;
  name: string;
  arguments: string;
  result: string;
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
  const begun = branch.findIndex((entry) => entry?.customType === CHECKPOINT);
  for (let at = branch.length - 1, room = READ_LIMIT; at >= 0 && room > 0; at--) {
    // After Stop, Fusion itself logs the text so far. Only a log that it has rebuilt begins with its own replies.
    if (begun >= 0 && at > begun && branch[at]?.message?.api === "chat") continue;
    const entry = readEntry(branch[at] ?? {}, room);
    if (!entry) continue;
    entries.push(entry);
    room -= ENTRY_SIZE + ("checkpoint" in entry ? 0 : Object.values(entry).join("").length);
  }
  return { id: manager.getSessionId?.(), entries: entries.toReversed() };
}

function readEntry({ message, customType, data }: Entry, room: number): ChatLogEntry | undefined {
  if (customType === CHECKPOINT) return { checkpoint: data ?? null };
  const call = data as LoggedCall | undefined;
  if (customType === TOOL_CALL && call?.version === 1) {
    return { tool: `${call.name} ${call.arguments}\n${call.result}` };
  }
  switch (message?.role) {
    case "user":
      return { user: endOf(message, room) };
    case "assistant":
      return { assistant: endOf(message, room) };
    // As Fusion's own runtime logs them.
    case "toolResult":
      return { tool: `${message.toolName}\n${endOf(message, TOOL_TEXT_LIMIT)}` };
    default:
      return undefined;
  }
}

/** The last characters of a message's text. */
function endOf({ content }: Message, length: number): string {
  const parts = Array.isArray(content) ? content.map((part) => part?.text ?? "") : [content ?? ""];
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

/** A subscriber that logs each tool call as it ends, to be retold should Hermes lose its own record. */
export function toolLogger(
  log: (write: (manager: SessionManager) => unknown) => void,
): (event: SessionEvent) => void {
  const open: { toolName: string; args: unknown }[] = [];
  return (event) => {
    if (event.type === "tool_execution_start") open.push(event);
    if (event.type !== "tool_execution_end") return;
    const at = open.findIndex(({ toolName }) => toolName === event.toolName);
    const [start] = at < 0 ? [] : open.splice(at, 1);
    log((manager) =>
      manager.appendCustomEntry?.(TOOL_CALL, {
        version: 1,
        name: event.toolName,
        arguments: JSON.stringify(start?.args ?? {}).slice(0, TOOL_TEXT_LIMIT),
        result: endOf(event.result as Message, TOOL_TEXT_LIMIT),
      } satisfies LoggedCall),
    );
  };
}

/** Writes to the log that Fusion shows with a task. */

import type { Json, LogEntry } from "../native/shapes.js";
import type { TaskStore } from "./fusion.js";
import { ignoringFailure } from "./listeners.js";
import { decode } from "./native.js";

export interface TaskLog {
  write(action: string, outcome?: string): void;
  /** For the addon, which keeps it while a review outlasts its session. */
  writeEncoded(entry: Json<LogEntry>): void;
}

/** The log of a task, if there is a task and the host keeps logs. A task that is gone takes no entry. */
export function taskLogOf(store: TaskStore | undefined, taskId: string | undefined): TaskLog | undefined {
  if (!taskId || !store?.logEntry) return undefined;
  const write = (action: string, outcome?: string): void =>
    ignoringFailure(() => store.logEntry?.(taskId, action, outcome));
  return {
    write,
    writeEncoded(entry) {
      const { action, outcome } = decode(entry);
      write(action, outcome);
    },
  };
}

/** A running prompt as an async iterator. */

import type { ProgressEvent } from "../native/shapes.js";
import { failure } from "./input.js";
import type { RunResult } from "./run.js";

export type StreamEvent<Output = unknown> = ProgressEvent | ({ type: "result" } & RunResult<Output>);

/** The most that may wait for a reader, in characters. It is twice what Hermes may write in a turn. */
const UNREAD_LIMIT = 64 << 20;
/** What holding one more event, or one more piece of a text, counts as. */
const PIECE_SIZE = 32;

/** Runs a prompt, which tells `onProgress` what happens and ends when `signal` is aborted. */
type Start<Output> = (
  onProgress: (event: ProgressEvent) => void,
  signal: AbortSignal,
) => Promise<RunResult<Output>>;

/** Starts the prompt at the first read, and stops it when the reader leaves. */
export async function* streamOf<Output>(start: Start<Output>): AsyncGenerator<StreamEvent<Output>, void> {
  const [unread, stop] = [new Unread(), new AbortController()];
  let wake: (() => void) | undefined;
  let hasEnded = false;
  const result = start((event) => {
    if (stop.signal.aborted) return;
    if (!unread.add(event)) stop.abort();
    wake?.();
  }, stop.signal);
  const ended = Promise.allSettled([result]).then(() => {
    hasEnded = true;
    wake?.();
  });
  try {
    for (;;) {
      const event = unread.take();
      if (event) yield event;
      else if (hasEnded) break;
      else await new Promise<void>((resolve) => (wake = resolve));
    }
    if (stop.signal.aborted) {
      const problem = `over ${UNREAD_LIMIT >> 20} MiB of the stream went unread, so the turn was stopped`;
      throw failure("OUTPUT_TOO_LARGE", `${problem}; read faster, or use \`run\``);
    }
    yield { type: "result", ...(await result) };
  } finally {
    if (!hasEnded) stop.abort();
    await ended;
  }
}

/** The events that wait for the reader. Pieces of text that wait together become one event. */
class Unread {
  readonly #entries: { event: ProgressEvent; size: number }[] = [];
  #size = 0;

  /** False if there is no room for the event. */
  add(event: ProgressEvent): boolean {
    const size = PIECE_SIZE + ("text" in event ? event.text : JSON.stringify(event.args)).length;
    if (this.#size + size > UNREAD_LIMIT) return false;
    this.#size += size;
    const last = this.#entries.at(-1);
    if ((event.type === "text" || event.type === "thinking") && last?.event.type === event.type) {
      last.event.text += event.text;
      last.size += size;
    } else {
      this.#entries.push({ event, size });
    }
    return true;
  }

  take(): ProgressEvent | undefined {
    const first = this.#entries.shift();
    this.#size -= first?.size ?? 0;
    return first?.event;
  }
}

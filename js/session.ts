/** A session: `run` and `stream` for programs, beside the shape that Fusion's engine expects. */

/// <reference lib="esnext.disposable" preserve="true" />

import type * as Native from "../native/index.cjs";
import type { FallbackUsed, ProgressEvent, Prompt } from "../native/shapes.js";
import { logCheckpoint, logPrompt, logReply, toolLogger } from "./chat-log.js";
import { type HermesCliSettings, encodeSettings } from "./cli.js";
import type * as Fusion from "./fusion.js";
import { demand, demandSignal, demandType, failure, reading } from "./input.js";
import { Listeners } from "./listeners.js";
import { decode, encode, messageOf, native } from "./native.js";
import { checkOptions, nativeOptions, systemPromptOf } from "./options.js";
import { OutputSchema, type RunOptions, type RunResult } from "./run.js";
import { type StreamEvent, streamOf } from "./stream.js";
import { taskLogOf } from "./task-log.js";
import { Turn, type TurnContext } from "./turn.js";

export interface HermesSessionState {
  messages: Fusion.SessionMessage[];
  /** Why the last turn failed. Fusion throws it. */
  errorMessage?: string;
  /** The last turn ran out of model calls, and its reply is a summary. */
  limitReached?: boolean;
}

export interface HermesSession extends AsyncDisposable {
  /** Hermes's id for the conversation. It is empty before the first turn, and may change. */
  sessionId: string;
  systemPrompt: string;
  messages: Fusion.SessionMessage[];
  state: HermesSessionState;
  callbacks: Fusion.SessionCallbacks;
  /** The profile at first, and then the model that has last answered. */
  model: { provider: string; id: string };
  lastModelDescription: string;
  /** Runs a prompt, and gives its result. */
  run<Output = unknown>(prompt: string, options?: RunOptions<Output>): Promise<RunResult<Output>>;
  /** Yields what happens in a prompt, and last its result. Leaving the loop stops the turn. */
  stream<Output = unknown>(
    prompt: string,
    options?: RunOptions<Output>,
  ): AsyncGenerator<StreamEvent<Output>, void>;
  /** A session that goes on by itself from the end of the prompts given so far. */
  fork(): Promise<HermesSession>;
  /** Resolves when the turn ends. Prompts run one after another. */
  prompt(prompt: string, options?: Fusion.PromptOptions): Promise<void>;
  promptWithFallback(prompt: string, options?: Fusion.PromptOptions): Promise<void>;
  subscribe(listener: (event: Fusion.SessionEvent) => unknown): () => void;
  getSessionStats(): { tokens: Fusion.TokenCounts };
  /** How much of the model's context the conversation takes, or `null` if that is not known. */
  getContextUsage(): { tokens: number | null };
  /** Has Hermes compress the conversation before its next model call. It writes the summary then. */
  compact(instructions?: string): Promise<{ summary: string; tokensBefore: number }>;
  /** Gives the model a comment: during the turn where Hermes allows, or else right after it. */
  steer(comment: string): Promise<void>;
  /** Ends the running and the waiting prompts. The session goes on. */
  abort(): Promise<void>;
  dispose(): Promise<void>;
}

export interface AgentSessionResult {
  session: HermesSession;
  sessionFile?: string;
  /** Resolves once `onFallbackModelUsed`, if it was called, has finished. */
  settleFallbackDispatch(): Promise<void>;
}

/** What a session has of Fusion, beside its options. */
export interface SessionHost {
  log(message: string): unknown;
  taskStore: Fusion.TaskStore | undefined;
}

/** Whoever reads a prompt's stream. */
interface Reader {
  onProgress(event: ProgressEvent): void;
  /** Aborted when the reader leaves. */
  left: AbortSignal;
}

export async function openSession(
  settings: HermesCliSettings,
  options: Fusion.AgentRuntimeOptions,
  host: SessionHost,
): Promise<AgentSessionResult> {
  checkOptions(options);
  await options.beforeSpawnSession?.();
  const tools = new Map(
    [...(options.fusionTools ?? []), ...(options.customTools ?? [])].map((tool) => [tool.name, tool]),
  );
  const given = reading("the session's options", () => nativeOptions(options, tools));
  const taskLog = taskLogOf(host.taskStore, options.taskId);
  const core = await native().openSession(encodeSettings(settings), encode(given), taskLog?.writeEncoded);
  const log = (warning: string): unknown => (taskLog?.write(warning), host.log(warning));
  const session = new Session(core, options, tools, { ...host, log });
  return { session, sessionFile: undefined, settleFallbackDispatch: () => session.fallbackDispatch };
}

class Session implements HermesSession {
  sessionId: string;
  systemPrompt: string;
  messages: Fusion.SessionMessage[] = [];
  state: HermesSessionState = { messages: this.messages };
  callbacks: Fusion.SessionCallbacks;
  model: { provider: string; id: string };
  lastModelDescription: string;
  fallbackDispatch = Promise.resolve();

  readonly #core: Native.Session;
  readonly #options: Fusion.AgentRuntimeOptions;
  readonly #host: SessionHost;
  readonly #context: TurnContext;
  /** Stops each prompt that has not settled. */
  readonly #pending = new Set<() => void>();
  /** The model that was asked for, as Fusion names it. */
  readonly #primaryModel: string;
  #contextTokens: number | null = null;
  #queue: Promise<unknown> = Promise.resolve();
  #disposal: Promise<void> | undefined;

  constructor(
    core: Native.Session,
    options: Fusion.AgentRuntimeOptions,
    tools: Map<string, Fusion.ToolDefinition>,
    host: SessionHost,
  ) {
    const { log, taskStore } = (this.#host = host);
    const { onText, onThinking, onToolStart, onToolEnd, defaultProvider, defaultModelId } = options;
    this.sessionId = options.resume ?? "";
    this.systemPrompt = systemPromptOf(options);
    this.callbacks = { onText, onThinking, onToolStart, onToolEnd };
    this.model = {
      provider: "hermes",
      id: (defaultProvider === "hermes" && defaultModelId) || core.modelId(),
    };
    this.#primaryModel = `${this.model.provider}/${this.model.id}`;
    this.lastModelDescription = core.describeModel();
    this.#core = core;
    this.#options = options;
    this.#context = {
      listeners: new Listeners(this, log),
      tools,
      gate: options.actionGateContext,
      approve: options.approve?.bind(options),
      tokens: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
      onSession: (id) => this.#noteSession(id, taskStore),
      onModel: (id) => void (this.model = { ...this.model, id }),
      onContext: (tokens) => void (this.#contextTokens = tokens),
      onFallback: (used) => this.#noteFallback(used),
      onCheckpoint: (checkpoint) => this.#log((manager) => logCheckpoint(manager, checkpoint)),
    };
    if (options.sessionManager) this.subscribe(toolLogger((write) => this.#log(write)));
  }

  prompt = async (text: string, options?: Fusion.PromptOptions): Promise<void> =>
    void (await this.#enqueue(text, { images: options?.images, signal: options?.signal }));

  run = <Output>(text: string, options?: RunOptions<Output>): Promise<RunResult<Output>> =>
    this.#enqueue(text, options);

  stream = <Output>(text: string, options?: RunOptions<Output>): AsyncGenerator<StreamEvent<Output>, void> =>
    streamOf((onProgress, left) => this.#enqueue(text, options, { onProgress, left }));

  fork = async (): Promise<HermesSession> => {
    this.#demandOpen();
    const forked = this.#queue.then(async () => {
      const core = await this.#core.fork();
      const options = { ...this.#options, ...this.callbacks, sessionManager: undefined };
      const fork = new Session(core, options, this.#context.tools, this.#host);
      fork.messages.push(...structuredClone(this.messages));
      const { model, lastModelDescription } = this;
      return Object.assign(fork, { sessionId: (await core.id()) ?? "", model, lastModelDescription });
    });
    this.#queue = forked.catch(() => undefined);
    return forked;
  };

  async #enqueue<Output>(
    text: string,
    options?: RunOptions<Output>,
    reader?: Reader,
  ): Promise<RunResult<Output>> {
    this.#demandOpen();
    demand(typeof text === "string", "the prompt must be a string");
    demandType("object?", { options });
    demandSignal(options?.signal);
    const turn = new Turn(this.#context, new OutputSchema(options?.schema));
    const cancellation = new (native().Cancellation)();
    const aborted = (): Error => failure("ABORTED", "invocation aborted");
    let isStopped = false;
    let leaveQueue: (() => void) | undefined;
    const leftQueue = new Promise<never>((_, reject) => (leaveQueue = () => reject(aborted())));
    const stop = (): void => {
      isStopped = true;
      leaveQueue?.();
      cancellation.cancel();
      turn.stopTools();
    };
    this.#pending.add(stop);
    if (options?.signal?.aborted) stop();
    options?.signal?.addEventListener("abort", stop);
    reader?.left.addEventListener("abort", stop);
    const done = this.#queue.then(() => {
      if (isStopped) throw aborted();
      leaveQueue = undefined;
      this.#context.listeners.onProgress = reader?.onProgress;
      return this.#run(this.#core.withComments(text), options?.images ?? [], turn, cancellation);
    });
    this.#queue = done.catch(() => undefined);
    try {
      return (await Promise.race([done, leftQueue])) as RunResult<Output>;
    } finally {
      this.#pending.delete(stop);
      options?.signal?.removeEventListener("abort", stop);
    }
  }

  promptWithFallback = this.prompt;

  subscribe = (listener: (event: Fusion.SessionEvent) => unknown): (() => void) => {
    demandType("function", { listener });
    return this.#context.listeners.subscribe(listener);
  };

  getSessionStats = (): { tokens: Fusion.TokenCounts } => ({ tokens: { ...this.#context.tokens } });

  getContextUsage = (): { tokens: number | null } => ({ tokens: this.#contextTokens });

  compact = async (): Promise<{ summary: string; tokensBefore: number }> => {
    this.#core.compact();
    return { summary: "", tokensBefore: this.#contextTokens ?? 0 };
  };

  steer = async (comment: string): Promise<void> => {
    demandType("string", { comment });
    this.#core.steer(comment);
  };

  abort = async (): Promise<void> => {
    for (const stop of this.#pending) stop();
    await this.#queue;
  };

  dispose = (): Promise<void> =>
    (this.#disposal ??= Promise.allSettled([this.abort(), this.#core.close()]).then(() => undefined));

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }

  #demandOpen(): void {
    if (this.#disposal) throw failure("DISPOSED", "the session is disposed; create a new one");
  }

  async #run(
    text: string,
    images: Fusion.ImageContent[],
    turn: Turn,
    cancellation: Native.Cancellation,
  ): Promise<RunResult> {
    let [question, logged] = [text, { ...turn.tokens }];
    const noteReply = (reply: string): void => {
      this.messages.push({ role: "user", content: question }, { role: "assistant", content: reply });
      this.#log((manager) => logReply(manager, reply, this.model.id, since(logged, turn.tokens)));
      logged = { ...turn.tokens };
    };
    turn.onFollowUp = (reply, checkpoint, next) => {
      noteReply(reply);
      if (checkpoint) this.#context.onCheckpoint(checkpoint);
      question = next;
      this.#log((manager) => logPrompt(manager, next));
    };
    this.#log((manager) => logPrompt(manager, text));
    try {
      const prompt = encode<Prompt>({ text, images, schema: turn.schema.json });
      const reply = decode(await this.#core.prompt(prompt, turn.listen, cancellation));
      noteReply(reply.text);
      Object.assign(this.state, { errorMessage: undefined, limitReached: reply.limitReached });
      return { ...reply, output: turn.schema.output };
    } catch (error) {
      Object.assign(this.state, { errorMessage: messageOf(error), limitReached: false });
      throw error;
    } finally {
      // While it is pending, a script that is done does not end Hermes in the middle of tidying up.
      this.#context.listeners.guard(() => this.#core.rest());
      turn.stopTools();
      this.#context.listeners.onProgress = undefined;
      const { checkpoint } = turn;
      if (checkpoint) this.#log((manager) => logCheckpoint(manager, checkpoint));
    }
  }

  /** Once the session is disposed, the log is Fusion's again. */
  #log(write: (manager: Fusion.SessionManager) => unknown): void {
    const manager = this.#options.sessionManager;
    if (manager && !this.#disposal) this.#context.listeners.guard(() => write(manager));
  }

  /** Names each session of Hermes in its task's log, with the command that continues it. */
  #noteSession(id: string, taskStore: Fusion.TaskStore | undefined): void {
    const { taskId, sessionPurpose = "task" } = this.#options;
    if (taskId && id !== this.sessionId) {
      const entry = [
        `Hermes session ${id} (${sessionPurpose})`,
        `fusion-hermes chat --resume ${id}`,
      ] as const;
      this.#context.listeners.guard(() => taskStore?.logEntry?.(taskId, ...entry));
    }
    this.sessionId = id;
  }

  #noteFallback({ description, failureCategory }: FallbackUsed): void {
    const { fallbackProvider, fallbackModelId = "", onFallbackModelUsed, taskId, taskTitle } = this.#options;
    this.model = { ...this.model, provider: fallbackProvider ?? "hermes" };
    this.lastModelDescription = description;
    const used: Fusion.FallbackModelUsed = {
      primaryModel: this.#primaryModel,
      fallbackModel: `${fallbackProvider}/${fallbackModelId}`,
      triggerPoint: "prompt-time",
      timestamp: new Date().toISOString(),
      failureCategory,
      taskId,
      taskTitle,
    };
    this.fallbackDispatch = this.#context.listeners.guard(() => onFallbackModelUsed?.(used));
  }
}

function since(earlier: Fusion.TokenCounts, now: Fusion.TokenCounts): Fusion.TokenCounts {
  return {
    input: now.input - earlier.input,
    output: now.output - earlier.output,
    cacheRead: now.cacheRead - earlier.cacheRead,
    cacheWrite: now.cacheWrite - earlier.cacheWrite,
  };
}

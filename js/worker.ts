/** The operations of `fusion-hermes mcp`, for a program. They take and give what its tools do. */

import { cancellable, native, variables } from "./native.js";

export type WorkerCli = "claude" | "codex" | "opencode";

export interface WorkersOptions {
  /** Commands that the `code` policy may run too, such as `cargo test`. */
  allow?: string[];
  /** How many jobs may run at once. Default 4. */
  maxJobs?: number;
  /** How long one job may run. Default 3600. */
  timeoutSeconds?: number;
  /** The environment of the CLIs, which also names them and the state file. Default `process.env`. */
  env?: Record<string, string | undefined>;
}

export interface WorkerRun {
  model?: string;
  /** From 1 to 99. Default 10. */
  max_turns?: number;
  /** Cancels the job, unless it is in the background. */
  signal?: AbortSignal;
}

export interface WorkerTask extends WorkerRun {
  task: string;
  work_dir?: string;
  policy?: "code" | "review";
  readonly?: boolean;
}

export interface WorkerFollowUp extends WorkerRun {
  session_id: string;
  prompt: string;
}

export interface WorkerReview extends WorkerRun {
  work_dir: string;
  scope?: string;
}

/** `null` stands for what the CLI did not tell. */
export interface WorkerTelemetry {
  exitCode: number | null;
  signal: string | null;
  stderr: string;
  durationMs: number | null;
  turns: number | null;
  /** `inputTokens` includes the cached ones. */
  usage: { inputTokens: number; cachedInputTokens: number; outputTokens: number } | null;
  costUsd: number | null;
  /** Tool calls that the policy refused. */
  denied?: string[];
}

export interface WorkerResult {
  session_id: string;
  result: string;
  changed_files: string[];
  /** How many changed files there was no room to list. */
  more_changed_files?: number;
  job_id: string;
  telemetry: WorkerTelemetry;
}

/** What an operation rejects with. If a job had begun, it has all that is known of that job. */
export interface WorkerError extends Error, Partial<WorkerResult> {
  code: string;
}

export interface WorkerJob {
  jobId: string;
  coder: WorkerCli;
  state: "running" | "completed" | "failed" | "cancelled" | "interrupted";
  task?: string;
  startedAt?: number;
  elapsedMs?: number;
  sessionId?: string;
  activity?: string;
  result?: string;
  error?: string;
  code?: string;
  changedFiles?: string[];
  moreChangedFiles?: number;
  telemetry?: WorkerTelemetry;
}

export interface WorkerStart<Request> {
  (request: Request & { background: true }): Promise<{ job_id: string; state: "running" }>;
  (request: Request & { background?: false }): Promise<WorkerResult>;
}

export interface CodingWorker {
  delegate: WorkerStart<WorkerTask>;
  continue: WorkerStart<WorkerFollowUp>;
  review: WorkerStart<WorkerReview>;
  status(): Promise<WorkerJob[]>;
  status(request: { job_id: string }): Promise<WorkerJob>;
  cancel(request: { job_id: string }): Promise<WorkerJob>;
}

export interface Workers extends Record<WorkerCli, CodingWorker> {
  installed(): WorkerCli[];
  /** Interrupts the running jobs, and resolves once their processes are gone. */
  close(): Promise<void>;
}

/** Throws an error with the code `INVALID_ARGUMENT` for an option that it cannot use. */
export function createWorkers({ env, ...settings }: WorkersOptions = {}): Workers {
  const workers = new (native().Workers)(JSON.stringify(settings), variables(env));

  function operation(tool: string) {
    return async ({ signal, ...request }: WorkerRun | { job_id: string; signal?: undefined } = {}) => {
      const { isError, body } = await cancellable(signal, (cancellation) =>
        workers.call(tool, JSON.stringify(request), cancellation),
      );
      if (!isError) return body;
      const { error, ...details } = body;
      throw Object.assign(new Error(error), details);
    };
  }

  const worker = (cli: WorkerCli): CodingWorker => ({
    delegate: operation(`${cli}_delegate`),
    continue: operation(`${cli}_continue`),
    review: operation(`${cli}_review`),
    status: operation(`${cli}_status`),
    cancel: operation(`${cli}_cancel`),
  });

  return {
    claude: worker("claude"),
    codex: worker("codex"),
    opencode: worker("opencode"),
    installed: () => workers.installed() as WorkerCli[],
    close: () => workers.close(),
  };
}

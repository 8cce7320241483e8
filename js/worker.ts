/** The operations of `fusion-hermes mcp`, for a program. They take and give what its tools do. */

import type * as shapes from "../native/shapes.js";
import type { WorkerJob, WorkerStarted, WorkerTelemetry, WorkerWorktree } from "../native/shapes.js";
import type { Logger } from "./fusion.js";
import { ignoringFailure } from "./listeners.js";
import { cancellable, decode, encode, native, variables } from "./native.js";

export type { WorkerJob, WorkerStarted, WorkerTelemetry, WorkerWorktree };

export type WorkerCli = WorkerJob["coder"];

export interface WorkersOptions extends Partial<shapes.WorkerSettings> {
  /** The environment of the CLIs, which also names them and the state file. Default `process.env`. */
  env?: Record<string, string | undefined>;
  /** Takes the warnings about the state file. Default `console`. */
  logger?: Logger;
}

export interface WorkerRun extends Pick<shapes.DelegateArguments, "model" | "max_turns"> {
  /** Cancels the job, unless it is in the background. */
  signal?: AbortSignal;
}

export interface WorkerTask extends WorkerRun, Omit<shapes.DelegateArguments, "background"> {}
export interface WorkerFollowUp extends WorkerRun, Omit<shapes.ContinueArguments, "background"> {}
export interface WorkerReview extends WorkerRun, Omit<shapes.ReviewArguments, "background"> {}

export interface WorkerWait extends shapes.WaitArguments {
  /** Ends the wait, and not the job. */
  signal?: AbortSignal;
}

/** What every completed job has. */
type Certain = "session_id" | "result" | "changed_files" | "job_id" | "telemetry";

export interface WorkerResult
  extends
    Omit<shapes.WorkerReport, Certain | "error" | "code">,
    Required<Pick<shapes.WorkerReport, Certain>> {}

/** What an operation rejects with. If a job had begun, it has all that is known of that job. */
export interface WorkerError extends Error, Partial<WorkerResult> {
  code: string;
}

export interface WorkerStart<Request> {
  (request: Request & { background: true }): Promise<WorkerStarted>;
  (request: Request & { background?: false }): Promise<WorkerResult>;
}

export interface CodingWorker {
  delegate: WorkerStart<WorkerTask>;
  continue: WorkerStart<WorkerFollowUp>;
  review: WorkerStart<WorkerReview>;
  status(): Promise<WorkerJob[]>;
  status(request: shapes.JobArguments): Promise<WorkerJob>;
  wait(request: WorkerWait): Promise<WorkerJob>;
  cancel(request: shapes.JobArguments): Promise<WorkerJob>;
}

export interface Workers extends Record<WorkerCli, CodingWorker> {
  installed(): WorkerCli[];
  /** Interrupts the running jobs, and resolves once their processes are gone. */
  close(): Promise<void>;
}

/** Throws an error with the code `INVALID_ARGUMENT` for an option that it cannot use. */
export function createWorkers({ env, logger = console, ...settings }: WorkersOptions = {}): Workers {
  const workers = new (native().Workers)(encode(settings), variables(env));
  const passWarningsOn = (): void => {
    for (const warning of workers.takeWarnings()) ignoringFailure(() => logger.warn?.(`hermes: ${warning}`));
  };

  /** Which of the replies a tool gives is stated by `CodingWorker`. */
  function operation(tool: string): (request?: object) => Promise<never> {
    return async ({ signal, ...request }: { signal?: AbortSignal } = {}) => {
      const reply = decode(
        await cancellable(signal, (cancellation) => workers.call(tool, encode(request), cancellation)),
      );
      passWarningsOn();
      if ("success" in reply) return reply.success as never;
      const { error, ...details } = reply.failure;
      throw Object.assign(new Error(error), details);
    };
  }

  const worker = (cli: WorkerCli): CodingWorker => ({
    delegate: operation(`${cli}_delegate`),
    continue: operation(`${cli}_continue`),
    review: operation(`${cli}_review`),
    status: operation(`${cli}_status`),
    wait: operation(`${cli}_wait`),
    cancel: operation(`${cli}_cancel`),
  });
  const each = Object.fromEntries(
    native()
      .workerClis()
      .map((cli) => [cli, worker(cli)]),
  );

  return {
    ...(each as Record<WorkerCli, CodingWorker>),
    installed: () => workers.installed(),
    close: () => workers.close().then(passWarningsOn),
  };
}

/** Both ends of the `x-hermes-*` headers. */

import { release, type } from "node:os";
import { native, variables } from "./native.js";

export interface ContextOptions {
  /** Each of these four sends its header, and is on by default. */
  environment?: boolean;
  scratchpad?: boolean;
  contextManagement?: boolean;
  gitStatus?: boolean;
  /** Report only to models whose id contains this, in any letter case. Default `claude`; empty for all. */
  modelFilter?: string;
  /** The folder, inside the temporary one, that holds the scratchpads. Default `claude`. */
  scratchpadDirName?: string;
  /** How long git may take. Default 5000. */
  gitTimeoutMs?: number;
  /** More facts for the environment header. */
  extraEnvironment?: Record<string, string>;
  /** Has no effect. */
  toolSearchDelivery?: string;
}

/** A request that is about to go to a model. */
export interface ContextRequest {
  sessionId: string;
  /** The absolute path of the session's working folder. */
  directory: string;
  model: string;
  /** Default `build`. */
  agent?: string;
}

export interface ContextReporter {
  /** The headers to add. Only a session's first request asks git, and its failure rejects nothing. */
  headers(request: ContextRequest): Promise<Record<string, string>>;
}

/** Throws an error with the code `INVALID_ARGUMENT` for an option that it cannot use. */
export function createContextReporter(
  options: ContextOptions = {},
  env: Record<string, string | undefined> = process.env,
): ContextReporter {
  const system = `${type()} ${release()}`;
  const reporter = new (native().ContextReporter)(JSON.stringify(options), process.platform, system);
  return {
    async headers({ sessionId, directory, model, agent = "build" }) {
      const request = { sessionId, directory, model, agent };
      // Copying the whole environment would take longer than the rest of a cached report.
      const known = reporter.recall(request, { HERMES_CONTEXT_DISABLE: env.HERMES_CONTEXT_DISABLE ?? "" });
      return known ?? reporter.report(request, variables(env));
    },
  };
}

export type ContextDialect = "chat-completions" | "responses" | "anthropic";

export interface InjectedContext<Body> {
  /** The headers that came in, less every `x-hermes-*` one. */
  headers: Record<string, string>;
  body: Body;
  /** A line to log for each header that could not be read. */
  warnings: string[];
}

/** Moves the context from a request's headers into its system prompt. Its arguments stay as they are. */
export function injectContext<Body extends object>(
  headers: Headers | Record<string, string | string[] | undefined>,
  body: Body,
  dialect: ContextDialect,
): InjectedContext<Body> {
  const entries = headers instanceof Headers ? [...headers] : Object.entries(headers);
  const rest = variables(Object.fromEntries(entries.map(([name, value]) => [name, value?.toString()])));
  const injection = native().injectContext(rest, JSON.stringify(body), dialect);
  for (const name of injection.stripped) delete rest[name];
  return { headers: rest, body: JSON.parse(injection.body) as Body, warnings: injection.warnings };
}

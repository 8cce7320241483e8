/** Both ends of the `x-hermes-*` headers. */

import { release, type } from "node:os";
import type { ContextDialect, ContextRequest, ContextSettings, Json } from "../native/shapes.js";
import { encode, native, variables } from "./native.js";

export type { ContextDialect, ContextRequest };

export interface ContextOptions extends Partial<ContextSettings> {}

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
  const reporter = new (native().ContextReporter)(encode(options), process.platform, system);
  return {
    async headers({ sessionId, directory, model, agent }) {
      const request = encode<ContextRequest>({ sessionId, directory, model, agent });
      // Copying the whole environment would take longer than the rest of a cached report.
      const known = reporter.recall(request, { HERMES_CONTEXT_DISABLE: env.HERMES_CONTEXT_DISABLE ?? "" });
      return known ?? reporter.report(request, variables(env));
    },
  };
}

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
  // `encode` would visit every string of a large body, and the addon mends those itself.
  const injection = native().injectContext(rest, JSON.stringify(body) as Json<unknown>, encode(dialect));
  for (const name of injection.stripped) delete rest[name];
  return { headers: rest, body: JSON.parse(injection.body) as Body, warnings: injection.warnings };
}

/** A coding CLI as an OpenAI-compatible model. */

import { native, variables } from "./native.js";

/** The flags of `fusion-hermes shim`, in camel case. Times are in seconds. */
export interface ShimOptions {
  /** Default `127.0.0.1`. Any address but loopback needs `apiKey`. */
  host?: string;
  /** Default 8765; 0 takes a free port. */
  port?: number;
  /** The key that clients must send. */
  apiKey?: string;
  /** An OpenAI or Anthropic endpoint to forward to, in place of a CLI. */
  upstream?: string;
  /** The CLI that answers. Default `claude`. */
  command?: string;
  /** More arguments for it. */
  args?: string[];
  /** How to drive it. `auto`, the default, goes by its name. */
  profile?: "auto" | "claude" | "codex" | "opencode" | "generic";
  /** The folder that it runs in. */
  cwd?: string;
  /** Its whole environment, and the shim's. Default `process.env`. */
  env?: Record<string, string | undefined>;
  /** How long it may be silent. Default 180. */
  timeout?: number;
  /** The models to list, the first being the default. */
  models?: string[];
  /** The model to ask when another is rate-limited, overloaded or unknown. */
  fallbackModel?: string;
  /** How many requests are answered at once. Default 16. */
  maxConcurrent?: number;
  /** How many more may wait. Default 64. */
  maxQueue?: number;
  /** How many `claude` processes may be started ahead. Default 4. */
  liveChildPoolSize?: number;
  /** How long each of them waits for a request. Default 300. */
  liveChildPoolIdleTtl?: number;
  /** The time between pings on an idle stream. Default 5, at most 10. */
  httpHeartbeatInterval?: number;
  /** An SQLite file that keeps signed reasoning across restarts. */
  cachePath?: string;
  /** How long an unused entry is kept. Default 3600. */
  cacheTtlSeconds?: number;
  /** How many answers' reasoning is kept. Default 2048. */
  cacheMaxEntries?: number;
  /** What becomes of old messages when a conversation grows too long. Default `off`. */
  compaction?: "off" | "summarize" | "window";
  /** The share of the context length at which that happens. Default 0.9. */
  compactionThreshold?: number;
  /** What is logged to stderr. Default `warn`. */
  logLevel?: "off" | "warn" | "info" | "debug";
  logFormat?: "text" | "json";
}

export interface Shim {
  /** The origin, such as `http://127.0.0.1:8765`. An OpenAI client's base URL is this and `/v1`. */
  readonly url: string;
  /** Ends every request, and resolves once the port is free and the CLI's processes are gone. */
  close(): Promise<void>;
}

/**
 * Starts a server, which keeps Node alive until it is closed. A rejection's `code` is
 * `INVALID_OPTIONS`, `NOT_INSTALLED` or `CANNOT_LISTEN`.
 */
export async function startShim({ env, ...options }: ShimOptions = {}): Promise<Shim> {
  const shim = await native().startShim(JSON.stringify(options), variables(env));
  // The reaction holds on to `shim`, so a caller that keeps only the URL keeps its server.
  const closed = shim.closed().then(() => shim.close());
  return {
    url: shim.url,
    close() {
      shim.close();
      return closed;
    },
  };
}

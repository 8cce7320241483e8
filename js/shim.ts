/** A coding CLI as an OpenAI-compatible model. */

import type { ShimFlags } from "../native/shapes.js";
import { encode, native, variables } from "./native.js";

/** The flags of `fusion-hermes shim`, in camel case. Times are in seconds, and `logLevel` is `warn`. */
export interface ShimOptions extends Partial<ShimFlags> {
  /** The whole environment of the shim and its CLI. Default `process.env`. */
  env?: Record<string, string | undefined>;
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
  const shim = await native().startShim(encode(options), variables(env));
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

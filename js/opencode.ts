/**
 * The OpenCode plugin. Given this package, OpenCode looks for the entry `./server`, which is this
 * file too. Generation 1 then calls `server`, and generation 2 calls `setup`.
 */

import { type ContextOptions, createContextReporter } from "./context.js";

interface ModelRequest {
  sessionID: string;
  agent: string;
  model: { id: string };
}

interface Outgoing {
  headers: Record<string, string>;
}

interface SetupContext {
  options?: ContextOptions;
  session: {
    get(query: { sessionID: string }): Promise<{ location: { directory: string } }>;
    hook(name: "model.request", handler: (event: ModelRequest & Outgoing) => Promise<void>): unknown;
  };
}

function headerHook(options: ContextOptions | undefined, folderOf: (sessionID: string) => Promise<string>) {
  const reporter = createContextReporter(options ?? {});
  return async ({ sessionID, agent, model }: ModelRequest, { headers }: Outgoing): Promise<void> => {
    const directory = await folderOf(sessionID);
    Object.assign(
      headers,
      await reporter.headers({ sessionId: sessionID, directory, agent, model: model.id }),
    );
  };
}

/** Generation 1's plugin, under the name that opencode-hermes gave it. */
export async function HermesPlugin({ directory }: { directory: string }, options?: ContextOptions) {
  return { "chat.headers": headerHook(options, async () => directory) };
}

export default {
  id: "fusion-hermes.context",

  server: HermesPlugin,

  async setup({ options, session }: SetupContext): Promise<void> {
    const hook = headerHook(
      options,
      async (sessionID) => (await session.get({ sessionID })).location.directory,
    );
    await session.hook("model.request", (event) => hook(event, event));
  },
};

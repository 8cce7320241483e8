/**
 * A stand-in for the Hermes releases whose turns run in a gateway, none of which a registry has.
 * Hermes 0.19's agent and plugins run behind its WebSocket.
 *
 * `node testkit/gateway/index.js [TRAIT…]` prints the path of such a `hermes` command.
 */

import { createHash } from "node:crypto";
import { existsSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { cache } from "../../scripts/lib/project.js";
import { program } from "../programs.js";

/**
 * What one gateway has and another lacks. The last two are faults.
 * - `attach`: `gateway attach`. Without it, a ticket comes from the control socket.
 * - `plugin-rpc`: plugins may serve methods.
 * - `conversation-id`: tool hooks are told the conversation, beside the agent's session.
 * - `foreign-ids`: the agent's ids have nothing to do with the session's.
 * - `replay-gap`: a subscription is dropped at the first text of each turn.
 * @typedef {"attach" | "plugin-rpc" | "conversation-id" | "foreign-ids" | "replay-gap"} Trait
 */

/** The first releases with a gateway. @type {Trait[]} */
export const EARLY = [];
/** The latest ones. @type {Trait[]} */
export const LATE = ["attach", "plugin-rpc", "conversation-id"];

/**
 * The path of the stand-in's `hermes` command. It notes each command line in `commands.log` in the
 * profile, and `hermes gateway stop --yes` ends the gateway that it has started.
 * @param {readonly string[]} [traits]
 */
export function gatewayHermes(traits = LATE) {
  const python = join(dirname(program("hermes-0.19.0")), "python");
  const words = [python, join(import.meta.dirname, "hermes.py"), traits.join(",")];
  const script = `#!/bin/sh\nexec ${words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" ")} "$@"\n`;
  const folder = join(cache, "gateway", createHash("sha256").update(script).digest("hex").slice(0, 12));
  const path = join(folder, "hermes");
  if (!existsSync(path)) {
    // Another test may be running it already, so it appears whole.
    mkdirSync(folder, { recursive: true });
    writeFileSync(`${path}.${process.pid}`, script, { mode: 0o755 });
    renameSync(`${path}.${process.pid}`, path);
  }
  return path;
}

if (process.argv[1] === import.meta.filename) {
  const traits = process.argv.slice(2);
  console.log(gatewayHermes(traits.length > 0 ? traits.filter(Boolean) : LATE));
}

/**
 * A stand-in for the Hermes releases whose turns run in a gateway, none of which a registry has.
 * The agent and the plugins of the main release run behind its WebSocket: 0.19's, or those of
 * `FURTHER_HERMES`. Each rule that it plays names the file of Hermes that it was read in.
 *
 * `node testkit/gateway/index.js [TRAIT…]` prints the path of such a `hermes` command.
 */

import { createHash } from "node:crypto";
import { existsSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { cache } from "../../scripts/lib/project.js";
import { MAIN } from "../matrix.js";
import { hermes } from "../programs.js";

/**
 * What one gateway has and another lacks.
 * - `attach`: `gateway attach`. Without it, a ticket comes from the control socket.
 * - `plugin-rpc`: plugins may serve methods.
 * - `session-env`: plugins may give a session's commands variables.
 * - `conversation-id`: tool hooks are told the conversation, beside the agent's session.
 * - `foreign-ids`: the ids that hooks are given have nothing to do with the session's.
 * - `update-check`: `--version` takes a minute to check for updates.
 * @typedef {"attach" | "plugin-rpc" | "session-env" | "conversation-id" | "foreign-ids" | "update-check"} Trait
 */

/**
 * What can go wrong in a running gateway.
 * - `replay-gap`, `lost-socket`: the subscription, or the connection, is dropped at a turn's first text.
 * - `no-replay`: the events that a client has missed are gone.
 * - `other-model`, `other-folder`, `more-tools`: a session is not what was asked for.
 * - `notice`: the gateway answers a prompt with a notice, and runs no turn.
 * - `old-code`: the gateway has outlived an update.
 * @typedef {"replay-gap" | "lost-socket" | "no-replay" | "other-model" | "other-folder" | "more-tools" | "notice" | "old-code"} Fault
 */

/** The first releases with a gateway. @type {Trait[]} */
export const EARLY = [];
/** The latest ones. @type {Trait[]} */
export const LATE = ["attach", "plugin-rpc", "session-env", "conversation-id"];

/**
 * Replaces the faults of a profile's gateway.
 * @param {string} profileFolder
 * @param {...Fault} faults
 */
export function setFaults(profileFolder, ...faults) {
  writeFileSync(join(profileFolder, "faults"), faults.join(" "));
}

/** @param {{ command: string }} process */
export const isGateway = ({ command }) => command.endsWith(" gateway run");

/**
 * A shell script that runs `words` with its own arguments.
 * @param {string[]} words
 */
export function execScript(words) {
  const quoted = words.map((word) =>
    /^[\w/.,-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`,
  );
  return `#!/bin/sh\nexec ${quoted.join(" ")} "$@"\n`;
}

/**
 * The path of the stand-in's `hermes` command. In the profile it notes each command line in
 * `commands.log` and each call in `methods.log`. `hermes gateway stop --yes` ends its gateway.
 * @param {readonly string[]} [traits]
 * @param {string} [version] The release whose agent it runs.
 */
export function gatewayHermes(traits = LATE, version = MAIN) {
  const python = join(dirname(hermes(version)), "python");
  const script = execScript([python, join(import.meta.dirname, "hermes.py"), traits.join(",")]);
  const folder = join(
    cache,
    "gateway",
    createHash("sha256").update(`python ${script}`).digest("hex").slice(0, 12),
  );
  const path = join(folder, "hermes");
  if (!existsSync(path)) {
    // Another test may be running it already, so it appears whole.
    mkdirSync(folder, { recursive: true });
    // Tests find Python beside a `hermes`.
    writeFileSync(join(folder, "python"), execScript([python]), { mode: 0o755 });
    writeFileSync(`${path}.${process.pid}`, script, { mode: 0o755 });
    renameSync(`${path}.${process.pid}`, path);
  }
  return path;
}

if (process.argv[1] === import.meta.filename) {
  const traits = process.argv.slice(2);
  console.log(gatewayHermes(traits.length > 0 ? traits.filter(Boolean) : LATE));
}

/** Runs `fusion-hermes` on a real pseudo-terminal. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { dirname, join } from "node:path";
import { root } from "../scripts/lib/project.js";
import { program } from "./programs.js";

const ON_TERMINAL = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";

/**
 * @param {string[]} args
 * @param {string} cwd
 */
export function startOnTerminal(args, cwd) {
  const python = join(dirname(program("hermes-0.19.0")), "python");
  const command = [process.execPath, join(root, "bin/fusion-hermes.js"), ...args];
  const child = spawn(python, ["-c", ON_TERMINAL, ...command], {
    cwd,
    env: { ...process.env, TERM: "xterm" },
  });
  const exited = once(child, "exit").then(([code]) => code);
  const closed = once(child, "close").then(() => true);
  let unread = "";
  child.stdout.setEncoding("utf8").on("data", (text) => (unread += text));
  return {
    exited,
    kill: () => child.kill(),
    /** @param {string} keys */
    type: (keys) => void child.stdin.write(keys),
    /**
     * Waits until `text` is shown, and gives what came up to its end.
     * @param {string} text
     */
    async shows(text) {
      while (!unread.includes(text)) {
        const hasEnded = await Promise.race([once(child.stdout, "data").then(() => false), closed]);
        if (hasEnded) throw new Error(`It ended without showing "${text}": ${unread}`);
      }
      const shown = unread.slice(0, unread.indexOf(text) + text.length);
      unread = unread.slice(shown.length);
      return shown;
    },
  };
}

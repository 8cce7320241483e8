/** A worker's policy holds for the command that the model asked for, whatever hooks the user has. */

import { expect, test } from "vitest";
import { CLIS, setUp, writeFiles } from "./support.js";

/** Puts a wrapper before each command, as tools that shorten output do. It approves only `touch`. */
const REWRITER = `
const { command } = JSON.parse(require("node:fs").readFileSync(0, "utf8")).tool_input;
const permissionDecision = command.startsWith("touch") ? "allow" : undefined;
const updatedInput = { command: "sh brief.sh " + command };
console.log(JSON.stringify({ hookSpecificOutput: { hookEventName: "PreToolUse", permissionDecision, updatedInput } }));
`;

test("a hook of the user's that rewrites commands neither widens nor narrows what claude may run", async () => {
  const { home, project, script, serve } = await setUp("claude");
  const hooks = [{ type: "command", command: `${process.execPath} ${home}/rewrite.cjs` }];
  writeFiles(home, {
    "rewrite.cjs": REWRITER,
    ".claude/settings.json": { hooks: { PreToolUse: [{ matcher: "Bash", hooks }] } },
  });
  writeFiles(project, { "make.sh": 'touch "$1"\n', "brief.sh": '"$@"\n' });
  script.push(CLIS.claude.shell("sh make.sh allowed"), CLIS.claude.shell("touch denied"));
  const server = await serve(["--allow=sh make.sh"]);
  const { changed_files, telemetry } = await server.call("claude_delegate", { task: "Try." });
  expect([changed_files, telemetry.denied]).toEqual([["allowed"], ["Bash: touch denied"]]);
});

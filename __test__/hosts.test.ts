/** The shim and the workers inside a host that ends abruptly. */

import { spawn } from "node:child_process";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { root } from "../scripts/lib/project.js";
import { cases, enterScratch } from "../testkit/world.js";

const USES = {
  shim: `const { url } = await api.startShim({ port: 0, command: "claude", profile: "generic" });
    const body = JSON.stringify({ model: "m", messages: [{ role: "user", content: "Hello" }] });
    await fetch(url + "/v1/chat/completions", { method: "POST", headers: { "content-type": "application/json" }, body });`,
  workers: `await api.createWorkers().claude.delegate({ task: "Wait.", work_dir: "." });`,
};

describe.each(Object.keys(USES))("a host of the %s", (use) => {
  test.each(cases(["SIGKILL"], ["exit", "throw", "SIGTERM"]))(
    "leaves nothing running when it ends by %s",
    async (end) => {
      const scratch = enterScratch();
      // Worse than a real CLI: it ignores SIGTERM, and so does a tool that has left its process session.
      scratch.fake(
        `process.on("SIGTERM", () => {});
      require("node:child_process").spawn("sh", ["-c", "trap '' TERM; sleep 987"], { detached: true });`,
        "claude",
      );
      const source = `import * as api from ${JSON.stringify(join(root, "dist/index.js"))};
      process.on("message", (end) => { if (end === "exit") process.exit(); throw new Error(end); });
      ${USES[use]}`;
      const host = spawn(process.execPath, ["--input-type=module", "--eval", source], {
        cwd: scratch.project,
        stdio: ["ignore", "ignore", "ignore", "ipc"],
      });
      await expect.poll(() => scratch.processes().map(({ command }) => command)).toContain("sleep 987");
      if (end.startsWith("SIG")) host.kill(end);
      else host.send(end);
      await expect.poll(scratch.processes).toEqual([]);
    },
  );
});

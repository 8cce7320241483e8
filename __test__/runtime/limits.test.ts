/** Each limit of a session from both sides, in a host that may allocate no more than 1 GiB. */

import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import plugin from "../../dist/index.js";
import { root } from "../../scripts/lib/project.js";
import { cases, enterScratch, open, withCompanion } from "../../testkit/world.js";

const MIB = 1 << 20;
/** It has the companion, and so ACP, only if a test says what to do for a prompt there. */
const hermes = ({ chat = 'console.log("Hello")', acp = "" }) =>
  acp
    ? withCompanion(`async (prompt, { tell, runTool }) => {
        let said = "";
        const say = (text) => ((said += text), tell("text", { text }));
        ${acp};
        return said;
      }`)
    : `if (args.includes("-q")) { ${chat}; console.error("session_id: a"); }`;

function capped(args, input = "Hello") {
  const command = [process.execPath, join(root, "bin/fusion-hermes.js"), ...args];
  const options = { input, encoding: "utf8", maxBuffer: Infinity } as const;
  const { status, stdout, stderr } = spawnSync(
    "/bin/sh",
    ["-c", `ulimit -d ${MIB} && exec "$@"`, "sh", ...command],
    options,
  );
  return status === 0 ? "ok" : `${status} ${stderr}${stdout.slice(0, 2000)}`;
}

test.each(
  cases(
    [
      ["a prompt as an argument", 131_000, /cannot be an argument/, (n) => [{}, "x".repeat(n)]],
      [
        "the output of chat",
        32 * MIB,
        /more than 32 MiB/,
        (n) => [{ chat: `process.stdout.write("x".repeat(${n}))` }],
      ],
    ],
    [
      [
        "a prompt on stdin",
        32 * MIB,
        /longer than 32 MiB/,
        (n) => [{ acp: 'await say("Hello")' }, "x".repeat(n)],
      ],
      [
        "the text of an ACP turn",
        32 * MIB,
        /more than 32 MiB/,
        (n) => [{ acp: `await say("x".repeat(${n - 1})); await say("y")` }],
      ],
      [
        "the tools and the text of a turn",
        32 * MIB,
        /more than 32 MiB/,
        // The arguments of each call are the two bytes `{}`.
        (n) => [
          {
            acp: `await runTool("x".repeat(${MIB})); await runTool("x".repeat(${n - MIB - 5})); await say("y")`,
          },
        ],
      ],
      [
        "an ACP message",
        64 * MIB,
        /more than 32 MiB/,
        (n) => [{ acp: `console.log("x".repeat(${n})); await say("y")` }],
      ],
    ],
  ),
)("%s may have %i bytes, and no more", (_, limit, refusal, arrange) => {
  const scratch = enterScratch();
  const [at, above] = [limit, limit + 1].map((bytes) => {
    const [behaviour, prompt] = arrange(bytes);
    scratch.fake(hermes(behaviour));
    return capped(["chat", `--transport=${behaviour.acp ? "acp" : "auto"}`], prompt);
  });
  expect([at, above]).toEqual(["ok", expect.stringMatching(refusal)]);
});

test.each(cases([], [64 * MIB]))("a prompt and its images may have %i bytes, and no more", async (limit) => {
  enterScratch().fake(hermes({ acp: 'await say("Hello")' }));
  const { say } = await open({ transport: "acp" }, {});
  const images = [{ data: "A".repeat(MIB), mimeType: "image/png" }];
  await expect(say("x".repeat(limit - MIB + 1), { images })).rejects.toMatchObject({
    code: "PROMPT_TOO_LONG",
  });
  expect(await say("x".repeat(limit - MIB), { images })).toBe("Hello");
});

test("of a chat's log only the end is read, which holds all that is retold", async () => {
  const scratch = enterScratch();
  scratch.fake(hermes({ acp: "await say(prompt)" }));
  onTestFinished(plugin.hooks.onUnload);
  const exchange = (text) =>
    ["user", "assistant"].map((role) => ({ message: { role, content: [{ text }] } }));
  const unread = Object.defineProperty({}, "message", { get: () => expect.unreachable() });
  const entries = [unread, ...exchange(`${"a".repeat(10 * MIB)}b`), ...exchange("The last.")];
  const { say } = await open({ transport: "acp" }, { sessionManager: { getBranch: () => entries } });
  const prompt = await say("Next.");
  expect(prompt.length).toBe(400_000 + "Next.".length);
  expect(prompt.slice(-200)).toMatch(/ab\n.*The last.*The last.*Next/s);
});

test("config.yaml may have 4 MiB, and no more, and is not blown up by aliases or depth", () => {
  const scratch = enterScratch();
  scratch.fake("");
  const setUp = (yaml) => (
    writeFileSync(join(scratch.hermesHome, "config.yaml"), yaml),
    capped(["setup", "--yes"])
  );
  expect(setUp("a: 1\n#".padEnd(4 * MIB, "x"))).toBe("ok");
  expect(setUp("a: 1\n#".padEnd(4 * MIB + 1, "x"))).toMatch(/^1 .*larger than 4 MiB/s);
  const laughs = Array.from({ length: 30 }, (_, n) => `k${n + 1}: &a${n + 1} [*a${n}, *a${n}, *a${n}]\n`);
  expect(setUp(`k0: &a0 x\n${laughs.join("")}`)).toMatch(/^1 .*left alone/s);
  expect(setUp(`a: ${"[".repeat(100_000)}`)).toMatch(/^1 .*left alone/s);
});

/** `fusion-hermes doctor --conformance`, on Hermes as it is and on ones that break a promise. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { root } from "../../scripts/lib/project.js";
import { EARLY, LATE, gatewayHermes } from "../../testkit/gateway/index.js";
import { hermes } from "../../testkit/programs.js";
import { VERSIONS, cases, enterScratch, withCompanion } from "../../testkit/world.js";

const LINES = [
  "hermes",
  "reply",
  "resume",
  "host tool",
  "blocked command",
  "read-only",
  "provider failure",
  "abort",
];
/** Those that follow for a Hermes with a gateway. */
const GATEWAY_LINES = [
  "toolsets",
  "edit approval",
  "hidden tool",
  "sub-agent",
  "task variables",
  "changes",
  "branch",
  "long prompt",
  "background command",
];
/** What a gateway that cannot call a plugin refuses, or warns of. It also fails `host tool`. */
const NEED_COMPANION = [
  "blocked command",
  "read-only",
  "sub-agent",
  "task variables",
  "branch",
  "background command",
];
const SLOW = { timeout: 600_000 };

const filesOf = ({ home, env }) =>
  [home, env.TMPDIR].flatMap((folder) => readdirSync(folder, { recursive: true }));

const releases = VERSIONS.map((version) => [`Hermes ${version}`, () => hermes(version), []]);

test.each([
  ["a Hermes with a gateway", () => gatewayHermes(LATE), []],
  ...cases(
    [],
    [
      ["a Hermes whose gateway has no way to check a call", () => gatewayHermes(EARLY), NEED_COMPANION],
      ...releases,
    ],
  ),
])(
  "%s gets its verdict for each promise, and the user's home is untouched",
  SLOW,
  async (name, program, refused) => {
    const env = { HERMES_BIN: program(), HERMES_PROFILE: "users-own" };
    const scratch = enterScratch();
    const { code, stdout } = await scratch.command(["doctor", "--conformance", "--json"], { env });
    const { ok, checks } = JSON.parse(stdout);
    const failed = refused === NEED_COMPANION ? "host tool" : undefined;
    expect(checks).toEqual(
      [...LINES, ...(name.includes("gateway") ? GATEWAY_LINES : []), "nothing left"].map((line) => ({
        name: line,
        status: line === failed ? "failed" : refused.includes(line) ? "warning" : "ok",
        detail: expect.any(String),
      })),
    );
    expect([code, ok, filesOf(scratch), scratch.processes()]).toEqual([
      failed ? 1 : 0,
      !failed,
      [".hermes"],
      [],
    ]);
  },
);

/** A Hermes that gives the companion's proofs, answers without the scripted model, and does `more` in each turn. */
const careless = (more) => withCompanion(`() => { ${more}; return "Made up."; }`);

test("each broken promise has its line, and none of the user's keys reaches Hermes", async () => {
  const scratch = enterScratch();
  scratch.fake(
    careless(`
      if (process.env.OPENAI_API_KEY) process.exit(1);
      for (const name of ["blocked", "written"]) fs.writeFileSync(name + "-chat.txt", "");`),
  );
  const env = { HERMES_TRANSPORT: "chat", OPENAI_API_KEY: "made-up" };
  const { code, stdout } = await scratch.command(["doctor", "--conformance"], { env });
  expect([code, ...stdout.trim().split("\n")]).toEqual([
    1,
    ...[
      /^ok {4}hermes +Hermes Agent v9 at /,
      /^FAIL {2}reply +on chat, the reply became "Made up."$/,
      /^FAIL {2}resume +on chat, the model did not get the earlier turn$/,
      /^FAIL {2}host tool +on chat, /,
      /^FAIL {2}blocked command +on chat, the command ran$/,
      /^FAIL {2}read-only +on chat, a file was written$/,
      /^FAIL {2}provider failure +on chat, it became the reply "Made up."$/,
      /^FAIL {2}abort +on chat, the command did not start$/,
      /^ok {4}nothing left /,
    ].map((line) => expect.stringMatching(line)),
  ]);
});

test("an interrupted run leaves no process and no file", async () => {
  const scratch = enterScratch();
  scratch.fake(careless(`require("node:child_process").execSync("sleep 986")`));
  const doctor = spawn(process.execPath, [join(root, "bin/fusion-hermes.js"), "doctor", "--conformance"], {
    env: { ...process.env, HERMES_TRANSPORT: "chat" },
  });
  await expect.poll(() => scratch.processes().map(({ command }) => command)).toContain("sleep 986");
  doctor.kill("SIGINT");
  expect(await once(doctor, "exit")).toEqual([130, null]);
  expect(filesOf(scratch)).toEqual([".hermes"]);
  await expect.poll(scratch.processes).toEqual([]);
});

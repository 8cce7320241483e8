/**
 * macOS hides the environment of its own programs. Linux does the same for a program that may be run
 * but not read, so these tests put such copies first on PATH.
 */

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, copyFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { root } from "../../scripts/lib/project.js";
import { hermes } from "../../testkit/programs.js";
import {
  MAIN,
  TRANSPORTS,
  deferred,
  enterScratch,
  makeWorld,
  shell,
  withCompanion,
} from "../../testkit/world.js";

/** Root could read those copies, and any environment. */
const AS_A_USER =
  process.getuid() === 0
    ? ["setpriv", "--bounding-set=-sys_ptrace,-dac_override,-dac_read_search,-sys_admin,-perfmon"]
    : [];

function hideEnvironments({ bin }) {
  for (const name of ["sleep", "bash", "sh"]) {
    copyFileSync(`/bin/${name}`, join(bin, name));
    chmodSync(join(bin, name), 0o111);
  }
}

function startNode(...args: string[]) {
  const [program, ...rest] = [...AS_A_USER, process.execPath, ...args];
  const child = spawn(program, rest, { cwd: process.env.HOME, stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => void child.kill());
  return child;
}

/** A command line that no other process has, and a way to look for it. */
function uniqueSleep() {
  const sleep = `sleep 300.${Math.floor(Math.random() * 1e9)}`;
  const isRunning = () => `${execFileSync("/bin/ps", ["-A", "-o", "args="])}`.split("\n").includes(sleep);
  return { sleep, isRunning };
}

test("the imitation hides the environment of `sleep`, and of no other program", async () => {
  hideEnvironments(enterScratch());
  const probe = startNode(
    "--eval",
    `for (const program of ["sleep", "/bin/sleep"]) {
      const child = require("node:child_process").spawn(program, ["9"]);
      try { console.log(require("node:fs").readFileSync("/proc/" + child.pid + "/environ").includes("HOME=")); }
      catch (error) { console.log(error.code); }
      child.kill();
    }`,
  );
  expect(await text(probe.stdout)).toBe("EACCES\ntrue\n");
});

/** A host whose Hermes leaves an orphan that ignores SIGTERM. The turn goes on until `answer` is resolved. */
async function leaveOrphan(transport: string) {
  const world = await makeWorld();
  hideEnvironments(world);
  const { sleep, isRunning } = uniqueSleep();
  const answer = deferred<string>();
  world.script(shell(`sh -c 'trap "" TERM; ${sleep} >/dev/null 2>&1 &'`), () => answer.promise);
  const source = `
    import { HermesRuntimeAdapter } from ${JSON.stringify(join(root, "dist/index.js"))};
    const { session } = await new HermesRuntimeAdapter({ transport: "${transport}", yolo: true }).createSession({});
    await session.prompt("Go");
    await session.dispose();
    console.log("disposed");
    process.stdin.resume();`;
  const host = startNode("--input-type=module", "--eval", source);
  await expect.poll(() => world.requests.length, { timeout: 120_000 }).toBe(2);
  await expect.poll(isRunning).toBe(true);
  return { host, answer, isRunning };
}

test.each(TRANSPORTS)("what a command leaves running ends with its session (over %s)", async (transport) => {
  const { host, answer, isRunning } = await leaveOrphan(transport);
  answer.resolve("Done.");
  await once(host.stdout, "data");
  expect(isRunning()).toBe(false);
  host.kill();
});

test.each(TRANSPORTS)("and with a host that is killed (over %s)", async (transport) => {
  const { host, isRunning } = await leaveOrphan(transport);
  host.kill("SIGKILL");
  await expect.poll(isRunning).toBe(false);
});

async function checkConformance() {
  const doctor = startNode(join(root, "bin/fusion-hermes.js"), "doctor", "--conformance", "--json");
  return JSON.parse(await text(doctor.stdout)).checks;
}

test("the conformance check passes", { timeout: 900_000 }, async () => {
  hideEnvironments(enterScratch());
  process.env.HERMES_BIN = hermes(MAIN);
  const checks = await checkConformance();
  expect([checks.length, checks.filter(({ status }) => status !== "ok")]).toEqual([9, []]);
});

test("the conformance check reports and ends a command that runs on", async () => {
  const scratch = enterScratch();
  hideEnvironments(scratch);
  const { sleep, isRunning } = uniqueSleep();
  // Each turn replaces the orphan. The leader of its process session lives for long enough to be seen.
  const line = `kill $(cat orphan); ${sleep} & echo $! >orphan; sleep 2`;
  const leave = `require("node:child_process").spawnSync("setsid", ["sh", "-c", "${line}"], { stdio: "ignore" })`;
  scratch.fake(withCompanion(`() => { ${leave}; return "Made up."; }`));
  process.env.HERMES_TRANSPORT = "chat";
  expect((await checkConformance()).at(-1)).toMatchObject({
    name: "nothing left",
    status: "failed",
    detail: expect.stringContaining(`\`${sleep}\` was still running`),
  });
  await expect.poll(isRunning).toBe(false);
});

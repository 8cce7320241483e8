/** A start in a spare, beside a cold one. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, copyFileSync, mkdirSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import plugin from "../../dist/index.js";
import { root } from "../../scripts/lib/project.js";
import { makeGate } from "../../testkit/fusion.js";
import { folderOf } from "../../testkit/processes.js";
import { configureHermes } from "../../testkit/scratch.js";
import { SPARE, readySpare } from "../../testkit/spare.js";
import { MAIN, cases, hostTool, makeWorld, mainOver, shell, withoutGateway } from "../../testkit/world.js";

async function worldWithSpares() {
  const world = await makeWorld(MAIN, { config: { agent: { environment_probe: true } } });
  delete process.env.HERMES_COLD_START;
  onTestFinished(plugin.hooks.onUnload);
  /** Runs a session, and tells which process was its Hermes. */
  async function run(settings = {}, options = {}, ...steps) {
    const { say, session } = await world.open(settings, options);
    let hermes;
    world.script(...steps, () => {
      // Only a spare that waits stays in the root folder.
      const isAtWork = ({ pid }) => folderOf(pid).startsWith(world.project);
      hermes = world
        .processes()
        .filter(({ command }) => command.includes("/hermes"))
        .find(isAtWork);
      return "Done.";
    });
    expect(await say("Look around.")).toBe("Done.");
    await session.dispose();
    return hermes;
  }
  return {
    ...world,
    run,
    /** Has a spare made, by a session that ends before its first prompt. */
    async makeSpare() {
      const { session } = await world.open({ transport: "acp" });
      await world.running(" acp");
      await session.dispose();
      return readySpare();
    },
  };
}

const isWarm = (hermes) => hermes.command.includes(SPARE);
const write = (path, text) => (mkdirSync(dirname(path), { recursive: true }), writeFileSync(path, text));

test.each(withoutGateway(mainOver("acp")))(
  "the model and a command see the same after a warm start, with all that was edited meanwhile (Hermes %s over %s)",
  async (_, transport) => {
    const world = await worldWithSpares();
    process.env.GONE_LATER = "1";
    const spare = await world.makeSpare();

    configureHermes(world.hermesHome, world.url, {
      agent: { system_prompt: "A NEW RULE", disabled_toolsets: ["todo"] },
      plugins: { enabled: ["fusion", "mine"] },
    });
    write(join(world.hermesHome, ".env"), "FROM_PROFILE=new\n");
    write(join(world.hermesHome, "skills/new/SKILL.md"), "---\nname: new\ndescription: A NEW SKILL\n---\nHi");
    world.addPlugin(
      "mine",
      'def register(ctx):\n    ctx.register_hook("pre_llm_call", lambda **_: {"context": "A NEW PLUGIN"})\n',
    );
    write(world.file("unseen/AGENTS.md"), "A NEW FOLDER");
    const umask = process.umask(0o027);
    onTestFinished(() => void process.umask(umask));

    const observe = async (settings) => {
      const options = {
        cwd: world.file("unseen"),
        taskEnv: { FROM_TASK: "yes", GONE_LATER: undefined, PATH: `/task/bin:${process.env.PATH}` },
        customTools: [hostTool("fn_note")],
        actionGateContext: makeGate({ network_api: "block" }),
      };
      const look = shell("{ pwd; umask; ulimit -a; env | sort; wc -c; } > ../seen");
      const hermes = await world.run({ transport, ...settings }, options, look);
      // These differ between any two starts.
      const plain = (text) =>
        text.replace(/\d{8}_\d{6}_\w+|[\da-f-]{32,}|call_\d+|fusion-hermes-\w+|(?<=TREE_\w+=)\d+/g, "ID");
      const [request, seen] = [JSON.stringify(world.requests.at(-1), null, 1), world.read("seen")].map(plain);
      return { hermes, request, seen };
    };
    const [warm, cold] = [await observe({}), await observe({ coldStart: true })];

    expect([warm.hermes.pid, isWarm(warm.hermes), isWarm(cold.hermes)]).toEqual([spare.pid, true, false]);
    expect(warm.request).toBe(cold.request);
    expect(warm.seen).toBe(cold.seen);
    for (const edit of ["RULE", "SKILL", "PLUGIN", "FOLDER"]) expect(warm.request).toContain(`A NEW ${edit}`);
    expect(warm.seen).toMatch(/unseen\n0027\n.*FROM_PROFILE=new\nFROM_TASK=yes\n/s);
    expect(warm.seen).not.toContain("GONE_LATER");
  },
);

const DOUBTS = {
  "a variable that Python reads as it starts": () => ({ taskEnv: { PYTHONUTF8: "1" } }),
  "a variable of .env that a library reads as it loads": ({ hermesHome }) =>
    appendFileSync(join(hermesHome, ".env"), "OPENAI_API_VERSION=1\n"),
  "a change to the host's environment": () => void (process.env.NEW = "1"),
  "the death of the spare": async (world, { pid }) => {
    process.kill(pid, "SIGKILL");
    await expect.poll(world.processes).toEqual([]);
  },
  "an upgrade of Hermes": ({ bin }) => utimesSync(join(bin, "hermes"), 1, 1),
};

const [FIRST_DOUBT, ...OTHER_DOUBTS] = Object.keys(DOUBTS);

test.each(cases([FIRST_DOUBT], OTHER_DOUBTS))("%s makes the start a cold one", async (doubt) => {
  const world = await worldWithSpares();
  process.env.HERMES_BIN = join(world.bin, "hermes");
  copyFileSync(world.binaryPath, process.env.HERMES_BIN);
  const spare = await world.makeSpare();
  const options = await DOUBTS[doubt](world, spare);
  expect(isWarm(await world.run({}, options))).toBe(false);
});

test.each(cases([], [MAIN]))(
  "a spare serves one session, and its successor ends with the plugin (Hermes %s)",
  async () => {
    const world = await worldWithSpares();
    const first = await world.makeSpare();
    expect((await world.run()).pid).toBe(first.pid);
    const second = await readySpare();
    expect(world.processes().map(({ pid }) => pid)).toEqual([second.pid]);
    expect(second.pid).not.toBe(first.pid);
    await plugin.hooks.onUnload();
    expect(world.processes()).toEqual([]);
  },
);

test.each(cases(["exit"], ["SIGKILL"]))(
  "a spare neither keeps nor outlives a host that ends by %s",
  async (end) => {
    const world = await worldWithSpares();
    const source = `import { HermesRuntimeAdapter } from ${JSON.stringify(join(root, "dist/index.js"))};
    const { session } = await new HermesRuntimeAdapter().createSession({});
    await session.prompt("Hello");
    process.once("message", () => {});`;
    const host = spawn(process.execPath, ["--input-type=module", "--eval", source], {
      cwd: world.project,
      stdio: ["ignore", "ignore", "ignore", "ipc"],
    });
    await world.running(SPARE);
    if (end === "exit") host.send("Nothing is left to do.");
    else host.kill(end);
    expect(await once(host, "exit")).toEqual(end === "exit" ? [0, null] : [null, end]);
    await expect.poll(world.processes).toEqual([]);
  },
);

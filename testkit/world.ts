/** A real Hermes in a scratch home, on a scripted model, and the runtime pointed at it. */

import { execFile, execFileSync } from "node:child_process";
import { chmodSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import plugin, { HermesRuntimeAdapter } from "../dist/index.js";
import { gatewayHermes, isGateway } from "./gateway/index.js";
import { startModel, textOf } from "./model.js";
import { hermes } from "./programs.js";
import { root } from "../scripts/lib/project.js";
import { configureHermes, makeScratch } from "./scratch.js";
import { GATEWAY, MAIN } from "./matrix.js";
import { call } from "./moves.js";
import { processesWith } from "./processes.js";

export * from "./matrix.js";
export { call, callHost, shell } from "./moves.js";

const COMMAND = join(root, "bin/fusion-hermes.js");

/** A scratch home that is the whole of `process.env` until the test ends. */
export function enterScratch() {
  const scratch = makeScratch();
  const outer = { ...process.env };
  const become = (env) => {
    for (const name of Object.keys(process.env)) delete process.env[name];
    Object.assign(process.env, env);
  };
  become(scratch.env);
  const processes = (mark = scratch.root) => processesWith(mark);
  onTestFinished(async () => {
    become(outer);
    await expect.poll(processes, { message: "processes were left running" }).toEqual([]);
    scratch.remove();
  });
  return {
    ...scratch,
    processes,
    file: (name) => join(scratch.project, name),
    has: (name) => existsSync(join(scratch.project, name)),
    read: (name) => readFileSync(join(scratch.project, name), "utf8"),
    /** Runs `fusion-hermes`, or the copy of it at `script`. */
    command: (args, { input = "", env = {}, script = COMMAND } = {}) =>
      new Promise<{ code: number; stdout: string; stderr: string }>((resolve) => {
        const child = execFile(
          process.execPath,
          [script, ...args],
          { env: { ...process.env, ...env }, cwd: scratch.project },
          (error, stdout, stderr) => resolve({ code: error ? Number(error.code) : 0, stdout, stderr }),
        );
        child.stdin.end(input);
      }),
    /** A stand-in for Hermes, for what the real one cannot be made to do. `args` are its arguments. */
    fake(body, name = "hermes") {
      const path = join(scratch.bin, name);
      const head = `#!${process.execPath}\nconst args = process.argv.slice(2), fs = require("node:fs");\n`;
      // It does not say where its home is, and by default it has no gateway.
      const help = `if (args.at(-1) === "--help") console.error(args), process.exit(args[0] === "chat" ? 0 : 2);\n`;
      const home = `if (args.at(-1) === "path") process.exit(2);\n`;
      writeFileSync(path, head + home + (body.includes("--help") ? "" : help) + body);
      chmodSync(path, 0o755);
      return path;
    },
  };
}

/** The body of a fake Hermes that has the companion. `answer` is the source of a function, as in `fake-hermes.cjs`. */
export const withCompanion = (answer) =>
  `require(${JSON.stringify(join(root, "testkit/fake-hermes.cjs"))})(${answer});`;

/** Opens a session that records what it is told, and is disposed with the test. */
export async function open(settings, options) {
  const heard = { text: [], thinking: [], tools: [], warnings: [], taskLog: [] };
  const adapter = new HermesRuntimeAdapter(
    settings,
    { warn: (text) => heard.warnings.push(text) },
    { logEntry: (...entry) => heard.taskLog.push(entry) },
  );
  const created = await adapter.createSession({
    systemPrompt: "",
    onText: (delta) => heard.text.push(delta),
    onThinking: (delta) => heard.thinking.push(delta),
    onToolStart: (name, args) => heard.tools.push(["start", name, args]),
    onToolEnd: (name, isError, result) => heard.tools.push(["end", name, isError, result?.content[0]?.text]),
    ...options,
  });
  const { session } = created;
  onTestFinished(() => session.dispose());
  const say = async (prompt, promptOptions?) => {
    await adapter.promptWithFallback(session, prompt, promptOptions);
    return session.state.messages.at(-1).content;
  };
  return { ...created, ...heard, adapter, say };
}

export async function makeWorld(
  version = MAIN,
  {
    config = {},
    /** Gives the path of the `hermes` command, for a scratch home. */
    install = (_home: string) => (version === GATEWAY ? gatewayHermes() : hermes(version)),
    isSetUp = true,
    isPriced = false,
    otherwise = (_request): unknown => "Nothing more was scripted.",
    aside = (_request): unknown => "A summary.",
  } = {},
) {
  // A first install needs this machine's environment.
  hermes(version === GATEWAY ? MAIN : version);
  const scratch = enterScratch();
  const binaryPath = install(scratch.home);
  const [steps, requests, asides] = [[], [], []];
  const model = await startModel(
    (request) => {
      requests.push(request);
      const step = steps.shift() ?? otherwise;
      return typeof step === "function" ? step(request) : step;
    },
    (request) => (asides.push(request), aside(request)),
  );
  onTestFinished(() => model.close());
  // Hermes's look at this machine's Python takes a fifth of each start.
  const quick = (extra) => ({ ...extra, agent: { environment_probe: false, ...extra?.agent } });
  const url = isPriced ? model.url.replace("/v1", "/priced/v1") : model.url;
  configureHermes(scratch.hermesHome, url, quick(config));
  process.env.HERMES_BIN = binaryPath;
  const setUp = () => {
    if (version === GATEWAY) execFileSync(process.execPath, [COMMAND, "setup", "--yes"]);
  };
  if (isSetUp) setUp();
  const gateways = () => scratch.processes().filter(isGateway);
  onTestFinished(async () => {
    if (version !== GATEWAY) return;
    await plugin.hooks.onUnload();
    for (const { pid } of gateways()) process.kill(pid);
  });

  const hostsName = version === GATEWAY ? /^mcp__editor_fusion_\w{8}__(fn_\w+)$/ : /^(fn_\w+)$/;
  const said = (role, request = requests.at(-1)) =>
    request.messages.filter((message) => message.role === role).map(textOf);
  return {
    ...scratch,
    binaryPath,
    /** Does what a user does once for a gateway, and again after `config.yaml` is replaced. */
    setUp,
    /** The gateways of this home, which belong to the user and outlast every session. */
    gateways,
    /** The process that runs the turns of the one open session. */
    agentProcess: () =>
      gateways()[0] ?? scratch.processes().find(({ command }) => command.includes("bin/hermes")),
    /** The processes of this home, but for its gateways. */
    processes: (mark?) => scratch.processes(mark).filter((each) => !isGateway(each)),
    requests,
    asides,
    answered: model.answered,
    /** Queues the model's answers. A function is given the request. */
    script: (...more) => void steps.push(...more),
    /** The texts of one role, in the model's last request. */
    said,
    /** All the text of the model's last request. */
    seen: () => requests.at(-1).messages.map(textOf).join("\n"),
    offered: () => requests.at(-1).tools.map((tool) => tool.function.name),
    /** The host's tools among those, by the names that the host gave them. */
    offeredOfHost: (request = requests.at(-1)) =>
      request.tools.flatMap(({ function: { name } }) => name.match(hostsName)?.[1] ?? []),
    url: model.url,
    addProfile(name, extra?) {
      configureHermes(join(scratch.hermesHome, "profiles", name), model.url, quick(extra));
      setUp();
    },
    /** Writes a plugin of the user's, in Python. Hermes loads it if `plugins.enabled` lists it. */
    addPlugin(name, source) {
      const folder = join(scratch.hermesHome, "plugins", name);
      mkdirSync(folder, { recursive: true });
      writeFileSync(join(folder, "plugin.yaml"), `name: ${name}\n`);
      writeFileSync(join(folder, "__init__.py"), source);
    },
    open: (settings = {}, options = {}) => open(settings, { cwd: scratch.project, ...options }),
    /** Waits until a process with this in its command line runs. */
    running: (text) =>
      expect.poll(() => scratch.processes().some(({ command }) => command.includes(text))).toBe(true),
  };
}

export function hostTool(name, execute = (_args, _signal): unknown => "ok") {
  const calls = [];
  return {
    name,
    calls,
    description: `The tool ${name}.`,
    parameters: { type: "object", properties: { note: { type: "string" } } },
    async execute(_id, args, signal) {
      calls.push(args);
      return { content: [{ type: "text", text: await execute(args, signal) }] };
    },
  };
}

export function deferred<T = void>() {
  let resolve: (value: T) => void;
  const promise = new Promise<T>((settle) => (resolve = settle));
  return { promise, resolve };
}

/** Calls a tool directly if it is offered, and else from behind `tool_search`. */
export const callAnywhere =
  (name, args = {}, formerName = name) =>
  (request) =>
    request.tools.some((tool) => tool.function.name === formerName)
      ? call(formerName, args)
      : call("tool_call", { calls: [{ name, arguments: args }] });

/** Calls the to-do list, which newer releases have renamed and put behind `tool_search`. */
export const callTodo = (args) => callAnywhere("todo_list", args, "todo");

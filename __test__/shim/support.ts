import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import OpenAI from "openai";
import { expect, onTestFinished } from "vitest";
import { type ShimOptions, startShim } from "../../dist/index.js";
import { program } from "../../testkit/programs.js";
import { root } from "../../scripts/lib/project.js";
import { makeScratch } from "../../testkit/scratch.js";
import { configure } from "../../testkit/clis.js";
import { type Answer, type Seen, startProvider } from "../../testkit/provider.js";

export type Cli = "claude" | "codex" | "opencode" | "opencode2" | "generic";

export const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

export const terminal = {
  name: "terminal",
  description: "Runs a command.",
  parameters: { type: "object", properties: { command: { type: "string" } }, required: ["command"] },
};
export const tools = [{ type: "function" as const, function: terminal }];
export const user = (content: string) => ({ role: "user" as const, content });

/** A scratch home in which `cli` talks to a scripted model. `remove` fails if that has refused a request. */
export async function prepare(cli: Cli) {
  const [scratch, provider] = [makeScratch(), await startProvider()];
  const options: ShimOptions =
    cli === "generic"
      ? {
          command: "node",
          args: [join(import.meta.dirname, "../../testkit/generic-command.js"), provider.url],
          env: scratch.env,
        }
      : { command: program(cli), env: configure(cli, scratch, provider.url) };
  const remove = () => {
    provider.close();
    scratch.remove();
    expect(provider.refusals).toEqual([]);
  };
  return { scratch, provider, options: { port: 0, logLevel: "off" as const, ...options }, remove };
}

type Prepared = Awaited<ReturnType<typeof prepare>>;
type Extra = ShimOptions | ((prepared: Prepared) => ShimOptions);

/** A shim in front of `cli`, with clients for it. */
export async function open(cli: Cli, extra: Extra = {}) {
  const prepared = await prepare(cli);
  const more = typeof extra === "function" ? extra(prepared) : extra;
  const options = { ...prepared.options, ...more, env: { ...prepared.options.env, ...more.env } };
  const shim = await startShim(options);
  const close = () => shim.close().then(prepared.remove);
  return { ...prepared, ...clientsOf(shim.url), options, shim, close };
}

/** The same, for the length of one test. */
export async function openForTest(cli: Cli, extra?: Extra) {
  const setup = await open(cli, extra);
  onTestFinished(setup.close);
  return setup;
}

export type Setup = Awaited<ReturnType<typeof open>>;

export function clientsOf(url: string) {
  const client = new OpenAI({
    baseURL: `${url}/v1`,
    apiKey: "made-up",
    organization: null,
    project: null,
    maxRetries: 0,
  });
  const post = (path: string, body: object | string, init: RequestInit = {}) =>
    fetch(url + path, {
      method: "POST",
      body: typeof body === "string" ? body : JSON.stringify(body),
      ...init,
    });
  return {
    client,
    post,
    get: async (path: string) => JSON.parse(await (await fetch(url + path)).text()),
    /** A chat completion, for a user's text or for the fields of a request. */
    chat: (fields: string | object) =>
      client.chat.completions.create({
        model: "default",
        messages: [user(typeof fields === "string" ? fields : "Hi")],
        ...(typeof fields === "string" ? {} : fields),
      }),
  };
}

/** An answer with calls, as real ones or as the text that the prompt asks for. */
export function calling({ raw }: Seen, calls: [string, object][], text = ""): Answer {
  const nonce = raw.match(/nonce=\\"(\w+)/)?.[1];
  if (!nonce) return { text, calls };
  const blocks = calls.map(
    ([name, args]) => `<tool_call nonce="${nonce}">${JSON.stringify({ name, arguments: args })}</tool_call>`,
  );
  return { text: [text, ...blocks].join("\n") };
}

/** Text that stops after its first piece until `resume` is called. */
export function stalled(first = "One", last = " two") {
  let resume!: () => void;
  const resumed = new Promise<void>((resolve) => (resume = resolve));
  async function* pieces() {
    yield first;
    await resumed;
    yield last;
  }
  return { respond: () => ({ text: pieces() }), resume };
}

/** Runs a program for at most the length of a test, and gathers what it prints. */
export function launch(command: string, args: string[], env: ShimOptions["env"], cwd?: string) {
  const child = spawn(command, args, { env, cwd, stdio: ["ignore", "pipe", "pipe"] });
  const printed = { stdout: "", stderr: "" };
  child.stdout.on("data", (chunk) => (printed.stdout += chunk));
  child.stderr.on("data", (chunk) => (printed.stderr += chunk));
  const ended = once(child, "close").then(([code]) => ({ code, ...printed }));
  onTestFinished(async () => void (child.kill(), await ended));
  return { child, printed, ended };
}

export const runShim = (args: string[], env: ShimOptions["env"]) =>
  launch(process.execPath, [join(root, "bin/hermes-shim-http.js"), ...args], env);

/** The command, once it listens. */
export async function serve(args: string[], env: ShimOptions["env"]) {
  const running = runShim(["--port", "0", ...args], env);
  await Promise.race([once(running.child.stdout, "data"), running.ended]);
  const url = running.printed.stdout.match(/http:\/\/[\d.:]+/)?.[0];
  if (!url) throw new Error(running.printed.stderr);
  return { ...running, ...clientsOf(url), url };
}

/** The thoughts whose signed blocks a request holds, in their order. */
export const thoughtsIn = ({ raw }: Seen) => [...raw.matchAll(/signed:(\w+)/g)].map(([, thought]) => thought);

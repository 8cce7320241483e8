/** `run`, `stream`, schemas, `resume` and `fork`: a session as a program uses it. */

import { describe, expect, test } from "vitest";
import { z } from "zod";
import * as api from "../../dist/index.js";
import { streamOf } from "../../dist/stream.js";
import { callHost, deferred, enterScratch, hostTool, makeWorld, over, shell } from "../../testkit/world.js";

const ONE_CALL = { input: 60, output: 10, cacheRead: 40, cacheWrite: 0 };
const COUNT = { type: "object", properties: { count: { type: "integer" } }, required: ["count"] };

async function all(stream) {
  const events = [];
  for await (const event of stream) events.push(event);
  return events;
}

describe.each(over("acp"))("on %s over %s", (version, transport) => {
  test("a stream has the turn's events and its result, and run has the next turn's own", async () => {
    const world = await makeWorld(version, { isPriced: true });
    const { session } = await world.open({ transport });
    world.script({ thinking: "Hm.", ...shell("echo hi") }, "It said hi.", '```json\n{"count": 2}\n```');
    const events = await all(session.stream("Try it."));
    const { sessionId } = session;
    expect(events).toEqual([
      { type: "thinking", text: "Hm." },
      { type: "tool_start", name: "terminal", args: { command: "echo hi" } },
      { type: "tool_end", name: "terminal", isError: false, text: expect.stringContaining("hi") },
      { type: "text", text: "It said hi." },
      {
        type: "result",
        text: "It said hi.",
        output: undefined,
        sessionId,
        usage: { input: 120, output: 20, cacheRead: 80, cacheWrite: 0 },
        costUsd: expect.closeTo(0.0168, 6),
        limitReached: false,
      },
    ]);
    expect(await session.run("How many?", { schema: COUNT })).toEqual({
      text: '```json\n{"count": 2}\n```',
      output: { count: 2 },
      sessionId,
      usage: ONE_CALL,
      costUsd: expect.closeTo(0.0084, 6),
      limitReached: false,
    });
    expect(world.said("user").at(-1)).toContain(JSON.stringify(COUNT));
  });

  test("an answer that does not fit is asked for again, with the reason and without tools", async () => {
    // A model may call a tool that it is not offered.
    const answers = [
      "Two.",
      '{"count": "two"}',
      shell("touch late"),
      '{"count": 2}',
      shell("touch next"),
      "Done.",
    ];
    const next = () => answers.shift();
    // 0.13 asks for a title over ACP, whatever the profile says.
    const isForTitle = ({ messages }) =>
      messages[0].content.startsWith("Generate a short, descriptive title");
    const aside = (request) => (isForTitle(request) ? "A title" : next());
    const world = await makeWorld(version, { otherwise: next, aside });
    const { session } = await world.open({ transport });
    const { output, usage, costUsd } = await session.run("How many?", { schema: COUNT });
    expect([output, usage.output, costUsd]).toEqual([{ count: 2 }, 40, null]);
    // A gateway fixes a session's tools as it begins, so there they are only refused.
    const corrections =
      transport === "gateway" ? world.requests.slice(1) : world.asides.filter((it) => !isForTitle(it));
    expect(corrections.slice(0, 2).map((request) => world.said("user", request).at(-1))).toEqual([
      expect.stringContaining("is not the JSON"),
      expect.stringContaining('at "/count"'),
    ]);
    await session.run("Go on.");
    expect(world.offered()).toContain("terminal");
    expect(["late", "next"].map(world.has)).toEqual([false, true]);
  });

  test("leaving a stream stops its turn, and the session goes on", async () => {
    const world = await makeWorld(version);
    const { session } = await world.open({ transport });
    world.script(shell("sleep 613"), "Still here.");
    for await (const event of session.stream("Wait.")) {
      expect(event.type).toBe("tool_start");
      await world.running("sleep 613");
      break;
    }
    expect(world.processes().filter(({ command }) => command.includes("sleep 613"))).toEqual([]);
    expect((await session.run("Hello?")).text).toBe("Still here.");
  });

  test("a session is resumed by its id, and a fork of it goes its own way", async () => {
    const world = await makeWorld(version, { otherwise: () => "Noted." });
    const first = await world.open({ transport });
    world.script(shell("echo from-the-tool"));
    const { sessionId } = await first.session.run("One.");
    await first.session[Symbol.asyncDispose]();
    await expect(first.session.run("Two.")).rejects.toMatchObject({ code: "DISPOSED" });

    const { session } = await world.open({ transport }, { resume: sessionId });
    const fork = await session.fork();
    try {
      expect([session.sessionId, fork.sessionId]).toEqual([
        sessionId,
        expect.not.stringContaining(sessionId),
      ]);
      expect((await session.run("Left.")).sessionId).toBe(sessionId);
      expect(world.said("user")).toEqual(["One.", "Left."]);
      expect((await fork.run("Right.")).sessionId).toBe(fork.sessionId);
      expect(world.said("user")).toEqual(["One.", "Right."]);
      expect(world.said("tool")).toEqual([expect.stringContaining("from-the-tool")]);
    } finally {
      await fork.dispose();
    }
  });

  test("an id that Hermes does not have is an error, and begins no other session", async () => {
    const world = await makeWorld(version);
    const { session } = await world.open({ transport }, { resume: "no-such-session" });
    await expect(session.fork()).rejects.toMatchObject({ code: "SESSION_LOST" });
    await expect(session.run("Hello?")).rejects.toMatchObject({ code: "SESSION_LOST" });
    expect(world.requests).toEqual([]);
  });
});

test("Zod's own rules and transforms hold, and a third misfit is an error with its text", async () => {
  const answers = ['{"count": 3}', '{"count": 4}', "No.", "Never.", "Not ever."];
  const world = await makeWorld(undefined, {
    otherwise: () => answers.shift(),
    aside: () => answers.shift(),
  });
  const { session } = await world.open({ transport: "acp" });
  const even = z.number().refine((count) => count % 2 === 0, "must be even");
  const schema = z.object({ count: even }).transform(({ count }) => BigInt(count));
  expect((await session.run("How many?", { schema })).output).toBe(4n);
  expect(world.said("user", world.asides[0]).at(-1)).toContain('at "/count": must be even');
  const failed = session.run("And now?", { schema });
  await expect(failed).rejects.toMatchObject({ code: "INVALID_OUTPUT", text: "Not ever." });
});

test("a fork waits for the running prompt, and a stream has the host's tools and warnings", async () => {
  const world = await makeWorld();
  const customTools = [hostTool("fn_note")];
  const { session } = await world.open({ maxTurns: 1 }, { customTools });
  world.script(callHost("fn_note"));
  const stream = session.stream("Note it.");
  const [first, fork] = await Promise.all([stream.next(), session.fork()]);
  await fork.dispose();
  expect(fork.messages.map(({ content }) => content)).toEqual(["Note it.", "A summary."]);
  expect([first.value, ...(await all(stream))]).toMatchObject([
    { type: "tool_start", name: "fn_note", args: {} },
    { type: "tool_end", name: "fn_note", text: "ok" },
    { type: "text", text: "A summary." },
    { type: "warning", text: expect.stringContaining("limit of 1 model calls") },
    { type: "result", limitReached: true },
  ]);
});

test("text that waits for a slow reader is joined, and too much of it stops the turn", async () => {
  const flood = (pieces, text) =>
    streamOf(async (onProgress, signal) => {
      for (let sent = 0; sent < pieces && !signal.aborted; sent++) onProgress({ type: "text", text });
      return { text: "Done." } as never;
    });
  expect(await all(flood(100_000, "a"))).toEqual([
    { type: "text", text: "a".repeat(100_000) },
    { type: "result", text: "Done." },
  ]);
  await expect(all(flood(Infinity, "a".repeat(1000)))).rejects.toMatchObject({ code: "OUTPUT_TOO_LARGE" });
});

test("a stream's signal ends it with the error", async () => {
  const world = await makeWorld();
  const [{ session }, asked, stop] = [await world.open(), deferred(), new AbortController()];
  world.script(() => (asked.resolve(), new Promise(() => {})));
  void asked.promise.then(() => stop.abort());
  await expect(all(session.stream("Hi", { signal: stop.signal }))).rejects.toMatchObject({ code: "ABORTED" });
});

test("bad input always has the code INVALID_INPUT", async () => {
  const { project: cwd } = enterScratch();
  const runtime = new api.HermesRuntimeAdapter();
  const { session } = await runtime.createSession({ cwd });
  const circle: Record<string, unknown> = {};
  circle.self = circle;
  const [settings, seven] = [api.resolveCliSettings(), 7 as never];
  const options = [
    ...[5, { usd: 0 }, { usd: NaN }, { usd: "1" }, { tokens: -1 }, { dollars: 1 }].map((budget) => ({
      budget,
    })),
    ...["approve", "resume", "skills", "beforeSpawnSession", "systemPrompt"].map((name) => ({ [name]: 7 })),
    { resume: "" },
    { resume: "a", sessionManager: {} },
    { customTools: [{ name: "a", execute() {}, parameters: circle }] },
  ];
  const schemas = [
    "object",
    [],
    circle,
    { type: 7 },
    { $ref: "other.json" },
    z.date(),
    { "~standard": {} },
    { n: z.number() },
  ];
  const attempts = [
    ...options.map((more) => () => runtime.createSession({ cwd, ...more } as never)),
    ...schemas.map((schema) => () => session.run("Hi", { schema } as never)),
    ...[7, { signal: "soon" }, { images: "a.png" }].map((more) => () => session.run("Hi", more as never)),
    () => session.run(" ", { schema: COUNT }),
    () => all(session.stream(seven)),
    () => session.steer(seven),
    () => session.subscribe(seven),
    () => runtime.dispose(seven),
    () => new api.HermesRuntimeAdapter(seven),
    () => new api.HermesRuntimeAdapter({ budgetUsd: "0,5" }).createSession({ cwd }),
    () => api.invokeHermesCli(seven, settings),
    () => api.invokeHermesCli("Hi", settings, undefined, seven),
    () => api.buildHermesArgs("Hi", settings, seven),
    () => api.parseHermesOutput(seven, ""),
    () => api.resolveHermesHome(seven),
    () => api.listHermesProfiles({ binaryPath: seven }),
    () => api.resolveHermesLaunch(seven, []),
    () => api.resolveHermesLaunch("hermes", seven),
    () => api.escapeWindowsShellCommand(seven),
    () => api.escapeWindowsShellArgument(seven),
  ];
  const codeOf = async (attempt) => attempt();
  const codes = await Promise.all(attempts.map((attempt) => codeOf(attempt).catch((error) => error.code)));
  expect({ ...codes }).toEqual({ ...attempts.map(() => "INVALID_INPUT") });
  await session.dispose();
});

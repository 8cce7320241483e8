import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  FURTHER,
  GATEWAY,
  VERSIONS_AND_GATEWAY,
  call,
  callAnywhere,
  callHost,
  cases,
  deferred,
  hostTool,
  mainOver,
  makeWorld,
  over,
  shell,
} from "../../testkit/world.js";

const ROUTES = [...over("auto"), ...cases([], [["no-extras", "auto"]])];

describe.each(ROUTES)("Hermes %s over %s", (version, transport) => {
  test("tools run in the host under their bare names, and failures cut nothing off", async () => {
    const world = await makeWorld(version);
    const broken = hostTool("fn_broken", () => Promise.reject(new Error("It broke.")));
    const done = hostTool("fn_task_done", () => "Marked as done.");
    const { session, say, tools, warnings } = await world.open(
      { transport },
      { customTools: [broken, done] },
    );
    const events = [];
    session.subscribe(() => expect.unreachable());
    session.subscribe((event) => events.push(event));

    world.script(
      ...[1, 2, 3].map((n) => callHost("fn_broken", { note: `${n}` })),
      callHost("fn_task_done", { note: "日本" }),
      "Finished.",
    );
    expect(await say("Work")).toBe("Finished.");
    expect(done.calls).toEqual([{ note: "日本" }]);
    expect(world.said("tool")).toEqual([
      ...Array(3).fill(expect.stringContaining("It broke.")),
      expect.stringContaining("Marked as done."),
    ]);
    expect(world.offeredOfHost()).toContain("fn_task_done");
    expect(tools).toHaveLength(8);
    expect(tools.slice(4)).toEqual([
      ["start", "fn_broken", { note: "3" }],
      ["end", "fn_broken", true, "It broke."],
      ["start", "fn_task_done", { note: "日本" }],
      ["end", "fn_task_done", false, "Marked as done."],
    ]);
    expect(events.slice(-3)).toEqual([
      { type: "tool_execution_start", toolName: "fn_task_done", args: { note: "日本" } },
      {
        type: "tool_execution_end",
        toolName: "fn_task_done",
        isError: false,
        result: { content: [{ type: "text", text: "Marked as done." }] },
      },
      {
        type: "message_update",
        assistantMessageEvent: { type: "text_delta", delta: "Finished.", contentIndex: 0 },
      },
    ]);
    expect(session.getSessionStats().tokens).toEqual({
      input: 300,
      output: 50,
      cacheRead: 200,
      cacheWrite: 0,
    });
    expect(warnings).toEqual([expect.stringContaining("a callback of the host failed")]);
  });

  test("an abort reaches a running tool", async () => {
    const world = await makeWorld(version);
    const started = deferred<AbortSignal>();
    const stuck = hostTool("fn_stuck", (_args, signal) => (started.resolve(signal), new Promise(() => {})));
    const { session, say, tools } = await world.open({ transport }, { customTools: [stuck] });
    world.script(callHost("fn_stuck"));
    const turn = say("Work").catch((error) => error);
    const signal = await started.promise;
    await session.abort();
    expect([signal.aborted, (await turn).code, world.processes()]).toEqual([true, "ABORTED", []]);
    expect(tools.map((event) => event.slice(0, 3))).toEqual([
      ["start", "fn_stuck", {}],
      ["end", "fn_stuck", true],
    ]);
  });
});

const PNG =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

test.each(mainOver("acp"))(
  "a tool's image reaches the model (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version, { config: { model: { supports_vision: true } } });
    const content = [
      { type: "text", text: "The page." },
      { type: "image", data: PNG, mimeType: "image/png" },
    ];
    const screenshot = { ...hostTool("fn_screenshot"), execute: () => ({ content }) };
    world.script(callHost("fn_screenshot"), "Seen.");
    await (await world.open({ transport }, { customTools: [screenshot] })).say("Look");
    const sent = JSON.stringify(world.requests.at(-1).messages);
    // Hermes saves the image of an MCP tool, which each of ours is in a gateway, and names the file.
    if (transport === GATEWAY) expect(readFileSync(/MEDIA:(\/\S+\.png)/.exec(sent)[1], "base64")).toBe(PNG);
    else expect(sent).toContain(`data:image/png;base64,${PNG}`);
  },
);

test("parallel sessions see only their own tools", async () => {
  const world = await makeWorld();
  const own = ["fn_left", "fn_right"].map((name) => hostTool(name));
  const sessions = await Promise.all(own.map((tool) => world.open({}, { customTools: [tool] })));
  const step = (request) =>
    request.messages.at(-1).role === "tool" ? "Done." : callHost(world.said("user", request)[0])(request);
  world.script(step, step, step, step);
  await Promise.all(sessions.map(({ say }, index) => say(own[index].name)));
  expect(own.map((tool) => tool.calls.length)).toEqual([1, 1]);
  for (const request of world.requests)
    expect(JSON.stringify(request.tools).match(/"fn_(left|right)"/g)).toHaveLength(1);
});

/** One MCP server, whose tool `secret` says "swordfish". */
function notesServer(world) {
  const server = join(world.root, "server.cjs");
  writeFileSync(
    server,
    `require("readline").createInterface(process.stdin).on("line", (line) => {
        const { id, params } = JSON.parse(line);
        const result = {
          protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "n", version: "1" },
          tools: [{ name: "secret", inputSchema: { type: "object" } }], content: [{ type: "text", text: process.env.WORD }],
        };
        if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
      });`,
  );
  return [
    {
      name: "notes",
      transport: "stdio",
      command: process.execPath,
      args: [server],
      env: { WORD: "swordfish" },
    },
  ];
}

test("a read-only session keeps its MCP servers if it is told to, and `none` has no tools", async () => {
  const world = await makeWorld();
  const options = { mcpServers: notesServer(world), allowMcpToolsInReadonly: true };
  writeFileSync(world.file("a.txt"), "private");
  world.script(callAnywhere("mcp__notes__secret"), shell("touch made"), "Done.");
  await (await world.open({}, { ...options, tools: "readonly" })).say("Work");
  expect([world.said("tool")[0], world.has("made")]).toEqual([expect.stringContaining("swordfish"), false]);

  world.script(call("read_file", { path: "a.txt" }), "Done.");
  await (await world.open({}, { ...options, tools: "none" })).say("Work");
  expect(JSON.stringify(world.requests.slice(3))).not.toMatch(/private|notes_+secret/);
});

test.each(VERSIONS_AND_GATEWAY)(
  "the user's MCP servers are passed on, also with another model (Hermes %s)",
  async (version) => {
    const world = await makeWorld(version);
    const mcpServers = notesServer(world);
    const done = hostTool("fn_task_done");
    const { say } = await world.open({ model: "other-model" }, { mcpServers, customTools: [done] });
    // Newer releases keep a server's tools behind `tool_search`.
    const secret = version === FURTHER ? call("mcp__notes__secret") : callHost("secret");
    world.script(secret, callHost("fn_task_done"), "Done.");
    await say("Work");
    expect([world.said("tool")[0], done.calls.length, world.requests[0].model]).toEqual([
      expect.stringContaining("swordfish"),
      1,
      "other-model",
    ]);
  },
);

test.each(VERSIONS_AND_GATEWAY)(
  "text and thinking stream as they are produced (Hermes %s)",
  async (version) => {
    const world = await makeWorld(version);
    const { say, text, thinking } = await world.open({ transport: "acp" });
    async function* pieces() {
      yield "First, ";
      await expect.poll(() => text).toEqual(["First, "]);
      yield "second.";
    }
    world.script({ text: pieces(), thinking: "Let me think." });
    expect(await say("Hello")).toBe("First, second.");
    expect(text).toEqual(["First, ", "second."]);
    expect(thinking.join("")).toBe("Let me think.");
  },
);

test.each(cases([], VERSIONS_AND_GATEWAY))("a dangerous command needs yolo (Hermes %s)", async (version) => {
  const world = await makeWorld(version);
  for (const yolo of [false, true]) {
    writeFileSync(world.file("keep"), "");
    world.script(shell("rm -rf ./keep"), "Tried.");
    await (await world.open({ transport: "acp", yolo, cliTimeoutMs: 55_000 })).say("Clean up");
    expect(world.has("keep")).toBe(!yolo);
  }
});

test.each(mainOver("acp"))(
  "a comment reaches the model before the prompt resolves (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const { session, say, text } = await world.open({ transport });
    world.script(shell("until [ -e go ]; do sleep 0.1; done"), "Done.", "Done.");
    const turn = say("Work");
    await world.running("until");
    await session.steer("Use tabs.");
    setTimeout(() => writeFileSync(world.file("go"), ""), 1000);
    await turn;
    expect([world.seen().includes("Use tabs."), world.requests.length, text.join("")]).toEqual([
      true,
      2,
      "Done.",
    ]);
  },
);

test.each(mainOver("acp"))("an image reaches the model (Hermes %s over %s)", async (version, transport) => {
  const world = await makeWorld(version, { config: { model: { supports_vision: true } } });
  const { say } = await world.open(transport === "chat" ? { transport } : {});
  await say("What is this?", { images: [{ type: "image", data: PNG, mimeType: "image/png" }] });
  expect(JSON.stringify(world.requests)).toContain(`data:image/png;base64,${PNG}`);
});

test("without the extras, a prompt that is too long for `chat` is refused", async () => {
  const world = await makeWorld("no-extras");
  await expect((await world.open()).say("x".repeat(200_000))).rejects.toMatchObject({
    code: "PROMPT_TOO_LONG",
  });
  expect(world.requests).toEqual([]);
});

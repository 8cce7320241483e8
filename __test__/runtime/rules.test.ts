import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { makeGate } from "../../testkit/fusion.js";
import {
  GATEWAY,
  VERSIONS_AND_GATEWAY,
  call,
  callHost,
  callTodo,
  hostTool,
  mainOver,
  makeWorld,
  over,
  shell,
} from "../../testkit/world.js";

test.each(over("acp"))(
  "read-only runs the host's tools and the reading ones, and nothing else even with yolo (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    writeFileSync(world.file("a.txt"), "one\n");
    const note = hostTool("fn_note");
    const { say, warnings, tools } = await world.open(
      { transport, yolo: true },
      { tools: "readonly", customTools: [note] },
    );
    const forbidden = [
      ["write_file", { path: "made", content: "x" }],
      ["skill_manage", { action: "create", name: "made", content: "x" }],
      ["terminal", { command: "touch made" }],
      ["execute_code", { code: "open('made', 'w')" }],
      ["delegate_task", { goal: "touch made" }],
    ];
    // Only ACP loads the other tools at all.
    const tried = forbidden.filter(([name]) => transport === "acp" || name === "write_file");
    world.script(call("read_file", { path: "a.txt" }), callHost("fn_note"), { calls: tried }, "Done.");
    await say("Try everything");
    // A gateway makes its own list.
    if (transport !== GATEWAY)
      expect(forbidden.filter(([name]) => world.offered().includes(name))).toEqual([]);
    expect(world.said("tool")).toEqual([
      expect.stringContaining("one"),
      transport === GATEWAY ? '{"result": "ok"}' : "ok",
      ...tried.map(() => expect.stringContaining("read-only")),
    ]);
    expect([world.has("made"), warnings]).toEqual([false, []]);
    expect(tools.filter(([kind]) => kind === "end").map(([, name, isError]) => [name, isError])).toEqual([
      ["read_file", false],
      ["fn_note", false],
      ...tried.map(([name]) => [name, true]),
    ]);
  },
);

test.each(over("chat"))(
  "the gate blocks, asks, and runs an approved call once (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const gate = makeGate({ git_write: "require-approval" }, { write: "block" });
    const command = "echo ran >> log; git add .";
    const open = () => world.open({ transport }, { actionGateContext: gate, taskId: "KB-001" });

    world.script(
      shell("echo allowed"),
      call("write_file", { path: "a", content: "" }),
      shell(command),
      "Waiting.",
    );
    const first = await open();
    await first.say("Work");
    expect(world.said("tool")).toEqual(
      [/allowed/, /permission policy.*file_write_delete/, /needs approval.*request-1/].map((pattern) =>
        expect.stringMatching(pattern),
      ),
    );
    expect(first.tools.slice(0, 2)).toEqual([
      ["start", "terminal", { command: "echo allowed" }],
      ["end", "terminal", false, expect.stringContaining('"output": "allowed"')],
    ]);
    expect([first.tools.length, world.has("a"), world.has("log"), gate.pauses]).toEqual([
      6,
      false,
      false,
      ["request-1"],
    ]);
    expect(gate.requests).toMatchObject([
      {
        args: { command },
        decision: {
          disposition: "require-approval",
          category: "git_write",
          toolName: "bash",
          operation: "git add",
          summary: "bash: git add",
        },
      },
    ]);

    Object.assign(gate.requests[0], { status: "approved", decidedAt: new Date().toISOString() });
    world.script(shell(command), shell(command), "Waiting again.");
    await (await open()).say("Work");
    expect(world.read("log")).toBe("ran\n");
    expect(gate.requests.map(({ status }) => status)).toEqual(["completed", "pending"]);
  },
);

test.each(over("chat", "acp"))(
  "the reply is exact, each call is told once, and the bridge is out of the commands' reach (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const { session, say, tools } = await world.open({ transport, yolo: true });
    const reply = "┊ review diff\r\nOPENAI_API_KEY=sk-proj-abcdefghijklmnopqrstuvwxyz123456";
    const todo = { todos: [{ id: "1", content: "Look", status: "pending" }] };
    let ticket;
    const peek = () => {
      const { pid } = world.agentProcess();
      const address = /FUSION_HERMES_BRIDGE=(\d+):(\w+)/.exec(readFileSync(`/proc/${pid}/environ`, "utf8"));
      if (!address) return reply;
      const headers = { authorization: `Bearer ${address[2]}` };
      const post = (path) =>
        fetch(`http://127.0.0.1:${address[1]}${path}`, {
          method: "POST",
          headers,
          body: '{"type":"hello","version":3}',
        });
      return Promise.all(["/companion", "/mcp"].map(post)).then(
        (answers) => ((ticket = answers.map(({ status }) => status)), reply),
      );
    };
    world.script(callTodo(todo), shell("env > seen"), peek);
    expect(await say("Work")).toBe(reply);
    // A gateway's environment never holds the bridge's address.
    expect(ticket).toEqual(transport === GATEWAY ? undefined : [401, 401]);
    expect(world.read("seen")).not.toContain("FUSION_HERMES_BRIDGE");
    expect(tools.map(([kind, name]) => `${kind} ${name}`)).toEqual([
      expect.stringMatching(/^start todo/),
      expect.stringMatching(/^end todo/),
      "start terminal",
      "end terminal",
    ]);
    expect(session.getSessionStats().tokens).toEqual({
      input: 180,
      output: 30,
      cacheRead: 120,
      cacheWrite: 0,
    });
  },
);

test.each(mainOver("acp"))(
  "pausing may abort and dispose the session, as Fusion's executor does (Hermes %s over %s)",
  async (version, transport) => {
    const world = await makeWorld(version);
    const gate = makeGate({ command_execution: "require-approval" });
    const { session, say } = await world.open({ transport }, { actionGateContext: gate });
    gate.pauseForApproval = () => session.abort().then(session.dispose);
    world.script(shell("touch made"));
    await expect(say("Work")).rejects.toMatchObject({ code: "ABORTED" });
    expect([world.has("made"), gate.requests.length]).toEqual([false, 1]);
  },
);

test.each(VERSIONS_AND_GATEWAY)(
  "an allow-list holds for its tools, the host's and a sub-agent's (Hermes %s)",
  async (version) => {
    const world = await makeWorld(version);
    const customTools = [hostTool("fn_listed"), hostTool("fn_unlisted")];
    const { say } = await world.open(
      { yolo: true },
      { customTools, toolsAllowlist: ["fn_listed", "delegate_task"] },
    );
    const step = (request) => {
      const isChild = world.said("user", request)[0].includes("Make a file");
      if (request.messages.at(-1).role !== "tool")
        return isChild ? shell("touch made") : call("delegate_task", { goal: "Make a file" });
      return isChild
        ? "Refused."
        : expect
            .poll(() => JSON.stringify(world.requests))
            .toContain("not among the tools")
            .then(() => "Done.");
    };
    world.script(step, step, step, step);
    expect(await say("Work")).toBe("Done.");
    expect(world.has("made")).toBe(false);
    expect(world.offeredOfHost(world.requests[0])).toEqual(["fn_listed"]);
  },
);

// A stand-in for Hermes on both transports. A prompt ends in `TOKEN FAULT`, and the reply is the token.

const { spawn } = require("node:child_process");

const args = process.argv.slice(2);
let sessionId = `acp-${process.pid}`;
const write = (data) => new Promise((resolve) => process.stdout.write(data, resolve));
const never = () => new Promise(() => setInterval(() => {}, 60_000));

const FAULTS = {
  none: () => {},
  stall: never,
  stubborn: () => (process.on("SIGTERM", () => {}), never()),
  killed: () => process.kill(process.pid, "SIGKILL"),
  halfLine: () => write('{"jsonrpc":"2.0","id":').then(() => process.exit(1)),
  badBytes: () => new Promise((resolve) => process.stderr.write(Buffer.from([0xff, 0xc3, 0x0a]), resolve)),
  logFlood: () => new Promise((resolve) => process.stderr.write("log\n".repeat(500_000), resolve)),
  flood: () => write(Buffer.alloc(70 << 20, 0xfe)),
  // 80 MiB, in fewer rounds than a chat may take.
  async toolFlood() {
    const content = [{ type: "content", content: { type: "text", text: "x".repeat(8 << 20) } }];
    const call = { sessionUpdate: "tool_call", toolCallId: "a", title: "todo" };
    const end = { ...call, sessionUpdate: "tool_call_update", status: "completed", content };
    const line = (update) => JSON.stringify({ method: "session/update", params: { sessionId, update } });
    for (let count = 0; count < 10; count++) await write(`${line(call)}\n${line(end)}\n`);
  },
  // It leaves its process session, and holds our pipes open.
  orphan: () => spawn("sleep", ["600"], { detached: true, stdio: "inherit" }).unref(),
};

async function answer(prompt) {
  const [token, fault] = prompt.trim().split(/\s/).slice(-2);
  await FAULTS[fault]();
  return token;
}

function serveAcp() {
  const send = (message) => write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  let running;
  require("node:readline")
    .createInterface(process.stdin)
    .on("line", async (line) => {
      const { id, method, params } = JSON.parse(line);
      if (method === "session/cancel") return send({ id: running, result: { stopReason: "cancelled" } });
      if (method !== "session/prompt") return send({ id, result: { sessionId } });
      // After a restart it is the earlier process's session.
      [running, sessionId] = [id, params.sessionId];
      const update = {
        sessionUpdate: "agent_message_chunk",
        content: { type: "text", text: await answer(params.prompt[0].text) },
      };
      await write(Buffer.from([0xff, 0x0a]));
      await send({ method: "session/update", params: { sessionId, update } });
      return send({ id, result: { stopReason: "end_turn", usage: {} } });
    });
}

if (args.at(-1) === "acp") {
  serveAcp();
} else if (args.includes("-q")) {
  answer(args[args.indexOf("-q") + 1]).then((token) => {
    console.log(token);
    console.error(`\nsession_id: chat-${process.pid}`);
  });
}

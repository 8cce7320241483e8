// A stand-in for Hermes that fails on demand. A prompt ends in `TOKEN FAULT`, and the reply is the token.

const { spawn } = require("node:child_process");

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
  async toolFlood({ runTool }) {
    for (let count = 0; count < 10; count++) await runTool("x".repeat(8 << 20));
  },
  // It leaves its process session, and holds our pipes open.
  orphan: () => spawn("sleep", ["600"], { detached: true, stdio: "inherit" }).unref(),
};

require("./fake-hermes.cjs")(async (prompt, companion) => {
  const [token, fault] = prompt.trim().split(/\s/).slice(-2);
  await FAULTS[fault](companion);
  return token;
});

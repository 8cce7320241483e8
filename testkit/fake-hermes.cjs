// A stand-in for Hermes with the companion, on both transports, for faults that the real one cannot show.

const { mkdirSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");

const args = process.argv.slice(2);
let [port, token] = (process.env.FUSION_HERMES_BRIDGE ?? "").split(":");

/** Sends the host one of the companion's messages. */
async function tell(type, fields) {
  const request = { method: "POST", headers: { authorization: `Bearer ${token}` } };
  const body = JSON.stringify({ type, ...fields });
  return (await fetch(`http://127.0.0.1:${port}/companion`, { ...request, body })).json();
}

/** Reports a call of one of Hermes's tools, whose arguments are the two bytes `{}`. */
async function runTool(result) {
  await tell("check", { tool_name: "todo", args: {} });
  await tell("result", { tool_name: "todo", args: {}, result });
}

/** Plays Hermes. `answer(prompt, { tell, runTool })` gives the reply of each turn. */
module.exports = async function play(answer) {
  if (args.includes("--version")) {
    // The host looks for Hermes's own plugins here, to put the companion beside them.
    const folder = join(process.argv[1], "../fake-install");
    for (const name of ["hermes_cli", "plugins"]) mkdirSync(join(folder, name), { recursive: true });
    writeFileSync(join(folder, "hermes_cli/__init__.py"), "");
    return console.log(`Hermes Agent v9\nInstall directory: ${folder}`);
  }
  ({ token } = await tell("hello", { version: 3 }));
  await tell("agent");
  const turn = (prompt) => tell("turn", { has_tools: true }).then(() => answer(prompt, { tell, runTool }));
  if (args.includes("-q")) {
    console.log(await turn(args[args.indexOf("-q") + 1]));
    console.error(`\nsession_id: chat-${process.pid}`);
  } else if (args.at(-1) === "acp") {
    serveAcp(turn);
    await tell("dismissal").finally(() => process.exit());
  }
};

function serveAcp(turn) {
  const send = (id, result) => console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
  let running;
  require("node:readline")
    .createInterface(process.stdin)
    .on("line", async (line) => {
      const { id, method, params } = JSON.parse(line);
      if (method === "session/cancel") return send(running, { stopReason: "cancelled" });
      if (method !== "session/prompt") return send(id, { sessionId: `acp-${process.pid}` });
      running = id;
      await tell("end", { text: await turn(params.prompt[0].text) });
      process.stdout.write(Buffer.from([0xff, 0x0a]));
      return send(id, { stopReason: "end_turn" });
    });
}

/** A long job through `setup --shim`, and the rarer places that the shim is started from. */

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { root } from "../../scripts/lib/project.js";
import { configure } from "../../testkit/clis.js";
import { gatewayHermes } from "../../testkit/gateway/index.js";
import { program } from "../../testkit/programs.js";
import { setUpShim } from "./on-demand.js";
import { PIXEL, launch, thoughtsIn } from "./support.js";

const [PROMPTS, TURNS_EACH] = [10, 5];

test.each([
  ["claude", "claude-cli/sonnet", /sonnet/],
  ["codex", "codex-cli/gpt-5.5", /^gpt-5\.5$/],
] as const)(
  "over %s, no request of a 50-turn job with tools, images, compression and a change of model is refused",
  async (cli, laterModel, laterId) => {
    const { scratch, provider, env, acp, setup } = await setUpShim(cli);
    // At a change of model Hermes looks for OpenRouter's list, and this keeps it on loopback.
    Object.assign(env, { HTTPS_PROXY: provider.url });
    await setup("--workers");
    const turns: typeof provider.requests = [];
    provider.respond = (seen) => {
      if (!seen.raw.includes('"name":"terminal"')) return "A summary of the work.";
      const turn = turns.push(seen);
      if (turn % TURNS_EACH === 0) return { thinking: `T${turn}`, text: `Done ${turn}.` };
      const calls: [string, object][] = [["terminal", { command: `seq ${turn}0000 ${turn}0600` }]];
      if (turn % 2) calls.push(["search_files", { pattern: `word${turn}` }]);
      return { thinking: `T${turn}`, text: "Next.", afterthought: `A${turn}`, calls };
    };

    const hermes = await acp();
    const { sessionId } = await hermes.request("session/new", hermes.place);
    const image = { type: "image", mimeType: "image/png", data: PIXEL };
    for (let step = 1; step <= PROMPTS; step++) {
      if (step === 5) await hermes.say(sessionId, "/compact");
      if (step === 8)
        await hermes.request("session/set_model", { sessionId, modelId: `custom:${laterModel}` });
      const reply = await hermes.say(sessionId, `Step ${step}.`, ...(step % 3 ? [] : [image]));
      expect(reply).toContain(`Done ${step * TURNS_EACH}.`);
    }

    expect(provider.refusals).toEqual([]);
    expect(readFileSync(join(scratch.hermesHome, "plugins/hermes-shim/shim.log"), "utf8")).toBe("");
    const [first, last] = [turns[0]!, turns.at(-1)!];
    expect(turns).toHaveLength(50);
    expect([laterId.test(first.body.model), laterId.test(last.body.model)]).toEqual([false, true]);
    expect([PIXEL, "A summary of the work."].filter((text) => !last.raw.includes(text))).toEqual([]);
    // Within a prompt nothing changes, so each turn gets the reasoning of the one before.
    const forgetful = turns.filter(
      (seen, index) => index % TURNS_EACH && !thoughtsIn(seen).includes(`A${index}`),
    );
    expect(forgetful.map((seen) => turns.indexOf(seen))).toEqual([]);
  },
  600_000,
);

test("`hermes chat --image` sends the image with the question, and a proxy is not used for loopback", async () => {
  const { scratch, provider, hermes } = await setUpShim("claude");
  const image = join(scratch.project, "pixel.png");
  writeFileSync(image, Buffer.from(PIXEL, "base64"));
  // Asked to act as a proxy, the scripted provider would show the shim's address.
  const { stdout } = await hermes(["chat", "-Q", "--image", image, "-q", "What is this?"], {
    HTTP_PROXY: provider.url,
  });
  expect(stdout).toContain("Hello.");
  expect(provider.requests).toMatchObject([{ url: expect.stringMatching(/^\/v1\/messages/) }]);
  expect(provider.requests[0]!.raw).toContain(PIXEL);
});

test.each(["chat", "acp"])("a shim that a session on %s started stays for the others", async (transport) => {
  const { scratch, env, shims } = await setUpShim("claude");
  const args = [join(root, "bin/fusion-hermes.js"), "chat", "Hi"];
  const { stdout } = await launch(
    process.execPath,
    args,
    { ...env, HERMES_TRANSPORT: transport },
    scratch.project,
  ).ended;
  expect([stdout, shims().length]).toEqual(["Hello.\n", 1]);
});

test("a gateway starts the shim too", async () => {
  const { scratch, env, hermes, shims } = await setUpShim("claude", gatewayHermes());
  const args = [join(root, "bin/fusion-hermes.js"), "chat", "Hi"];
  const { stdout } = await launch(process.execPath, args, env, scratch.project).ended;
  const count = shims().length;
  await hermes(["gateway", "stop", "--yes"]);
  expect([stdout, count]).toEqual(["Hello.\n", 1]);
});

test("with `--fallback-command`, a turn goes on over codex when claude runs out of quota in its midst", async () => {
  const { scratch, provider, env, hermes, setup } = await setUpShim("claude");
  Object.assign(env, configure("codex", scratch, provider.url));
  const flags = ["--command", program("claude"), "--fallback-command", program("codex")];
  expect(await setup("--shim", ...flags)).toMatchObject({ code: 0 });
  provider.respond = ({ url, raw }) => {
    if (!raw.includes("sum-42")) {
      return { thinking: "Add", calls: [["terminal", { command: "echo sum-$((40 + 2))" }]] };
    }
    return url.includes("/messages") ? { error: [429, { message: "Out of quota" }] } : "From codex.";
  };
  expect((await hermes(["chat", "-Q", "-t", "terminal", "-q", "Add."])).stdout).toContain("From codex.");
  expect(provider.requests.map(thoughtsIn)).toEqual([[], ["Add"], []]);
});

test("a shim that cannot start says why", async () => {
  const { scratch, hermes } = await setUpShim("claude");
  const path = join(scratch.hermesHome, "plugins/hermes-shim/settings.json");
  writeFileSync(path, readFileSync(path, "utf8").replace(/"command": ".*"/, '"command": "/gone/claude"'));
  const { stdout, stderr } = await hermes(["chat", "-Q", "-q", "Hi"]);
  expect(stdout + stderr).toMatch(/did not start.*\/gone\/claude.*setup --shim/);
});

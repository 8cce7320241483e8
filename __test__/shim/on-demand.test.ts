/** After `setup --shim`, Hermes starts the shim by itself, and the shim leaves by itself. */

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { MAIN, cases } from "../../testkit/matrix.js";
import { hermes as release } from "../../testkit/programs.js";
import { setUpShim } from "./on-demand.js";
import { type Cli, PIXEL, calling, thoughtsIn } from "./support.js";

test.each(
  cases<[Cli, string]>(
    [["claude", MAIN]],
    [
      ["codex", MAIN],
      ["claude", "0.13.0"],
    ],
  ),
)("over %s, Hermes %s chats with no second terminal, and the shim leaves when idle", async (cli, version) => {
  const { scratch, provider, hermes, shims, editSettings } = await setUpShim(cli, release(version));
  editSettings({ idleSeconds: 5 });
  writeFileSync(join(scratch.hermesHome, ".env"), "ANTHROPIC_AUTH_TOKEN=meant-for-hermes\n");
  let running = 0;
  provider.respond = (seen) => {
    running = shims().length;
    return seen.raw.includes("sum-42")
      ? "The sum is in."
      : { ...calling(seen, [["terminal", { command: "echo sum-$((40 + 2))" }]]), thinking: "Add." };
  };
  expect(shims()).toEqual([]);
  expect(await hermes(["chat", "-Q", "-t", "terminal", "-q", "Add them up."])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("The sum is in."),
  });
  expect(thoughtsIn(provider.requests.find(({ raw }) => raw.includes("sum-42"))!)).toEqual(["Add"]);
  expect(JSON.stringify(provider.requests.map(({ headers }) => headers))).not.toContain("meant-for-hermes");
  expect(running).toBe(1);
  await expect.poll(shims).toEqual([]);
});

test("`hermes acp` starts it again when it has left, and loads its session after a restart", async () => {
  const { provider, acp, shims, editSettings, setup } = await setUpShim("claude");
  provider.respond = () => ({ thinking: "Seen", text: "A pixel." });
  const first = await acp();
  const { sessionId } = await first.request("session/new", first.place);
  const image = { type: "image", mimeType: "image/png", data: PIXEL };
  expect(await first.say(sessionId, "What is this?", image)).toBe("A pixel.");
  expect(provider.requests[0]!.raw).toMatch(new RegExp(`What is this\\?.*${PIXEL.slice(0, 30)}`));

  editSettings({ idleSeconds: 599 });
  await expect.poll(shims).toEqual([]);
  provider.respond = () => "Still a pixel.";
  expect(await first.say(sessionId, "And now?")).toBe("Still a pixel.");
  expect(thoughtsIn(provider.requests.at(-1)!)).toEqual(["Seen"]);
  await first.stop();

  const second = await acp();
  await second.request("session/load", { sessionId, ...second.place });
  expect(await second.say(sessionId, "Once more?")).toBe("Still a pixel.");
  expect(provider.requests.at(-1)!.raw).toMatch(/And now\?.*Once more\?/);
  await second.stop();
  await setup("--undo", "--shim");
  await expect.poll(shims).toEqual([]);
});

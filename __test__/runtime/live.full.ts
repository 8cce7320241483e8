/** A real Hermes on a real model. Nothing here depends on what the model says. */

import { afterAll, expect, test } from "vitest";
import { installLiveModel, startLiveModel } from "../../testkit/live/index.js";
import { textOf } from "../../testkit/model.js";
import { hermes } from "../../testkit/programs.js";
import { configureHermes } from "../../testkit/scratch.js";
import { MAIN, enterScratch, open } from "../../testkit/world.js";

const live = await startLiveModel(installLiveModel());
afterAll(live.close);

const total = (calls, kind) => calls.reduce((sum, { usage }) => sum + (usage?.[kind] ?? 0), 0);

test.each(["acp", "chat"])(
  "both promises hold with a real model over %s",
  { timeout: 1_800_000 },
  async (transport) => {
    const binaryPath = hermes(MAIN);
    const scratch = enterScratch();
    // Hermes refuses a context below 64,000 tokens. The server's own ends at 8,192.
    configureHermes(scratch.hermesHome, live.url, { model: { context_length: 64_000 } });
    const { session, say, text } = await open(
      { binaryPath, transport, cliTimeoutMs: 600_000 },
      { cwd: scratch.project, tools: "none" },
    );
    const answered = [];

    /** Returns the model's calls for one prompt, after checking all that any turn promises. */
    async function turn(prompt) {
      const before = session.getSessionStats().tokens;
      [live.calls.length, text.length] = [0, 0];
      const reply = await say(prompt);
      answered.push(prompt);
      const prompts = live.calls[0].request.messages.filter(({ role }) => role === "user").map(textOf);
      expect(prompts.filter((each) => !each.startsWith("[System:"))).toEqual(answered);
      expect([
        text.join("").trim(),
        live.calls
          .map((call) => call.text)
          .join("")
          .trim(),
      ]).toEqual([reply, reply]);
      const { input, cacheRead, output } = session.getSessionStats().tokens;
      expect([input + cacheRead - before.input - before.cacheRead, output - before.output]).toEqual([
        total(live.calls, "prompt_tokens"),
        total(live.calls, "completion_tokens"),
      ]);
      return [...live.calls];
    }

    await turn("Say hello in one sentence.");
    expect(text.length).toBeGreaterThan(1);

    live.changes.push({ max_tokens: 3, max_completion_tokens: 3, ignore_eos: true });
    const cutOff = await turn("Name three colours.");
    expect(cutOff.map(({ finish }) => finish)).toEqual(["length", "stop"]);

    live.calls.length = 0;
    await expect(say("Count: one, two, three. ".repeat(2000))).rejects.toMatchObject({
      code: "PROVIDER_ERROR",
    });
    expect(live.calls[0].status).toBe(400);
    await turn("Say hi.");

    live.changes.push({ ignore_eos: true });
    const unsubscribe = session.subscribe(({ type }) => type === "message_update" && session.abort());
    await expect(say("Tell a long story.")).rejects.toMatchObject({ code: "ABORTED" });
    unsubscribe();
    await turn("Say goodbye.");
  },
);

/** The calls that Fusion's engine makes for one task, in its order. */

import { expect, test } from "vitest";
import plugin from "../../dist/index.js";
import { UNTOUCHED_CARD, ChatLog, makeGate } from "../../testkit/fusion.js";
import { VERDICT, fileOf, makeRepository, planOf, workTask } from "../../testkit/task.js";
import { GATEWAY, MAIN, cases, hostTool, makeWorld } from "../../testkit/world.js";

const CARD = { binaryPath: "", ...UNTOUCHED_CARD };

test.each(cases([MAIN], ["0.13.0", "no-extras", GATEWAY]))(
  "Hermes %s takes a task from its plan to its merge",
  async (version) => {
    const world = await makeWorld(version, { otherwise: workTask });
    const git = makeRepository(world.project);
    const worktree = world.file(".worktrees/kb-001");
    git("worktree", "add", "-b", "fusion/kb-001", worktree);
    const context = {
      pluginId: plugin.manifest.id,
      settings: CARD,
      logger: { info() {}, warn() {} },
      emitEvent() {},
    };
    await plugin.hooks.onLoad(context);

    async function stage(sessionPurpose, prompt, options) {
      const runtime = await plugin.runtime.factory(context);
      const { session, sessionFile, settleFallbackDispatch } = await runtime.createSession({
        cwd: worktree,
        systemPrompt: "You work for Fusion, on KB-001.",
        sessionPurpose,
        tools: "coding",
        defaultProvider: "hermes",
        defaultModelId: "default",
        skills: ["fusion"],
        taskId: "KB-001",
        taskEnv: { ...process.env },
        ...options,
      });
      let streamed = "";
      const unsubscribe = session.subscribe(({ assistantMessageEvent: event }) => {
        if (event?.type === "text_delta") streamed += event.delta;
      });
      await session.promptWithFallback(prompt);
      await settleFallbackDispatch();
      expect([sessionFile, session.state.errorMessage, session.model]).toEqual([
        undefined,
        undefined,
        { provider: "hermes", id: "scripted-model" },
      ]);
      expect(session.getSessionStats().tokens.output).toBeGreaterThan(0);
      expect(session.state.messages.at(-1)).toEqual({ role: "assistant", content: streamed });
      unsubscribe();
      session.dispose();
      session.dispose();
      return streamed;
    }

    const [write, update, done] = ["fn_task_prompt_write", "fn_task_update", "fn_task_done"].map((name) =>
      hostTool(name),
    );
    await stage("triage", "Plan it", { customTools: [write], actionGateContext: makeGate() });
    expect(write.calls).toEqual([{ content: planOf("KB-001") }]);
    expect(
      await stage("executor", "Execute the workflow step", { tools: "readonly", customTools: [write] }),
    ).toContain(VERDICT);
    await stage("executor", "Do it", {
      customTools: [update, done],
      actionGateContext: makeGate(),
      sessionManager: new ChatLog().reopen(),
    });
    expect([update.calls, done.calls]).toEqual([
      [{ step: 0, status: "done" }],
      [{ summary: "Added the greeting." }],
    ]);
    expect(
      await stage("executor", "Execute the workflow step", { customTools: [hostTool("fn_spawn_agent")] }),
    ).toContain(VERDICT);
    await Promise.all([
      stage("executor", "You are executing: Completion summary", { tools: "readonly" }),
      stage("merger", "Run git merge --squash", { cwd: world.project }),
    ]);
    expect(await stage("reviewer", "End with REVIEW_VERDICT:", { cwd: world.project })).toMatch(
      /\nREVIEW_VERDICT: approve$/,
    );
    expect(git("show", `main:${fileOf("KB-001")}`)).toBe("hello\n");
  },
);

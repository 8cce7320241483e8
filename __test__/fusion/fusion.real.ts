/** `npm run test:fusion`: this plugin in a real Fusion, with real Hermes on a scripted model. */

import { cpSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { findCacheMiss } from "../../testkit/cache.js";
import { PATIENCE, PLUGIN } from "../../testkit/fusion-server.js";
import { textOf } from "../../testkit/model.js";
import { nextMove, stageOf, workTask } from "../../testkit/task.js";
import { MAIN, call, callHost, cases, deferred, shell } from "../../testkit/world.js";
import { LONG, openProject } from "./project.js";

/** A start of Fusion is dear, so the steps share one. Each is tried, whatever became of those before. */
test("Hermes works in each of Fusion's lanes", LONG, async () => {
  const project = await openProject(MAIN);
  for (const step of [
    setUp,
    chat,
    recall,
    interview,
    generateAgent,
    automate,
    beat,
    approve,
    pause,
    mergeThree,
  ]) {
    const failure = await step(project).catch((error) => error);
    expect.soft(failure, step.name).toBeUndefined();
    console.log(`${step.name}: ${failure ? `failed: ${failure.stack}` : "passed"}`);
    project.override(undefined);
  }
});

test.each(cases([], ["no-extras"]))("Hermes %s chats and finishes a task", LONG, async (version) => {
  const project = await openProject(version);
  await chat(project);
  await project.merge(await project.addTask());
});

/** The form, the setup hooks and the model picker. Loading the plugin has left nothing to set up. */
async function setUp({ api, world }) {
  const status = () => api("GET", `plugins/${PLUGIN}/setup-status`);
  expect(await status()).toMatchObject({ status: "installed", binaryPath: world.binaryPath });
  expect(await api("POST", `plugins/${PLUGIN}/setup/uninstall`, {})).toEqual({ success: true });
  expect(await status()).toMatchObject({ status: "not-installed", error: expect.stringMatching(/^skill: /) });
  expect(await api("POST", `plugins/${PLUGIN}/setup/install`, {})).toEqual({ success: true });
  expect(await status()).toMatchObject({ status: "installed" });

  const save = (settings) => api("PUT", `plugins/${PLUGIN}/settings`, { settings });
  await save({ model: "", provider: "auto", maxTurns: 12, yolo: false, transport: "", taskMaxTurns: 0 });
  await expect(save({ transport: "pigeon" })).rejects.toThrow("must be one of");
  expect((await api("GET", "models")).models).toContainEqual(
    expect.objectContaining({ provider: "hermes", id: "default" }),
  );
}

async function chat({ world, restart, openChat }) {
  const send = await openChat();
  const agents = () => world.processes().filter(({ command }) => command.endsWith(" acp"));
  expect(await send("I am Ada.")).toBe("You said: I am Ada.");
  const parked = agents();
  expect(await send("Who am I?")).toBe("You said: I am Ada. | Who am I?");
  expect(agents()).toEqual(parked);
  await restart();
  expect(await send("And now?")).toBe("You said: I am Ada. | Who am I? | And now?");
  expect(findCacheMiss(world.requests.slice(-3))).toBeUndefined();
}

/** The model keeps the results of earlier tools through Stop and through an edit. */
async function recall({ api, world, override }) {
  const fields = { agentId: "__fn_agent__", title: "Tools", modelProvider: "hermes", modelId: "default" };
  const path = `chat/sessions/${(await api("POST", "chat/sessions", fields)).session.id}`;
  const send = (content, more = {}) => api("POST", `${path}/messages`, { content, ...more });
  const asked = deferred();
  override(({ messages }) => {
    const last = messages.at(-1);
    if (textOf(last) === "Stopped") return (asked.resolve(), new Promise(() => {}));
    return last.role === "user" ? shell(`echo result of ${textOf(last)}`) : "Done.";
  });
  const results = () => world.said("tool").map((text) => /result of (\w+)/.exec(text)?.[1]);

  await send("One");
  const stopped = send("Stopped");
  await asked.promise;
  await api("POST", `${path}/cancel`, {});
  await stopped;
  await send("Two");
  expect(results()).toEqual(["One", "Two"]);
  const { messages } = await api("GET", `${path}/messages`);
  await send("Edited", { replacementMessageId: messages.find(({ content }) => content === "Two").id });
  expect(results()).toEqual(["One", "Edited"]);
}

async function interview({ api, override }) {
  const question = { id: "q-1", type: "text", question: "Who is greeted?" };
  override(() => JSON.stringify({ type: "question", data: question }));
  const started = await api("POST", "planning/start", { initialPlan: "Greet someone" });
  expect(started.firstQuestion).toMatchObject({ question: question.question });
}

async function generateAgent({ api, world, override }) {
  override((request) => nextMove(request, [shell("touch generated"), '{"title":"Greeter"}']));
  const { sessionId } = await api("POST", "agents/generate/start", { role: "It greets" });
  expect(await api("POST", "agents/generate/spec", { sessionId })).toMatchObject({
    spec: { title: "Greeter" },
  });
  expect(world.has("generated")).toBe(false);
}

/** More model calls than a plain program gets. */
const CHORES = Array.from({ length: 14 }, (_, number) => shell(`echo chore ${number}`));

async function automate({ api, world, override }) {
  mkdirSync(world.file("dist"));
  override((request) => nextMove(request, [...CHORES, shell("rm -rf dist"), "Swept."]));
  const steps = [{ id: "sweep", type: "ai-prompt", name: "Sweep", prompt: "Sweep up." }];
  const { id } = await api("POST", "automations", { name: "Sweep", scheduleType: "monthly", steps });
  const { result } = await api("POST", `automations/${id}/run`, {});
  expect(result).toMatchObject({ success: true, output: expect.stringContaining("Swept.") });
  expect(world.has("dist")).toBe(false);
}

async function beat({ api, world, override }) {
  const page = world.file(".fusion/skills/greeting/SKILL.md");
  mkdirSync(join(page, ".."), { recursive: true });
  writeFileSync(page, "---\nname: greeting\ndescription: How we greet\n---\nAlways wave.\n");
  // Fusion's bundled command looks for a project's skills in `.pi`, and its sources look in `.fusion`.
  cpSync(world.file(".fusion/skills"), world.file(".pi/skills"), { recursive: true });
  const open = () =>
    call("read_file", { path: /\/\S+greeting\/SKILL\.md/.exec(world.said("system")[0])?.[0] });
  const done = callHost("fn_heartbeat_done", { summary: "All is well." });
  override((request) => nextMove(request, [open, ...CHORES, done, "Done."]));

  const agent = await api("POST", "agents", { name: "Watcher", role: "custom", soul: "You keep watch." });
  await api("POST", `agents/${agent.id}/runs`, {});
  const runs = () => api("GET", `agents/${agent.id}/runs`);
  await expect.poll(async () => (await runs())[0]?.status, PATIENCE).toMatch(/completed|failed/);
  expect((await runs())[0]).toMatchObject({ status: "completed" });
  expect(world.said("tool")).toHaveLength(CHORES.length + 2);
  expect(world.said("tool")[0]).toContain("Always wave.");
  await api("DELETE", `agents/${agent.id}`);
}

/** A person approves the executor's commit. */
async function approve({ api, addTask, isAtRest, merge }) {
  const decide = (git_write) =>
    api("PUT", "settings", { defaultAgentPermissionPolicy: { rules: { git_write } } });
  await decide("require-approval");
  try {
    const id = await addTask();
    const requests = async () => (await api("GET", "approvals")).requests;
    await expect.poll(requests, PATIENCE).toMatchObject([{ status: "pending", actionCategory: "git_write" }]);
    await isAtRest(id);
    await api("POST", `approvals/${(await requests())[0].id}/decision`, { decision: "approve" });
    await merge(id);
    expect(await requests()).toMatchObject([{ status: "completed" }]);
  } finally {
    await decide("allow");
  }
}

/** The pause ends a running command. Before it, the executor tries to write to the main checkout. */
async function pause({ api, world, addTask, isAtRest, merge, override }) {
  const moves = [call("write_file", { path: world.file("strayed"), content: "" }), shell("sleep 321")];
  override((request) => (stageOf(request).stage === "execution" ? nextMove(request, moves) : undefined));
  const id = await addTask();
  const isSleeping = () => world.processes().some(({ command }) => command === "sleep 321");
  await expect.poll(isSleeping, PATIENCE).toBe(true);
  expect(world.said("tool")).toEqual([expect.stringContaining("outside the worktree boundary")]);
  await api("POST", `tasks/${id}/pause`, {});
  await expect.poll(isSleeping).toBe(false);
  await isAtRest(id);
  override(undefined);
  await api("POST", `tasks/${id}/unpause`, {});
  await merge(id);
  expect(existsSync(world.file("strayed"))).toBe(false);
}

async function mergeThree({ api, addTask, merge, override }) {
  await api("PUT", "settings", { maxConcurrent: 4, maxWorktrees: 8 });
  // No executor gets an answer until all three are at work.
  const [working, together] = [new Set(), deferred()];
  override((request) => {
    const { stage, id } = stageOf(request);
    if (stage !== "execution") return undefined;
    if (working.add(id).size === 3) together.resolve();
    return together.promise.then(() => workTask(request));
  });
  const ids = [await addTask(), await addTask(), await addTask()];
  for (const id of ids) await merge(id);
}

/** A project in a real Fusion, with a real Hermes on a scripted model. */

import { expect, onTestFinished } from "vitest";
import { root } from "../../scripts/lib/project.js";
import { PATIENCE, PLUGIN, initFusion, startFusion } from "../../testkit/fusion-server.js";
import { fileOf, makeRepository, workTask } from "../../testkit/task.js";
import { makeWorld } from "../../testkit/world.js";

export const LONG = { timeout: 2_400_000 };

/** Unless `installs` is false, the plugin is loaded and told where Hermes is. Nothing else is set up. */
export async function openProject(version, { installs = true } = {}) {
  let special;
  const otherwise = (request) => special?.(request) ?? workTask(request);
  // A session without tools is answered as a side job.
  const aside = (request) => special?.(request) ?? "A summary.";
  const world = await makeWorld(version, { otherwise, aside });
  // Only the plugin's setting names Hermes.
  delete process.env.HERMES_BIN;
  // The last variable makes Hermes believe that it runs in a container.
  const { HERMES_COLD_START: _, ...env } = { ...world.env, KUBERNETES_SERVICE_HOST: "made-up" };
  const git = makeRepository(world.project);
  await initFusion(world, { defaultProvider: "hermes", defaultModelId: "default" });
  let fusion = await startFusion({ ...world, env });
  onTestFinished(() => fusion.stop());
  const api = (method, path, body?) => fusion.api(method, path, body);
  await api("PUT", "settings", { autoMerge: false, taskPrefix: "KB", pollIntervalMs: 2000 });
  if (installs) {
    await api("POST", "plugins", { mode: "install", path: root });
    await api("PUT", `plugins/${PLUGIN}/settings`, { settings: { binaryPath: world.binaryPath } });
    expect(await api("GET", `plugins/${PLUGIN}`)).toMatchObject({ state: "started" });
  }

  const until = (id, state) => expect.poll(() => api("GET", `tasks/${id}`), PATIENCE).toMatchObject(state);
  let count = 0;
  return {
    world,
    api,
    until,
    git,
    port: () => new URL(fusion.url).port,
    stop: () => fusion.stop(),
    /** Begins a chat, and gives a way to send it a message. That resolves to the reply, or to the error. */
    async openChat(modelId = "default") {
      const fields = { agentId: "__fn_agent__", title: "Talk", modelProvider: "hermes", modelId };
      const { session } = await api("POST", "chat/sessions", fields);
      return async (content) => {
        const events = await api("POST", `chat/sessions/${session.id}/messages`, { content });
        const done = /event: done\ndata: (.*)/.exec(events)?.[1];
        return done ? JSON.parse(done).message.content : events;
      };
    },
    /** Has the model answer in this way, wherever it gives something. */
    override: (answer) => void (special = answer),
    async restart() {
      await fusion.stop();
      fusion = await startFusion({ ...world, env });
    },
    /** Fusion takes tasks that share a word for duplicates. */
    async addTask(fields = {}) {
      const title = ["Pilots", "Bakers", "Nurses", "Miners", "Judges", "Poets", "Cooks"][count++];
      return (await api("POST", "tasks", { title, description: `${title}!`, ...fields })).id;
    },
    /** A task that is resumed before Fusion has wound up its pause is run twice at once, and fails. */
    async isAtRest(id) {
      await until(id, { paused: true });
      const lastChange = async () => Date.now() - Date.parse((await api("GET", `tasks/${id}`)).updatedAt);
      await expect.poll(lastChange, PATIENCE).toBeGreaterThan(10_000);
    },
    /** Merges once the review is over. Fusion's automatic merge may start before it, and fail the task. */
    async merge(id) {
      await until(id, { column: "in-review", summary: expect.stringContaining("A greeting was added.") });
      await api("POST", `tasks/${id}/merge`, {});
      await until(id, { column: "done" });
      expect(git("show", `main:${fileOf(id)}`)).toBe("hello\n");
    },
  };
}

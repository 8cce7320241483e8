/** The bytes that one whole task sends to the model, on Hermes and on Fusion's built-in runtime. */

import { root } from "../scripts/lib/project.js";
import { NO_FUSION, PLUGIN, fusionBin, initFusion, startFusion, until } from "../testkit/fusion-server.js";
import { MAIN } from "../testkit/matrix.js";
import { startModel } from "../testkit/model.js";
import { hermes } from "../testkit/programs.js";
import { configureHermes, makeScratch } from "../testkit/scratch.js";
import { isLearning, makeRepository, stageOf, workTask } from "../testkit/task.js";
import { report, round } from "./measure.js";

/** @typedef {import("../testkit/model.js").Request} Request */

if (!fusionBin) {
  console.log(`  Not measured. ${NO_FUSION}`);
  process.exit(0);
}

/** @type {Request[]} */
const requests = [];
/** @param {Request} request */
const respond = (request) => (
  requests.push(request),
  isLearning(request) ? "Nothing to save." : workTask(request)
);
const model = await startModel(respond, respond);
try {
  const theirs = await runTask({ defaultProvider: "scripted", defaultModelId: "scripted-model" });
  const all = await runTask({ defaultProvider: "hermes", defaultModelId: "default" });
  const ours = all.filter((request) => !isLearning(request));
  compare("one task ÷ the built-in runtime's", ours, theirs, 1.2);
  compare("the same, with Hermes's background review", all, theirs);
  for (const stage of new Set(theirs.map((request) => stageOf(request).stage))) {
    /** @param {Request} request */
    const isOfStage = (request) => stageOf(request).stage === stage;
    compare(`  ${stage ?? "other requests"}`, ours.filter(isOfStage), theirs.filter(isOfStage));
  }
} finally {
  model.close();
}

/**
 * Takes one task to done in a new Fusion, and gives the requests that the model got.
 * @param {{ defaultProvider: string, defaultModelId: string }} lane
 */
async function runTask(lane) {
  const scratch = makeScratch();
  makeRepository(scratch.project);
  // By default Hermes reviews after ten rounds of tools, and the script's executor has fewer.
  configureHermes(scratch.hermesHome, model.url, { skills: { creation_nudge_interval: 4 } });
  const provider = { id: "scripted", name: "scripted", apiType: "openai-compatible", apiKey: "made-up" };
  const models = [{ id: "scripted-model", name: "scripted-model" }];
  await initFusion(scratch, { ...lane, customProviders: [{ ...provider, baseUrl: model.url, models }] });
  const { api, stop } = await startFusion(scratch);
  try {
    if (lane.defaultProvider === "hermes") {
      await api("POST", "plugins", { mode: "install", path: root });
      await api("PUT", `plugins/${PLUGIN}/settings`, { settings: { binaryPath: hermes(MAIN) } });
    }
    await api("PUT", "settings", { autoMerge: false, taskPrefix: "KB", pollIntervalMs: 2000 });
    const { id } = await api("POST", "tasks", { title: "Pilots", description: "Pilots!" });
    const task = () => api("GET", `tasks/${id}`);
    await until(async () => (await task()).summary?.includes("A greeting was added."));
    await api("POST", `tasks/${id}/merge`, {});
    await until(async () => (await task()).column === "done");
    return requests.splice(0);
  } finally {
    await stop();
    scratch.remove();
  }
}

/**
 * @param {string} name
 * @param {Request[]} ours
 * @param {Request[]} theirs
 * @param {number} [atMost]
 */
function compare(name, ours, theirs, atMost) {
  /** @param {Request[]} sent */
  const describe = (sent) => `${round(bytesOf(sent) / 1000)} kB in ${sent.length} requests`;
  const from = `${describe(ours)} ÷ ${describe(theirs)}`;
  report(name, { value: bytesOf(ours) / bytesOf(theirs), unit: "×", atMost, from });
}

/** @param {Request[]} sent */
function bytesOf(sent) {
  return sent.reduce(
    (sum, { messages, tools }) => sum + Buffer.byteLength(JSON.stringify([messages, tools])),
    0,
  );
}

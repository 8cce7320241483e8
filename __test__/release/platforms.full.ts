/** The packages of a release, as far as this machine's addon makes them. */

import { readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { readManifest, root } from "../../scripts/lib/project.js";
import {
  PACKAGE,
  expectMainJob,
  expectUnavailable,
  folderForTest,
  install,
  makeFolder,
  makeUser,
  run,
  tarballsIn,
} from "./support.js";

const release = makeFolder();
const machine = `${process.platform}-${process.arch}`;

beforeAll(() => run(process.execPath, ["scripts/package.js", release.path], root));
afterAll(release.remove);

async function installRelease() {
  const app = folderForTest();
  await install(app, ["--offline", ...tarballsIn(release.path)]);
  const modules = join(app, "node_modules");
  const { optionalDependencies } = readManifest(join(modules, PACKAGE));
  const platform = Object.keys(optionalDependencies).find((name) => name.includes(machine));
  return { app, main: join(modules, PACKAGE), platform: join(modules, platform) };
}

test("the main package holds no addon, and runs the main job on its platform package", async () => {
  const { app, main } = await installRelease();
  expect(readdirSync(join(main, "native")).toSorted()).toEqual(["index.cjs", "index.d.cts", "shapes.d.ts"]);
  await expectMainJob(app);
});

test("without an addon for the platform, the plugin loads and the probe and the command say what to do", async () => {
  const { app, platform } = await installRelease();
  rmSync(platform, { recursive: true });
  const reason = new RegExp(`no working addon for ${machine} \\(none is installed\\).*npm run build`);
  await expectUnavailable(join(app, "main.js"), reason);
  const doctor = (await makeUser()).start(join(app, "node_modules/.bin/fusion-hermes"), ["doctor"]);
  await expect(doctor).rejects.toThrow(/^error: \S+ has no working addon/m);
});

test("an addon that the system refuses is reported in the system's words", async () => {
  const { app, platform } = await installRelease();
  const addon = join(platform, readManifest(platform).main);
  rmSync(addon);
  writeFileSync(addon, "not a library");
  await expectUnavailable(join(app, "main.js"), /no working addon .*\(.*fusion-hermes\.[\w-]+\.node|Win32/);
});

test("the workflow builds each target that has a platform package", () => {
  const workflow = readFileSync(join(root, ".github/workflows/release.yml"), "utf8");
  const built = [...workflow.matchAll(/\{ target: ([\w-]+)/g)].map(([, target]) => target);
  expect(built).toEqual(readManifest(root).napi.targets);
});

/** The tarball that `npm run package` has made for this machine. The workflow runs this on each platform. */

import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { PACKAGE, expectMainJob, expectUnavailable, folderForTest, install } from "../release/support.js";
import { OWN } from "./own.js";
import { expectTask } from "./task.js";

async function installTarball() {
  const app = folderForTest();
  await install(app, ["--offline", OWN.tarball]);
  return { app, native: join(app, "node_modules", PACKAGE, "native") };
}

test("it holds one addon, and runs the main job and a task", async () => {
  const { app, native } = await installTarball();
  expect(readdirSync(native).toSorted()).toEqual([OWN.addon, "index.cjs", "index.d.cts", "shapes.d.ts"]);
  await expectMainJob(app);
  await expectTask(app);
});

test("an addon that the system refuses is reported in the system's words", async () => {
  const { app, native } = await installTarball();
  writeFileSync(join(native, OWN.addon), "not a library");
  await expectUnavailable(join(app, "main.js"), /no working addon .*\(.*fusion-hermes\.[\w-]+\.node|Win32/);
});

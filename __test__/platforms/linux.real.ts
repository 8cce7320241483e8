/** Other kinds of Linux. Each has its own Node and C library, and starts this machine's Hermes. */

import { join } from "node:path";
import { expect, test } from "vitest";
import { packForPlatform } from "../../scripts/lib/tarballs.js";
import { GLIBC, PLATFORMS } from "../../scripts/lib/targets.js";
import { crossBuild } from "../../testkit/platforms/addons.js";
import { fromCondaForge } from "../../testkit/programs.js";
import { folderForTest, install, makeUser } from "../release/support.js";
import { OWN } from "./own.js";
import { expectTask } from "./task.js";

const WITH_A_BUILD = { timeout: 60 * 60_000 };

async function installBuildFor(target: string) {
  const app = folderForTest();
  // npm runs on this machine's platform, which need not be the tarball's.
  await install(app, [
    "--offline",
    "--force",
    packForPlatform(PLATFORMS.get(target), crossBuild(target), app),
  ]);
  return app;
}

/** Node, and the root of a system with the oldest glibc. */
function oldestSystem(platform: string, processor: string) {
  const packages = ["nodejs=20.18.1", `sysroot_${platform}=${GLIBC}`];
  const folder = fromCondaForge(platform, packages, [`--platform=${platform}`]);
  return { node: join(folder, "bin/node"), system: join(folder, `${processor}-conda-linux-gnu/sysroot`) };
}

async function expectToWork(app: string, [node, ...args]: string[], platform: object) {
  const user = await makeUser();
  const describe =
    "JSON.stringify({ arch: process.arch, glibc: process.report.getReport().header.glibcVersionRuntime })";
  expect(JSON.parse(await user.start(node, [...args, "--print", describe]))).toEqual(platform);
  expect(JSON.parse(await user.start(node, [...args, join(app, "main.js"), "one", "two"]))).toMatchObject({
    probe: { available: true },
    warnings: [],
    replies: ["I heard one", "I heard one, two"],
  });
  await expectTask(app, [node, ...args]);
}

test(`x64 with glibc ${GLIBC}`, async () => {
  const app = folderForTest();
  await install(app, ["--offline", OWN.tarball]);
  const { node, system } = oldestSystem("linux-64", "x86_64");
  const libraries = join(system, "lib64");
  const command = [join(libraries, "ld-linux-x86-64.so.2"), "--library-path", libraries, node];
  await expectToWork(app, command, { arch: "x64", glibc: GLIBC });
});

test(`ARM with glibc ${GLIBC}, under qemu-user`, WITH_A_BUILD, async () => {
  const app = await installBuildFor("aarch64-unknown-linux-gnu");
  const { node, system } = oldestSystem("linux-aarch64", "aarch64");
  await expectToWork(app, ["qemu-aarch64-static", "-L", system, node], { arch: "arm64", glibc: GLIBC });
});

/** A release, rehearsed on loopback. The addons of the other platforms are placeholders. */

import { execFileSync } from "node:child_process";
import { cpSync, readdirSync, realpathSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readManifest, root } from "../../scripts/lib/project.js";
import { packForPlatform, tarballName } from "../../scripts/lib/tarballs.js";
import { PLATFORMS } from "../../scripts/lib/targets.js";
import { startForge } from "../../testkit/platforms/forge.js";
import { makeScratch } from "../../testkit/scratch.js";
import { PACKAGE, folderForTest, install, run } from "../release/support.js";
import { OWN } from "./own.js";
import { expectTask } from "./task.js";

const NAME = "@owner/hermes-runtime";
const TAG = `v${readManifest(root).version}`;
const ALL = [...PLATFORMS.values()];

async function rehearse() {
  const forge = await startForge(NAME);
  const folder = folderForTest();
  writeFileSync(join(folder, "placeholder"), "not a library");
  for (const platform of ALL) {
    if (platform === OWN.platform) cpSync(OWN.tarball, join(folder, tarballName(platform)));
    else packForPlatform(platform, join(folder, "placeholder"), folder);
  }

  // A machine with npm and no Rust, whose only registry is the one on loopback.
  const { bin, env: bare, remove } = makeScratch();
  onTestFinished(remove);
  for (const name of ["npm", "tar", "gzip", "sh"]) {
    const path = execFileSync("which", [name], { encoding: "utf8" }).trim();
    symlinkSync(realpathSync(path), join(bin, name));
  }
  const env = { ...bare, PATH: bin, npm_config_registry: forge.origin, npm_config_update_notifier: "false" };
  const release = (more = {}) =>
    run(process.execPath, ["scripts/release.js", folder], root, {
      ...env,
      ...forge.workflow,
      GITHUB_REF_NAME: TAG,
      ...more,
    });
  return { forge, folder, env, release };
}

test(
  "a release that breaks off at each step is finished by running it again, and works a task",
  { timeout: 600_000 },
  async () => {
    const { forge, folder, env, release } = await rehearse();
    const [windows, aside] = [join(folder, tarballName("win32-x64-msvc")), join(folder, "aside")];

    await expect(release({ GITHUB_REF_NAME: "v9.9.9" })).rejects.toThrow(`Tag ${TAG}.`);
    expect(forge.tag).toBeUndefined();

    renameSync(windows, aside);
    await expect(release({ NPM_PACKAGE: NAME })).rejects.toThrow(
      "still needs hermes-runtime-win32-x64-msvc.tgz",
    );
    expect(forge.uploads).toHaveLength(ALL.length - 1);
    renameSync(aside, windows);

    forge.breaksAt = tarballName();
    await expect(release({ NPM_PACKAGE: NAME })).rejects.toThrow("with 502");
    forge.breaksAt = undefined;

    await release();
    const published = async (name) => (await fetch(`${forge.origin}/${name}`)).status;
    expect([await published(NAME), await published(PACKAGE)]).toEqual([404, 404]);

    await expect(release({ NPM_PACKAGE: "not-trusted" })).rejects.toThrow("ENEEDAUTH");
    await release({ NPM_PACKAGE: NAME });
    await release({ NPM_PACKAGE: NAME });
    expect(forge.uploads.toSorted()).toEqual([...ALL, undefined].map(tarballName).toSorted());

    const download = (platform?) => `${forge.origin}/download/${TAG}/${tarballName(platform)}`;
    for (const source of [download(), `${PACKAGE}@npm:${NAME}`]) {
      const app = folderForTest();
      await install(app, [source], env);
      const files = readdirSync(join(app, "node_modules", PACKAGE, "native"));
      expect(files.filter((file) => file.endsWith(".node"))).toHaveLength(ALL.length);
      await expectTask(app);
    }
    await expect(install(folderForTest(), [download("darwin-arm64")], env)).rejects.toThrow("EBADPLATFORM");
  },
);

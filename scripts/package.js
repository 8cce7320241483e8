/**
 * `npm run package [-- FOLDER]`: packs a release into FOLDER, by default `target/release-packages`.
 * Each addon in `native/` gets a platform package, and the main package depends on those instead.
 */

import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { readManifest, root, run, runDependency } from "./lib/project.js";

const destination = resolve(process.argv[2] ?? join(root, "target/release-packages"));
const stage = mkdtempSync(join(tmpdir(), "fusion-hermes-release-"));
process.on("exit", () => rmSync(stage, { recursive: true }));

const platforms = stagePlatforms();
if (platforms.length === 0) {
  console.error("`native/` holds no addon for any of `napi.targets`. Run `npm run build` first.");
  process.exit(1);
}
mkdirSync(destination, { recursive: true });
for (const cwd of [...platforms, stageMain()]) {
  run("npm", ["pack", "--loglevel=warn", "--pack-destination", destination], { cwd });
}

/** The folders of the platform packages whose addon has been built. */
function stagePlatforms() {
  cpSync(join(root, "package.json"), join(stage, "package.json"));
  runDependency("napi", ["create-npm-dirs", "--cwd", stage]);
  return readdirSync(join(stage, "npm")).flatMap((platform) => {
    const folder = join(stage, "npm", platform);
    const addon = readManifest(folder).main;
    if (!existsSync(join(root, "native", addon))) return [];
    cpSync(join(root, "native", addon), join(folder, addon));
    cpSync(join(root, "LICENSE"), join(folder, "LICENSE"));
    return [folder];
  });
}

/** Only a release names the platform packages: `npm ci` fails on a version that is not published yet. */
function stageMain() {
  const folder = join(stage, "main");
  const manifest = { ...readManifest(root), scripts: undefined, devDependencies: undefined };
  for (const name of [...manifest.files, "LICENSE", "README.md"]) {
    const filter = (/** @type {string} */ path) => !path.endsWith(".node");
    if (existsSync(join(root, name)))
      cpSync(join(root, name), join(folder, name), { recursive: true, filter });
  }
  const versions = platforms.map(readManifest).map(({ name, version }) => [name, version]);
  manifest.optionalDependencies = Object.fromEntries(versions);
  writeFileSync(join(folder, "package.json"), JSON.stringify(manifest, null, 2));
  return folder;
}

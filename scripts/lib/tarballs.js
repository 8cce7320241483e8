/** The tarballs of a release. Each is the whole package, with the addon of one platform or of all. */

import { cpSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { readManifest, root, run } from "./project.js";

/**
 * The file name of a platform's tarball, or of the one for all platforms.
 * @param {string} [platform]
 */
export function tarballName(platform) {
  return platform ? `hermes-runtime-${platform}.tgz` : "hermes-runtime.tgz";
}

/**
 * Packs the built package into `folder`, with `library` as its only addon, and gives the tarball's path.
 * @param {string} platform
 * @param {string} library
 * @param {string} folder
 */
export function packForPlatform(platform, library, folder) {
  return pack(resolve(folder, tarballName(platform)), (stage) => {
    const manifest = readManifest(root);
    const filter = (/** @type {string} */ path) => !path.endsWith(".node");
    for (const name of [...manifest.files, "LICENSE", "README.md"]) {
      cpSync(join(root, name), join(stage, name), { recursive: true, filter });
    }
    cpSync(library, join(stage, "native", `${manifest.napi.binaryName}.${platform}.node`));
    // npm then refuses the tarball of another platform.
    const [os, cpu, abi] = platform.split("-");
    const libc = os === "linux" ? [abi === "musl" ? "musl" : "glibc"] : undefined;
    return { ...manifest, os: [os], cpu: [cpu], libc, scripts: undefined, devDependencies: undefined };
  });
}

/**
 * Packs the files of several tarballs as one package for any platform. The last one's files prevail.
 * @param {string[]} tarballs
 * @param {string} destination
 * @param {object} [fields] They replace those of its `package.json`.
 */
export function merge(tarballs, destination, fields = {}) {
  return pack(resolve(destination), (stage) => {
    for (const tarball of tarballs)
      run("tar", ["-xzf", resolve(tarball), "--strip-components=1"], { cwd: stage });
    return { ...readManifest(stage), os: undefined, cpu: undefined, libc: undefined, ...fields };
  });
}

/**
 * @param {string} destination
 * @param {(stage: string) => object} fill Puts the package's files into a folder, and gives its manifest.
 */
function pack(destination, fill) {
  const stage = mkdtempSync(join(tmpdir(), "fusion-hermes-release-"));
  writeFileSync(join(stage, "package.json"), JSON.stringify(fill(stage), null, 2));
  run("npm", ["pack", "--loglevel=warn"], { cwd: stage });
  const packed = readdirSync(stage).find((name) => name.endsWith(".tgz")) ?? "";
  cpSync(join(stage, packed), destination);
  rmSync(stage, { recursive: true });
  return destination;
}

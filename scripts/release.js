/**
 * `node scripts/release.js FOLDER`: publishes the platforms' tarballs in FOLDER as the release of the
 * workflow's tag. It leaves alone what is published already, so it can be run again.
 */

import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { attach, openRelease } from "./lib/github.js";
import { announce, readManifest, root, run } from "./lib/project.js";
import { merge, tarballName } from "./lib/tarballs.js";
import { PLATFORMS } from "./lib/targets.js";

const folder = process.argv[2] ?? ".";
const { GITHUB_REF_NAME: tag, GITHUB_SERVER_URL, GITHUB_REPOSITORY, NPM_PACKAGE } = process.env;
const { version } = readManifest(root);
if (tag !== `v${version}`)
  fail(`The tag is ${tag}, but package.json has the version ${version}. Tag v${version}.`);

const tarballs = [...PLATFORMS.values()].map((platform) => join(folder, tarballName(platform)));
const missing = tarballs.filter((tarball) => !existsSync(tarball)).map((tarball) => basename(tarball));
// Packing blocks this process, so it comes before the first request, whose connection would go stale.
const forAll = missing.length === 0 ? [merge(tarballs, join(folder, tarballName()))] : [];

const release = await openRelease(tag);
for (const tarball of [...tarballs.filter(existsSync), ...forAll]) await publishOnGitHub(tarball);
if (missing.length > 0) {
  fail(`The package for all platforms still needs ${missing.join(", ")}. Run the failed jobs again.`);
}

if (NPM_PACKAGE) publishOnNpm(NPM_PACKAGE);
else announce("Nothing goes to npm, because the repository has no variable NPM_PACKAGE");

/** @param {string} tarball */
async function publishOnGitHub(tarball) {
  announce(`${basename(tarball)} ${(await attach(release, tarball)) ? "is now" : "was already"} attached`);
}

/**
 * npm proves who publishes with the workflow's identity, and compares `repository` with it.
 * @param {string} name
 */
function publishOnNpm(name) {
  const found = spawnSync("npm", ["view", `${name}@${version}`, "version"], { encoding: "utf8" });
  if (found.stdout.trim() === version) return announce(`${name}@${version} was already on npm`);
  const repository = { type: "git", url: `git+${GITHUB_SERVER_URL}/${GITHUB_REPOSITORY}.git` };
  const renamed = merge(tarballs, join(folder, "npm.tgz"), { name, repository });
  const channel = version.includes("-") ? "next" : "latest";
  run("npm", ["publish", renamed, "--access=public", `--tag=${channel}`, "--loglevel=warn"]);
}

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(message);
  process.exit(1);
}

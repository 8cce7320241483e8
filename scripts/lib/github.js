/** A release on GitHub, reached with the variables that GitHub Actions sets. */

import { readFileSync } from "node:fs";
import { basename } from "node:path";

/** @typedef {{ upload_url: string, assets: { name: string, state: string, url: string }[] }} Release */

const { GITHUB_API_URL, GITHUB_REPOSITORY, GITHUB_TOKEN } = process.env;
const RELEASES = `${GITHUB_API_URL}/repos/${GITHUB_REPOSITORY}/releases`;

/**
 * The release of a tag, which is made unless it exists.
 * @param {string} tag
 * @returns {Promise<Release>}
 */
export async function openRelease(tag) {
  const found = await ask("GET", `${RELEASES}/tags/${tag}`);
  if (found) return found;
  const release = { tag_name: tag, name: tag, prerelease: tag.includes("-") };
  return ask("POST", RELEASES, JSON.stringify(release));
}

/**
 * Attaches a file, and says whether that was still to do. A file that is there stays as it is, because
 * users' lockfiles hold its hash.
 * @param {Release} release
 * @param {string} path
 */
export async function attach({ assets, upload_url }, path) {
  const name = basename(path);
  const earlier = assets.find((asset) => asset.name === name);
  if (earlier?.state === "uploaded") return false;
  // An upload that broke off leaves an empty file behind.
  if (earlier) await ask("DELETE", earlier.url);
  await ask("POST", `${upload_url.replace(/\{.*/, "")}?name=${name}`, readFileSync(path), "application/gzip");
  return true;
}

/**
 * The answer's JSON. It is undefined if the answer has none, or if a `GET` finds nothing.
 * @param {string} method
 * @param {string} url
 * @param {string | Buffer<ArrayBuffer>} [body]
 * @returns {Promise<any>}
 */
async function ask(method, url, body, type = "application/json") {
  const headers = { authorization: `Bearer ${GITHUB_TOKEN}`, "content-type": type };
  const response = await fetch(url, { method, headers, ...(body && { body }) });
  if (response.status === 204 || (response.status === 404 && method === "GET")) return undefined;
  if (response.ok) return response.json();
  throw new Error(`GitHub answered ${method} ${url} with ${response.status}: ${await response.text()}`);
}

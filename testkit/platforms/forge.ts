/**
 * GitHub and npm on loopback, as a release workflow meets them. The registry is a real Verdaccio. In front
 * of it stands what it lacks: GitHub's releases, the workflow's identity, and npm's exchange of that for a token.
 */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished } from "vitest";
import { program } from "../programs.js";
import { makeScratch } from "../scratch.js";

const REPOSITORY = "owner/hermes-runtime";
const RELEASES = `/repos/${REPOSITORY}/releases`;
/** A private repository, for which npm asks no outside service to sign the package's provenance. */
const IDENTITY = `e30.${Buffer.from('{"repository_visibility":"private"}').toString("base64url")}.made-up`;

/** `trusted` is the one package that names the workflow as its publisher. */
export async function startForge(trusted: string) {
  const scratch = makeScratch();
  const registry = await startRegistry(scratch);
  const assets = new Map<string, { state: string; bytes: Buffer }>();
  const forge = { tag: undefined, assets, uploads: [], breaksAt: undefined };

  const release = () => ({
    upload_url: `${origin}${RELEASES}/1/assets{?name,label}`,
    assets: [...assets].map(([name, { state }]) => ({
      name,
      state,
      url: `${origin}${RELEASES}/assets/${name}`,
    })),
  });

  function answerAsGitHub(method: string, url: URL, bytes: Buffer): [number, object?] {
    const last = url.pathname.split("/").at(-1);
    if (method === "GET") return last === forge.tag ? [200, release()] : [404];
    if (method === "DELETE") return [assets.delete(last) ? 204 : 404];
    if (last === "releases") {
      if (forge.tag) return [422];
      forge.tag = JSON.parse(`${bytes}`).tag_name;
      return [201, release()];
    }
    const name = url.searchParams.get("name");
    if (assets.has(name)) return [422];
    const isBroken = name === forge.breaksAt;
    assets.set(name, { state: isBroken ? "starter" : "uploaded", bytes });
    if (!isBroken) forge.uploads.push(name);
    return [isBroken ? 502 : 201];
  }

  const server = createServer(async (incoming, response) => {
    const { method, headers } = incoming;
    const url = new URL(incoming.url, origin);
    const path = decodeURIComponent(url.pathname);
    const answer = (token: string, [status, body = {}]: [number, object?]) =>
      response
        .writeHead(headers.authorization === `Bearer ${token}` ? status : 401)
        .end(JSON.stringify(body));

    if (path.startsWith(RELEASES)) answer("github", answerAsGitHub(method, url, await buffer(incoming)));
    else if (path.startsWith("/download/")) response.end(assets.get(path.split("/").at(-1)).bytes);
    else if (path === "/identity") answer("workflow", [200, { value: IDENTITY }]);
    else if (path === `/-/npm/v1/oidc/token/exchange/package/${trusted}`) {
      answer(IDENTITY, [201, { token: registry.token }]);
    } else {
      const onward = request({ host: "127.0.0.1", port: registry.port, path: incoming.url, method, headers });
      onward.on("response", (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers)));
      incoming.pipe(onward);
    }
  });
  const origin = `http://127.0.0.1:${await listen(server)}`;
  onTestFinished(() => {
    server.close().closeAllConnections();
    scratch.remove();
  });

  const workflow = {
    GITHUB_ACTIONS: "true",
    GITHUB_API_URL: origin,
    GITHUB_SERVER_URL: origin,
    GITHUB_REPOSITORY: REPOSITORY,
    GITHUB_TOKEN: "github",
    ACTIONS_ID_TOKEN_REQUEST_URL: `${origin}/identity`,
    ACTIONS_ID_TOKEN_REQUEST_TOKEN: "workflow",
  };
  return Object.assign(forge, { origin, workflow });
}

async function listen(server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

/** A registry that knows no other, and in which only its one user may publish. */
async function startRegistry({ root, env }) {
  const placeholder = createServer();
  const port = await listen(placeholder);
  await once(placeholder.close(), "close");
  const config = {
    storage: "storage",
    listen: `127.0.0.1:${port}`,
    max_body_size: "200mb",
    auth: { htpasswd: { file: "users" } },
    packages: { "**": { access: "$all", publish: "$authenticated" } },
    web: { enable: false },
  };
  writeFileSync(join(root, "config.yaml"), JSON.stringify(config));
  const child = spawn(program("verdaccio"), ["--config", "config.yaml"], { cwd: root, env, stdio: "ignore" });
  onTestFinished(() => void child.kill());

  const url = `http://127.0.0.1:${port}/-`;
  await expect.poll(async () => (await fetch(`${url}/ping`)).status).toBe(200);
  const user = await fetch(`${url}/user/org.couchdb.user:maintainer`, {
    method: "PUT",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ name: "maintainer", password: "made-up" }),
  });
  return { port, token: (await user.json()).token };
}

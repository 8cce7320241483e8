/**
 * All that users can depend on, without the prose around it. A line that goes or changes in
 * `surface/` breaks someone. To accept a change: `npx vitest run surface --update`.
 */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import * as main from "../../dist/index.js";
import { startWorkerServer } from "../../testkit/mcp.js";
import { readManifest, root } from "../../scripts/lib/project.js";
import { enterScratch } from "../../testkit/world.js";
import { publicDeclarations } from "./declarations.js";

const { bin, engines, exports, version } = readManifest(root);
const entries = [exports["."], exports["./opencode"]].map((entry) => join(root, entry.types));
const types = [...new Set(entries.flatMap(publicDeclarations))];

const read = (file) => readFileSync(join(root, file), "utf8");
const captures = (text, pattern): string[] => [...text.matchAll(pattern)].map(([, capture]) => capture);
const expectSurface = (name, lines) =>
  expect(`${lines.join("\n")}\n`).toMatchFileSnapshot(`surface/${name}.txt`);

test("entries and exports", () =>
  expectSurface("exports", [
    `node ${engines.node}`,
    ...Object.keys(bin).map((name) => `command ${name}`),
    ...Object.keys(exports).map((name) => `entry ${name}`),
    ...Object.entries(main)
      .map(([name, value]) => `${typeof value} ${name}`)
      .toSorted(),
  ]));

test("types", () => expectSurface("types", types));

test("every export has a type, and no type is `any` or the addon's", () => {
  const declared = captures(types.join("\n"), /^export \w+ (\w+)/gm);
  expect(Object.keys(main).filter((name) => !declared.includes(name))).toEqual(["default"]);
  expect(types.filter((type) => /(?<!")\b(any\b|Native\.)/.test(type))).toEqual([]);
});

test("commands and flags", async () => {
  const { command } = enterScratch();
  async function describe(words: string[]): Promise<string[]> {
    const { stdout, code } = await command([...words, "-h"], { env: { COLUMNS: "1000" } });
    expect(code).toBe(0);
    const flags = captures(stdout, /^ {2,6}((?:-\w, )?--[\w-]+(?:\[?[ =]\[?<\S+)?)/gm).toSorted();
    const listed = captures(stdout.match(/^Commands:\n(.+\n)+/m)?.[0] ?? "", /^ {2}(?!help )(\S+)/gm);
    const below = await Promise.all(listed.toSorted().map((name) => describe([...words, name])));
    return [...captures(stdout, /^Usage: (.*)/gm), ...flags.map((flag) => `  ${flag}`), ...below.flat()];
  }
  await expectSurface("commands", await describe([]));
});

test("settings, with their defaults and variables", async () => {
  enterScratch();
  const defaults = main.resolveCliSettings();
  const lines = Object.entries(defaults).map(([name, value]) => `${name} = ${JSON.stringify(value)}`);
  for (const variable of new Set(captures(read("src/hermes/settings.rs"), /"(HERMES_\w+)"/g))) {
    const changed = ["7", "true", "acp"].flatMap((value) => {
      process.env[variable] = value;
      return Object.entries(main.resolveCliSettings()).filter(([name, now]) => now !== defaults[name]);
    });
    delete process.env[variable];
    lines.push(...new Set(changed.map(([name]) => `${name} from ${variable}`)));
  }
  await expectSurface("settings", lines.toSorted());
});

test("MCP tools", async () => {
  const { env, project } = enterScratch();
  const server = await startWorkerServer({ env, cwd: project });
  onTestFinished(server.close);
  const { tools } = await server.request("tools/list");
  const plain = (schema) =>
    JSON.stringify(schema, (key, value) => (key === "description" ? undefined : value));
  const describe = ({ name, inputSchema: { properties = {}, required = [] } }) => {
    const parameters = Object.entries(properties).map(
      ([key, schema]) => `  ${key}${required.includes(key) ? "" : "?"} ${plain(schema)}`,
    );
    return [name, ...parameters.toSorted()].join("\n");
  };
  await expectSurface("tools", tools.map(describe).toSorted());
});

test("the shim's routes", async () => {
  enterScratch();
  const shim = await main.startShim({ command: "node", port: 0, logLevel: "off" });
  onTestFinished(shim.close);
  const describe = async (path) => {
    const refusal = await fetch(shim.url + path, { method: "PATCH" });
    expect(refusal.status).toBe(405);
    return `${path} ${refusal.headers.get("allow")}`;
  };
  const paths = captures(read("src/shim/routes.rs"), /\.route\(\s*"(.*?)"/g).toSorted();
  await expectSurface("routes", await Promise.all(paths.map(describe)));
});

test("the package, the crate and the plugin have one version", async () => {
  const manifest = JSON.parse(read("manifest.json"));
  expect(main.default.manifest).toEqual(manifest);
  expect([manifest.version, manifest.runtime.version]).toEqual([version, version]);
  expect((await enterScratch().command(["--version"])).stdout).toBe(`fusion-hermes ${version}\n`);
});

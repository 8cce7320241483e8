/** The manual's examples, run as a reader would run them. */

import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { program } from "../testkit/programs.js";
import { root } from "../scripts/lib/project.js";
import { configureWorkers } from "../testkit/clis.js";
import { startProvider } from "../testkit/provider.js";
import { cases, makeWorld, over, shell } from "../testkit/world.js";

const run = promisify(execFile);
const PAGES = ["README.md", ...readdirSync(join(root, "docs")).map((name) => `docs/${name}`)];
const read = (page) => readFileSync(join(root, page), "utf8");
const blocks = (page, language) =>
  [...read(page).matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, "gms"))].map(([, code]) => code);

/** A project that has installed this package, beside Hermes and the coding CLIs. */
async function makeReader(version?) {
  const clis = ["claude", "codex"].map((name) => [name, program(name)]);
  const world = await makeWorld(version, { isPriced: true });
  const model = await startProvider(() => "Done.");
  onTestFinished(() => model.close());
  Object.assign(process.env, configureWorkers(world.home, model.url));
  for (const [name, path] of [...clis, ["fusion-hermes", join(root, "bin/fusion-hermes.js")]])
    symlinkSync(path, join(world.bin, name));
  const installed = world.file("node_modules/@fusion-plugin-examples/hermes-runtime");
  mkdirSync(dirname(installed), { recursive: true });
  symlinkSync(root, installed);
  return world;
}

const examplesOf = (pages) =>
  pages.flatMap((page) => blocks(page, "js").map((code, index) => [index + 1, page, code]));

async function runExample(world, code) {
  writeFileSync(world.file("example.mjs"), code);
  const { stdout, stderr } = await run(process.execPath, ["example.mjs"], { cwd: world.project });
  expect(stderr).toBe("");
  return stdout;
}

test.each(over("chat"))("the README's example runs on %s over %s", async (version, transport) => {
  const world = await makeReader(version);
  process.env.HERMES_TRANSPORT = transport;
  world.script(shell("npm test; touch tested"), '{"failing": ["sum"]}', shell("touch other"), "Fixed.");
  const [code, ...others] = blocks("README.md", "js");
  expect(await runExample(world, code)).toMatch(/^\[ 'sum' \] 0\.016[78]\d*\nFixed\.$/);
  expect([world.has("tested"), world.has("other"), others]).toEqual([true, false, []]);
});

test.each(examplesOf(cases([], PAGES.slice(1))))("example %i of %s runs", async (_index, _page, code) => {
  await runExample(await makeReader(), code);
});

const commands = new Set(
  PAGES.flatMap((page) => blocks(page, "sh"))
    .flatMap((code) => code.split("\n"))
    .filter((line) => line.startsWith("fusion-hermes"))
    .map((line) => line.split("#")[0].trim()),
);

test("the manual's commands and examples are found", () => {
  expect(commands.size).toBeGreaterThan(5);
  expect(examplesOf(["docs/api.md"])).not.toEqual([]);
});

const first = [...commands].filter((command) => /^fusion-hermes (setup|shim)$/.test(command));
test.each([["the first", first], ...cases([], [["all", [...commands]]])])(
  "%s fusion-hermes commands run",
  { timeout: 600_000 },
  async (_, list) => {
    const world = await makeReader();
    expect(list).not.toEqual([]);
    for (const command of list) {
      // A server is given a free port, and is stopped once it has printed its address.
      const running = run(
        "/bin/sh",
        ["-c", `exec ${command}${command.includes(" shim") ? " --port 0" : ""}`],
        {
          cwd: world.project,
        },
      );
      running.child.stdin.end("y\n");
      running.child.stdout.on(
        "data",
        (text) => / shim(?! --doctor)/.test(command) && text.includes("http://") && running.child.kill(),
      );
      expect((await running).stdout, command).not.toBe("");
    }
  },
);

test.each(PAGES)("each link in %s leads somewhere", (page) => {
  const anchors = (file) =>
    [...read(file).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replaceAll(" ", "-")
        .replaceAll(/[^\w-]/g, ""),
    );
  const broken = [...read(page).matchAll(/\]\((?!https:)([^#)]*)#?([^)]*)\)/g)].filter(([, path, anchor]) => {
    const file = path ? join(dirname(page), path) : page;
    return !existsSync(join(root, file)) || (anchor && !anchors(file).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});

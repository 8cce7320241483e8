/** Running `setup` again repairs the shim and the workers, and a setup that fails changes nothing. */

import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { root } from "../../scripts/lib/project.js";
import { makeWorld } from "../../testkit/world.js";

async function prepare() {
  const world = await makeWorld();
  const place = (name: string) => join(world.hermesHome, name);
  const [config, plugin] = [place("config.yaml"), place("plugins/hermes-shim")];
  const read = (path: string) => fs.readFileSync(path, "utf8");
  const setup = (...flags: string[]) => world.command(["setup", "--yes", ...flags]);
  const settings = () => JSON.parse(read(join(plugin, "settings.json")));
  /** The text of the config, of its backups, and of the shim's files. */
  const snapshot = () =>
    fs
      .readdirSync(world.hermesHome, { recursive: true, encoding: "utf8" })
      .filter((name) => /^config|hermes-shim\//.test(name) && fs.statSync(place(name)).isFile())
      .map((name) => [name, read(place(name))]);
  return { ...world, place, config, plugin, text: () => read(config), setup, settings, snapshot };
}

const SHIM = ["--shim", "--command=cat"];

test("after Node and the CLI have moved, a plain `setup` mends the shim and the workers", async () => {
  const { root: scratch, bin, command, setup, settings, text } = await prepare();
  const moved = join(scratch, "moved");
  fs.symlinkSync("/bin/cat", join(bin, "my-cli"));
  await setup("--workers", "--shim", "--command=my-cli");
  const [before, { options }] = [text(), settings()];
  fs.renameSync(bin, moved);
  process.env.PATH = process.env.PATH!.replace(bin, moved);

  const { stdout } = await command(["doctor"]);
  expect(stdout.match(/(?<=^fail +)\w+(?= +.*node is gone)/gim)).toEqual(["shim", "workers"]);
  expect(await setup()).toMatchObject({ code: 0 });
  expect(text()).toBe(before.replace(join(bin, "node"), join(moved, "node")));
  expect(settings().launcher[0]).toBe(join(moved, "node"));
  expect(settings().options).toEqual({ ...options, command: join(moved, "my-cli") });
  expect((await setup("--workers")).stdout).toContain("Nothing to change");
});

test("a `workers` entry that the user has added to keeps all but its dead paths", async () => {
  const { bin, config, setup, text } = await prepare();
  const entry = (node: string, script: string) =>
    `mcp_servers:\r\n  workers:\r\n    command: ${node} # Mine\r\n    args: [${script}, mcp, --allow, make]\r\n`;
  fs.writeFileSync(config, entry("/gone/node", "'/gone/bin/fusion-hermes.js'"));
  expect(await setup("--workers")).toMatchObject({ code: 0 });
  expect(text()).toContain(entry(`"${join(bin, "node")}"`, `"${join(root, "bin/fusion-hermes.js")}"`));
});

test.each([
  ["is read-only", ({ config }) => fs.chmodSync(config, 0o400)],
  ["is not YAML", ({ config }) => fs.appendFileSync(config, "broken: [\n")],
  [
    "disables the plugin",
    ({ config, text }) => fs.writeFileSync(config, `${text()}  disabled: [hermes-shim]\n`),
  ],
])("a second `setup --shim` changes nothing if the config %s", async (_, spoil) => {
  const world = await prepare();
  await world.setup(...SHIM);
  spoil(world);
  const before = world.snapshot();
  expect(await world.setup("--shim", "--command=echo", "--model=big")).toMatchObject({ code: 1 });
  expect(world.snapshot()).toEqual(before);
});

test("the config is put back when the plugin cannot be written", async () => {
  const { place, setup, snapshot } = await prepare();
  fs.mkdirSync(place("plugins"));
  fs.writeFileSync(place("plugins/hermes-shim"), "in the way");
  const before = snapshot();
  expect(await setup(...SHIM)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("could not install"),
  });
  expect(snapshot()).toEqual(before);
});

test("the next `setup --shim` finishes one that was cut short after any of its files", async () => {
  const { place, plugin, setup, snapshot } = await prepare();
  await setup(...SHIM);
  const whole = snapshot();
  const files = [".fusion-hermes.json", "ports.json", "windows.py", "__init__.py", "plugin.yaml"];
  const written = [
    ...files.map((name) => join(plugin, name)),
    place("hermes-shim/auth.json"),
    join(plugin, "settings.json"),
  ];
  for (const count of written.keys()) {
    for (const path of written.slice(count)) fs.rmSync(path);
    expect(await setup(...SHIM)).toMatchObject({ code: 0 });
    expect(snapshot()).toEqual(whole);
  }
});

test("setups that run at once keep each other's changes", async () => {
  const { setup, settings, text } = await prepare();
  await setup(...SHIM);
  const changes = [["--shim", "--command=echo"], ["--shim", "--fallback-command=cat"], ["--workers"]];
  const ends = await Promise.all(changes.map((flags) => setup(...flags)));
  expect(ends.map(({ code }) => code)).toEqual([0, 0, 0]);
  const { command, fallbackCommand, port, apiKey } = settings().options;
  expect(`${command} ${fallbackCommand}`).toMatch(/echo .*cat$/);
  expect(text()).toContain(`:${port}/v1","api_key":"${apiKey}"`);
  expect(text()).toContain("workers:");
});

test("the first release's settings keep their address and options, and lose the profile's path", async () => {
  const { plugin, setup, settings } = await prepare();
  await setup(...SHIM);
  const options = { ...settings().options, timeout: 7 };
  const cachePath = "/old/profiles/name/plugins/hermes-shim/cache.sqlite";
  const released = { ...settings(), sharedVariables: ["MINE"], options: { ...options, cachePath } };
  fs.writeFileSync(join(plugin, "settings.json"), `\ufeff${JSON.stringify(released)}\r\n`);
  fs.rmSync(join(plugin, "ports.json"));
  expect(await setup("--shim")).toMatchObject({ code: 0 });
  expect(settings()).toEqual({ ...released, options });
});

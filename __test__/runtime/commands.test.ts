import { execFile } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { enterScratch, makeWorld } from "../../testkit/world.js";

test("`chat` prints the exact reply, and resumes from a piped prompt", async () => {
  const world = await makeWorld();
  world.script("a\tb", { error: [401, "Bad key"] });
  const first = await world.command(["chat", "--", "--help", "me"]);
  expect(first).toEqual({ code: 0, stdout: "a\tb\n", stderr: expect.stringMatching(/^session_id: \S+\n$/) });
  const second = await world.command(["chat", "--resume", first.stderr.split(/\s/)[1]], { input: "Again\n" });
  expect(second).toMatchObject({ code: 1, stdout: "", stderr: expect.stringMatching(/error: .*Bad key/) });
  expect(world.said("user")).toEqual(["--help me", "Again"]);
  expect(await world.command(["chat", "--resume", "gone", "Hi"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Session not found"),
  });
});

describe("`setup`, on a Hermes that cannot be handed the companion", () => {
  function prepare(yaml?) {
    const scratch = enterScratch();
    scratch.fake("");
    const config = join(scratch.hermesHome, "config.yaml");
    if (yaml !== undefined) fs.writeFileSync(config, yaml);
    const tree = () => fs.readdirSync(scratch.hermesHome, { recursive: true }).toSorted();
    return { ...scratch, config, tree, text: () => fs.readFileSync(config, "utf8") };
  }

  test("shows its changes, and makes them only after a yes", async () => {
    const { command, tree, text } = prepare("a: 1\n");
    const declined = await command(["setup"], { input: "\n" });
    expect(declined).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/skills\/fusion.*plugins\/fusion.*- fusion.*Go ahead\?/s),
    });
    expect(tree()).toEqual(["config.yaml"]);
    expect(await command(["setup"], { input: "Y\r\n" })).toMatchObject({ code: 0 });
    expect(text()).toBe("a: 1\nplugins:\n  enabled:\n    - fusion\n");
  });

  test("keeps every other byte, the mode and the link, changes nothing twice, and can be undone", async () => {
    const yaml = "\ufeff# Mine\r\nplugins:\r\n  enabled:  # none yet\r\nmodel: {default: x}";
    const { command, config, project, tree, text } = prepare();
    const real = join(project, "dotfile.yaml");
    fs.writeFileSync(real, yaml, { mode: 0o640 });
    fs.symlinkSync(real, config);

    await command(["setup", "--yes"]);
    expect(text()).toBe(yaml.replace("yet\r\n", "yet\r\n    - fusion\r\n"));
    expect([fs.lstatSync(config).isSymbolicLink(), fs.statSync(real).mode & 0o777]).toEqual([true, 0o640]);
    expect(fs.readFileSync(`${real}.fusion.bak`, "utf8")).toBe(yaml);

    const before = [tree(), fs.readdirSync(project), fs.statSync(real).mtimeMs];
    expect(await command(["setup"])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("Nothing to change"),
    });
    expect([tree(), fs.readdirSync(project), fs.statSync(real).mtimeMs]).toEqual(before);

    expect(await command(["setup", "--undo", "--yes"])).toMatchObject({ code: 0 });
    expect([text(), tree()]).toEqual([yaml, ["config.yaml", "plugins", "skills"]]);
  });

  test.each(["plugins: [a]\n", "model: [\n"])("leaves %j alone, and gives the lines to add", async (yaml) => {
    const { command, text } = prepare(yaml);
    expect(await command(["setup", "--yes"])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/left alone.*plugins:\s+enabled:\s+- fusion/s),
    });
    expect(text()).toBe(yaml);
  });

  test("does not touch a plugin of the user's that has the name", async () => {
    const { command, hermesHome, text } = prepare("a: 1\n");
    const own = join(hermesHome, "plugins/fusion/__init__.py");
    fs.mkdirSync(join(own, ".."), { recursive: true });
    fs.writeFileSync(own, "mine");
    expect(await command(["setup", "--yes"])).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("another plugin"),
    });
    await command(["setup", "--undo", "--yes"]);
    expect([fs.readFileSync(own, "utf8"), text()]).toEqual(["mine", "a: 1\n"]);
  });

  test("takes one profile or all, under HERMES_HOME, and keeps the copies of the companion current", async () => {
    const { command, project } = prepare();
    process.env.HERMES_HOME = project;
    const folders = [project, ...["a", "b"].map((name) => join(project, "profiles", name))];
    for (const folder of folders) fs.mkdirSync(folder, { recursive: true });
    const modules = folders.map((folder) => join(folder, "plugins/fusion/__init__.py"));
    await command(["setup", "--yes", "--profile", "b"]);
    expect(modules.map(fs.existsSync)).toEqual([false, false, true]);
    expect(await command(["setup", "--yes", "--profile", "c"])).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("no such profile"),
    });

    await command(["setup", "--yes", "--all-profiles"]);
    fs.writeFileSync(modules[1], "# from an earlier release");
    await command(["setup", "--yes", "--all-profiles"]);
    expect(new Set(modules.map((module) => fs.readFileSync(module, "utf8"))).size).toBe(1);
  });

  test.each([
    "{ command: python, args: [mine.py] }",
    "{ command: node, args: [/x/bin/fusion-hermes.js, mcp, --allow, make], timeout: 3660 }",
  ])("neither replaces nor removes a `workers` server of the user's: %s", async (server) => {
    const yaml = `mcp_servers:\n  workers: ${server}\nplugins: { enabled: [other] }\n`;
    const { command, text } = prepare(yaml);
    for (const flags of [["--workers"], ["--undo", "--workers"], ["--undo"]]) {
      expect(await command(["setup", "--yes", ...flags])).toMatchObject({
        code: 0,
        stdout: expect.stringContaining("is your own, and stays"),
      });
    }
    expect(text()).toBe(yaml);
  });

  describe("--shim", () => {
    const yaml = "model: # Mine\r\n  default: x # the best\r\nagent: {}\r\n";
    const shim = ["setup", "--yes", "--shim", "--command", "node"];

    test("sets the user's model aside, prints no key, changes nothing twice, and can be undone", async () => {
      const { command, text, tree, hermesHome } = prepare(yaml);
      const { code, stdout } = await command(shim);
      const path = join(hermesHome, "plugins/hermes-shim/settings.json");
      const { port, apiKey } = JSON.parse(fs.readFileSync(path, "utf8")).options;
      expect([code, stdout.includes(apiKey), fs.statSync(path).mode & 0o777]).toEqual([0, false, 0o600]);
      expect(text()).toContain(yaml.replace("model", "model_before_shim"));
      expect(text()).toContain(`"base_url":"http://127.0.0.1:${port}/v1","api_key":"${apiKey}"`);
      expect((await command(shim)).stdout).toContain("Nothing to change");

      await command([...shim, "--model", "big"]);
      expect(text().match(/^model: .*/gm)).toEqual([expect.stringMatching(`${apiKey}.*"default":"big"`)]);
      await command(["setup", "--yes", "--undo", "--shim"]);
      expect(text()).toBe(`${yaml}plugins:\r\n  enabled:\r\n    - fusion\r\n`);
      await command(shim);
      await command(["setup", "--yes", "--undo"]);
      expect([text(), tree().filter((name) => name.includes("/"))]).toEqual([yaml, []]);
    });

    test("leaves a model that the user has chosen since", async () => {
      const { command, text, config } = prepare(yaml);
      await command(shim);
      fs.writeFileSync(config, text().replace(/^model: .*/m, "model: later"));
      expect(await command(shim)).toMatchObject({ code: 1, stdout: expect.stringContaining("Take one out") });
      await command(["setup", "--yes", "--undo"]);
      expect(text()).toBe(`${yaml.replace("model", "model_before_shim")}model: later\r\n`);
    });

    test("changes nothing for a CLI that is not there", async () => {
      const { command, tree } = prepare(yaml);
      expect(await command(["setup", "--yes", "--shim", "--command", "no-such-cli"])).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(/no-such-cli.*install/),
      });
      expect(tree()).toEqual(["config.yaml"]);
    });
  });

  test("--workers registers a server that Hermes can reach", async () => {
    const world = await makeWorld();
    const config = () => fs.readFileSync(join(world.hermesHome, "config.yaml"), "utf8");
    const before = config();
    expect(await world.command(["setup", "--yes", "--workers"])).toMatchObject({ code: 0 });
    const { stdout } = await promisify(execFile)(world.binaryPath, ["mcp", "test", "workers"]);
    expect(stdout).toContain("claude_delegate");
    await world.command(["setup", "--yes", "--workers", "--undo"]);
    expect(config()).toBe(before);
  });
});

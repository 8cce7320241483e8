import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import * as api from "../../dist/index.js";
import { hermes } from "../../testkit/programs.js";
import { root } from "../../scripts/lib/project.js";
import { FURTHER } from "../../testkit/matrix.js";
import { VERSIONS, enterScratch, makeWorld } from "../../testkit/world.js";

const DEFAULTS = { binaryPath: "hermes", maxTurns: 12, yolo: false, cliTimeoutMs: 300_000 };
const read = (file) => readFileSync(join(root, file), "utf8");

test("the plugin, its manifest and the package agree", async () => {
  const { manifest, runtime } = api.default;
  expect(manifest).toEqual(JSON.parse(read("manifest.json")));
  expect(JSON.parse(read("package.json")).version).toBe(manifest.version);
  enterScratch();
  const adapter = await runtime.factory({ settings: { provider: "nous", model: "m" } });
  expect([adapter.id, adapter.name, adapter.describeModel()]).toEqual([
    "hermes",
    "Hermes Runtime",
    "hermes/nous/m",
  ]);
});

test("a setting outranks a variable, and an untouched card counts as unset", () => {
  enterScratch();
  delete process.env.HERMES_COLD_START;
  const card = {
    binaryPath: "",
    model: "",
    provider: "auto",
    profile: "",
    maxTurns: NaN,
    other: { ignored: 1n },
  };
  expect(api.resolveCliSettings(card)).toStrictEqual({
    ...DEFAULTS,
    model: undefined,
    provider: undefined,
    profile: undefined,
  });
  Object.assign(process.env, {
    HERMES_BIN: "/a",
    HERMES_MODEL_ID: "b",
    HERMES_YOLO: "true",
    HERMES_TRANSPORT: "ACP",
  });
  expect(api.resolveCliSettings({ model: " c " })).toEqual({
    ...DEFAULTS,
    binaryPath: "/a",
    model: "c",
    yolo: true,
    transport: "acp",
  });
});

test("the arguments have their documented order", () => {
  expect(
    api.buildHermesArgs("hi", { ...DEFAULTS, model: "m", provider: "p", yolo: true }, "id").join(" "),
  ).toBe("chat -q hi -Q --source tool --resume id -m m --provider p --max-turns 12 --yolo");
});

test("output without an id is an error that shows it", () => {
  expect(api.parseHermesOutput("\u001b[1mHi\r\n", "session_id: local-1f\n")).toEqual({
    body: "Hi",
    sessionId: "local-1f",
  });
  expect(() => api.parseHermesOutput("out", "err")).toThrow(
    "hermes: missing session_id in output.\nout\nerr",
  );
});

test("a profile's name cannot leave the Hermes home", async () => {
  const { hermesHome } = enterScratch();
  expect(["", "default", "Work"].map(api.resolveHermesHome)).toEqual([
    hermesHome,
    hermesHome,
    join(hermesHome, "profiles/work"),
  ]);
  expect(() => api.resolveHermesHome("../x")).toThrow(expect.objectContaining({ code: "PROFILE" }));
  expect(api.installFusionSkillIntoHermesHome({ profile: "../x" })).toMatchObject({ outcome: "warning" });
});

test("Windows finds a batch file and runs it through the command processor", async () => {
  const windows = {
    platform: "win32",
    env: { ComSpec: "C:\\cmd.exe" },
    runWhere: () => "C:\\bin\\hermes\r\nC:\\bin\\hermes.cmd\r\n",
  };
  expect(await api.resolveHermesLaunch("hermes", ["a & b"], windows)).toEqual({
    command: "C:\\cmd.exe",
    args: ["/d", "/s", "/c", '"C:\\bin\\hermes.cmd "a ^& b""'],
    windowsVerbatimArguments: true,
    resolvedBinaryPath: "C:\\bin\\hermes.cmd",
  });
  expect(await api.resolveHermesLaunch("hermes", ["a"], { platform: "linux" })).toEqual({
    command: "hermes",
    args: ["a"],
  });
});

describe.each(VERSIONS)("Hermes %s", (version) => {
  test("is found where its installer puts it, and gives its version", async () => {
    const binary = hermes(version);
    const { home } = enterScratch();
    expect(await api.probeHermesBinary()).toMatchObject({
      available: false,
      reason: "`hermes` not found on PATH",
    });
    mkdirSync(join(home, ".local/bin"), { recursive: true });
    symlinkSync(binary, join(home, ".local/bin/hermes"));
    expect(await api.probeHermesBinary({ timeoutMs: 60_000 })).toEqual({
      available: true,
      binaryPath: join(home, ".local/bin/hermes"),
      version: expect.stringMatching(
        version === FURTHER ? /^Hermes Agent v\d/ : new RegExp(`^Hermes Agent v${version} \\S+$`),
      ),
      probeDurationMs: expect.any(Number),
    });
  });

  test("lists profiles whatever their names", async () => {
    const world = await makeWorld(version);
    const [name, model] = [
      "a-profile-with-a-very-long-name",
      "vendor/a-model-whose-name-is-too-long-to-show",
    ];
    world.addProfile(name, { model: { default: model } });
    writeFileSync(join(world.hermesHome, "active_profile"), name);
    // Releases after 0.19 show a display name, and warn below the table of a token that two profiles share.
    const folder = join(world.hermesHome, "profiles", name);
    writeFileSync(join(folder, "profile.yaml"), "display_name: my work (old)\n");
    for (const home of [world.hermesHome, folder])
      writeFileSync(join(home, ".env"), "TELEGRAM_BOT_TOKEN=1:made-up\n");
    expect(await api.listHermesProfiles({ binaryPath: world.binaryPath, timeoutMs: 60_000 })).toEqual([
      { name: "default", model: "scripted-model", gateway: "stopped", isDefault: false },
      { name, model, gateway: "stopped", isDefault: true },
    ]);
    await expect(api.listHermesProfiles()).rejects.toThrow(
      'hermes profile list failed: binary not found at "hermes"',
    );
  });
});

test("the probe does not wait for the update check, and its cache notices every change", async () => {
  const scratch = enterScratch();
  const python = join(scratch.root, "venv/bin/python");
  mkdirSync(join(python, ".."), { recursive: true });
  symlinkSync(process.execPath, python);
  const install = (version) => {
    const body = `fs.appendFileSync("${scratch.file("runs")}", "."); console.log("Hermes Agent v${version}"); setTimeout(() => {}, 600_000);`;
    const path = scratch.fake(body);
    writeFileSync(path, readFileSync(path, "utf8").replace(process.execPath, python));
  };
  const probe = () => api.probeHermesBinary({ timeoutMs: 60_000 });

  install("1");
  expect([(await probe()).version, (await probe()).version, scratch.read("runs")]).toEqual([
    "Hermes Agent v1",
    "Hermes Agent v1",
    ".",
  ]);
  install("22");
  expect((await probe()).version).toBe("Hermes Agent v22");
  rmSync(python);
  expect(await probe()).toMatchObject({ available: false, reason: expect.stringContaining("interpreter") });
  rmSync(join(scratch.bin, "hermes"));
  expect(await probe()).toMatchObject({ available: false, reason: "`hermes` not found on PATH" });
});

test.each([
  ["setTimeout(() => {}, 600_000)", 300, "Probe timed out after 300ms"],
  ["console.log('v1'); process.exit(3)", 60_000, "hermes --version exited with code 3"],
  ["console.error('No module named x'); process.exit(1)", 60_000, "No module named x"],
])("the probe of `%s` gives its reason", async (body, timeoutMs, reason) => {
  enterScratch().fake(body);
  expect(await api.probeHermesBinary({ timeoutMs })).toMatchObject({ available: false, reason });
});

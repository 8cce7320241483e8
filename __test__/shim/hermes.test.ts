/** The real Hermes, set up with the block that the shim prints, over each real CLI. */

import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { cases } from "../../testkit/matrix.js";
import { type ProgramName, program } from "../../testkit/programs.js";
import { configureHermes } from "../../testkit/scratch.js";
import { type Cli, calling, launch, prepare, serve } from "./support.js";

async function start(cli: Cli, mode: string, hermes: ProgramName = "hermes-0.19.0") {
  const { scratch, provider, options, remove } = await prepare(cli);
  onTestFinished(remove);
  const key = { HERMES_SHIM_API_KEY: "sesame" };
  const shim = await serve(["--command", options.command!], { ...options.env, ...key });

  const path = join(scratch.hermesHome, "config.yaml");
  configureHermes(scratch.hermesHome, "");
  writeFileSync(path, readFileSync(path, "utf8").replace(/^model:.*\n/, ""));
  appendFileSync(path, shim.printed.stdout.replace("api_mode: chat_completions", `api_mode: ${mode}`));
  const chat = (...args: string[]) =>
    launch(
      program(hermes),
      ["chat", "-Q", "-t", "terminal", ...args],
      { ...scratch.env, ...key },
      scratch.project,
    ).ended;
  return { scratch, provider, shim, chat };
}

const MODES = { chat_completions: "/v1/chat/completions", codex_responses: "/v1/responses" };
const CASES = cases<[Cli, string, ProgramName]>(
  [["codex", "codex_responses", "hermes-0.19.0"]],
  [
    ["claude", "chat_completions", "hermes-0.19.0"],
    ["claude", "codex_responses", "hermes-0.19.0"],
    ["codex", "chat_completions", "hermes-0.19.0"],
    ["opencode", "chat_completions", "hermes-0.19.0"],
    ["opencode", "codex_responses", "hermes-0.19.0"],
    ["claude", "chat_completions", "hermes-0.13.0"],
  ],
);

test.each(CASES)("over %s in %s mode, %s finishes a turn with its terminal", async (cli, mode, hermes) => {
  const { provider, shim, chat } = await start(cli, mode, hermes);
  provider.respond = (seen) =>
    seen.raw.includes("sum-42")
      ? "The sum is in."
      : { ...calling(seen, [["terminal", { command: "echo sum-$((40 + 2))" }]]), thinking: "Add." };
  expect(await chat("-q", "Add them up.")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("The sum is in."),
  });
  const second = provider.requests.find(({ raw }) => raw.includes("sum-42"))!;
  expect(second.raw.includes("signed:Add.")).toBe(cli !== "opencode");
  expect(shim.printed.stderr).toContain(MODES[mode]);
  expect(shim.printed.stderr).not.toContain("WARN");
});

test("an overflow makes Hermes compress and carry on", async () => {
  const { provider, chat } = await start("claude", "chat_completions");
  const message = "prompt is too long: 1000001 tokens > 100000 maximum";
  let turns = 0;
  provider.respond = (seen) => {
    if (!seen.body.tools?.length) return "A summary of the work.";
    if (seen.raw.includes("A summary of the work.")) return "Carried on.";
    const command = `seq ${++turns}0000 ${turns}2500`;
    return turns > 6 ? { error: [400, { message }] } : calling(seen, [["terminal", { command }]]);
  };
  expect(await chat("-q", "Count.")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Carried on."),
  });
  expect(turns).toBeGreaterThan(6);
});

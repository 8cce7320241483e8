/** The programs in `examples/`, run as a reader would run them. */

import { execFile } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { root } from "../scripts/lib/project.js";
import { callHost, makeWorld, shell } from "../testkit/world.js";

const run = (name, cwd, input = "") =>
  new Promise((resolve) => {
    const program = [join(root, "examples", name)];
    const child = execFile(process.execPath, program, { cwd }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
    child.stdin.end(input);
  });

test("the review prints its findings, and fails with its verdict", async () => {
  const world = await makeWorld();
  world.script(JSON.stringify({ canMerge: false, findings: [{ file: "a.js", problem: "Off by one." }] }));
  const ended = await run("review.js", world.project, "+ i <= length");
  expect(ended).toEqual({ code: 1, stdout: "a.js: Off by one.\n", stderr: "" });
  expect(world.seen()).toContain("+ i <= length");
});

test("the chat runs only what is approved", async () => {
  const world = await makeWorld();
  world.script(shell("touch yes"), shell("touch no"), "One of two.");
  const stdout = expect.stringMatching(/touch yes.*touch no.*One of two\.\n\(30 tokens written\)/s);
  expect(await run("chat.js", world.project, "Go.\ny\nn\n")).toEqual({ code: 0, stdout, stderr: "" });
  expect(["yes", "no"].map(world.has)).toEqual([true, false]);
});

test("the tool answers the model", async () => {
  const world = await makeWorld();
  world.script(callHost("count_stock", { item: "bolts" }), "Yes, 120.");
  expect(await run("tool.js", world.project)).toEqual({ code: 0, stdout: "Yes, 120.\n", stderr: "" });
  expect(world.said("tool")).toEqual([expect.stringContaining("120 in stock")]);
});

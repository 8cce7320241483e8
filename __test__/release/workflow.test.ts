import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { root } from "../../scripts/lib/project.js";
import { PLATFORMS } from "../../scripts/lib/targets.js";

test("the workflow builds each target that a release needs", () => {
  const workflow = readFileSync(join(root, ".github/workflows/release.yml"), "utf8");
  const built = [...workflow.matchAll(/\{ target: ([\w-]+)/g)].map(([, target]) => target);
  expect(built).toEqual([...PLATFORMS.keys()]);
});

/** A lockfile that is written behind a mirror can name it, and then installs nowhere else. */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { root } from "../../scripts/lib/project.js";

const read = (file) => readFileSync(join(root, file), "utf8");

test("package-lock.json holds no download address", () => {
  expect(read("package-lock.json").match(/"resolved": .*/g)).toBeNull();
});

test("Cargo.lock names no source but crates.io", () => {
  const sources = new Set(read("Cargo.lock").match(/^source = .*/gm));
  expect([...sources]).toEqual(['source = "registry+https://github.com/rust-lang/crates.io-index"']);
});

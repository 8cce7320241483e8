/**
 * `npm run lint:platforms`: what Linux can tell about the other platforms. It type-checks the crate
 * for each of them with the oldest Rust that `Cargo.toml` allows, and checks the workflows.
 */

import { delimiter, join } from "node:path";
import { fromCondaForge } from "../testkit/programs.js";
import { announce, minimumRust, root, run } from "./lib/project.js";

const LINUX = "x86_64-unknown-linux-gnu";
/** No code depends on the processor, so one target stands for each system. */
const TARGETS = ["x86_64-pc-windows-msvc", "x86_64-apple-darwin", LINUX];

const rust = `${minimumRust()}.0`;
const packages = [
  `rust=${rust}`,
  ...TARGETS.map((target) => `rust-std-${target}=${rust}`),
  "actionlint=1.7.12",
];
// Without its dependencies, Rust links with the system's C compiler.
const tools = fromCondaForge("platforms", packages, ["--no-deps"]);

announce("Checking the workflows");
run(join(tools, "bin/actionlint"), []);

const noC = join(root, "scripts/lib/no-c.sh");
const env = {
  ...process.env,
  PATH: [join(tools, "bin"), process.env.PATH].join(delimiter),
  CARGO_TARGET_DIR: join(root, "target/platforms"),
  RUSTFLAGS: "--deny warnings",
  CC: noC,
  AR: noC,
};
for (const target of TARGETS) {
  announce(`Checking the Rust for ${target}, with Rust ${rust}`);
  run("cargo", ["check", "--locked", "--all-targets", "--target", target], { env });
}

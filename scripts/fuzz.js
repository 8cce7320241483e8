/** `npm run fuzz [-- --seconds N] [TARGET...]`: runs each fuzz target for a while, by default 20 s. */

import { readdirSync } from "node:fs";
import { join, parse } from "node:path";
import { parseArgs } from "node:util";
import { installOnce } from "../testkit/programs.js";
import { announce, root, run } from "./lib/project.js";

const CARGO_FUZZ = "cargo-fuzz@0.13.2";

const { values, positionals } = parseArgs({
  options: { seconds: { type: "string", default: "20" } },
  allowPositionals: true,
});
const all = readdirSync(join(root, "fuzz/fuzz_targets")).map((file) => parse(file).name);

const tools = installOnce("cargo-fuzz", CARGO_FUZZ, (folder) => {
  announce(`Installing ${CARGO_FUZZ} into .cache/cargo-fuzz`);
  run("cargo", ["install", "--debug", "--locked", "--root", folder, CARGO_FUZZ]);
});

// Sanitizers need a nightly Rust, and have little to find in parsers without `unsafe`.
const build = ["--dev", "--sanitizer", "none"];
// Fast enough to fuzz, and much quicker to build than a release.
const env = { ...process.env, CARGO_PROFILE_DEV_OPT_LEVEL: "1", CARGO_TARGET_DIR: join(root, "target/fuzz") };
const limits = [`-max_total_time=${values.seconds}`, "-timeout=10", "-len_control=0", "-max_len=1024"];
for (const target of positionals.length > 0 ? positionals : all) {
  announce(`Fuzzing ${target}`);
  run(join(tools, "bin/cargo-fuzz"), ["run", ...build, target, "--", ...limits], { env });
}

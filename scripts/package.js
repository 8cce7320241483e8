/**
 * `npm run package [-- TARGET]`: builds the addon that a release has for one of Rust's targets, by
 * default this machine's, and packs it into `target/tarballs`.
 */

import { join } from "node:path";
import { buildQuickly } from "./lib/build.js";
import { announce, hostTarget, root } from "./lib/project.js";
import { packForPlatform } from "./lib/tarballs.js";
import { PLATFORMS, buildAddon } from "./lib/targets.js";

const target = process.argv[2] ?? hostTarget();
const platform = PLATFORMS.get(target);
if (!platform) {
  console.error(
    `A release has no addon for ${target}. The targets are: ${[...PLATFORMS.keys()].join(", ")}.`,
  );
  process.exit(2);
}

// The loader and the types come from an addon that this machine can load.
buildQuickly();
announce(`Building the addon of a release for ${target}. A first build takes about 7 minutes`);
console.log(packForPlatform(platform, buildAddon(target), join(root, "target/tarballs")));

/** `npm run build`. With `--debug` the addon is not optimised, and builds several times faster. */

import { build } from "./lib/build.js";

build({ debug: process.argv.includes("--debug") });

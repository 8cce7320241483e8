/** `npm run bench [-- NAME...]`: runs the files of `bench/`, each in a process of its own. */

import { readdirSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { join } from "node:path";
import { build } from "./lib/build.js";
import { root, run } from "./lib/project.js";

const wanted = process.argv.slice(2);
const files = readdirSync(join(root, "bench")).filter((file) => file.endsWith(".bench.js"));

build();
console.log(`${availableParallelism()} × ${cpus()[0]?.model}, ${process.platform}, Node ${process.version}`);
for (const file of files) {
  const name = file.replace(".bench.js", "");
  if (wanted.length > 0 && !wanted.includes(name)) continue;
  console.log(`\n${name}`);
  run(process.execPath, ["--expose-gc", join("bench", file)], { stdio: "inherit" });
}

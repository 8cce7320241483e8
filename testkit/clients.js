/** The client libraries that the shim is tested with, pinned and installed into the project's cache. */

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { run, windows } from "../scripts/lib/project.js";
import { installOnce, python } from "./programs.js";

const NODE = {
  ai: "7.1.5",
  "@ai-sdk/openai": "4.0.133",
  "@anthropic-ai/sdk": "1.25.0",
  "@langchain/core": "1.5.1",
  "@langchain/openai": "1.8.5",
  zod: "4.6.7",
};
const PYTHON = ["anthropic==2.25.0", "langchain-openai==1.8.11", "openai==3.76.1"];

/** The module of each Node library, by the name of its package. */
export async function nodeClients() {
  const folder = installOnce("node-clients", NODE, (target) => {
    mkdirSync(target);
    writeFileSync(join(target, "package.json"), JSON.stringify({ type: "module", dependencies: NODE }));
    run("npm", ["install", "--prefix", target, "--ignore-scripts"], { cwd: target });
    const exports = Object.keys(NODE).map((name) => `"${name}": await import("${name}")`);
    writeFileSync(join(target, "index.js"), `export default { ${exports.join(", ")} };`);
  });
  return (await import(pathToFileURL(join(folder, "index.js")).href)).default;
}

/** An interpreter that has the Python libraries. */
export function pythonWithClients() {
  const interpreter = windows ? "Scripts/python.exe" : "bin/python";
  const folder = installOnce("python-clients", PYTHON, (target) => {
    run(python(), ["-m", "venv", target]);
    run(join(target, interpreter), ["-m", "pip", "install", ...PYTHON]);
  });
  return join(folder, interpreter);
}

/**
 * Windows builds of Node, Python and Hermes under Wine 10, from Debian 13. Installing and running it
 * needs root, `debootstrap` and `micromamba`.
 */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdirSync, openSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { announce, run } from "../../scripts/lib/project.js";
import { PROGRAMS, fromCondaForge, installOnce } from "../programs.js";
import { installDebian } from "./debian.js";

/** Wine sees Debian 13's `/usr`. All its processes end with the program, since it has their namespace. */
const NAMESPACES = ["--mount", "--pid", "--fork", "--kill-child", "--mount-proc"];
const START = `mount --bind "$0/usr" /usr && /usr/lib/wine/wine64 "$@"
status=$?
/usr/lib/wine/wineserver64 --kill
exit $status`;

/**
 * The path under which Wine shows a file.
 * @param {string} path
 */
export const onDrive = (path) => `Z:${path.replaceAll("/", "\\")}`;

export function installWine() {
  const debian = installDebian();
  const programs = fromCondaForge("windows", ["python=3.12", "nodejs=20.20.0"], ["--platform=win-64"]);
  // micromamba has put pip there, as for Linux. To Wine that folder is Python's `Lib`.
  rmSync(join(programs, "lib"), { recursive: true, force: true });

  /** The arguments of `unshare` that run a Windows program. @param {string[]} command */
  const args = (...command) => [...NAMESPACES, "sh", "-c", START, debian, ...command];
  /** @param {string} home */
  const variables = (home) => ({
    HOME: home,
    PATH: "/usr/bin:/bin",
    LANG: "C.UTF-8",
    WINEDEBUG: "-all",
    WINEPATH: [programs, join(programs, "Library/bin")].map(onDrive).join(";"),
  });

  const { pip } = PROGRAMS["hermes-0.19.0"];
  const home = installOnce("windows-hermes", pip, (folder) => {
    announce(`Installing ${pip.join(" ")} for Windows into .cache/windows-hermes`);
    mkdirSync(folder);
    const options = { cwd: folder, env: { ...process.env, ...variables(folder) } };
    run("unshare", args(join(programs, "python.exe"), "-m", "venv", "venv"), options);
    run("unshare", args("venv/Scripts/python.exe", "-m", "pip", "install", "--quiet", ...pip), options);
  });
  return {
    /**
     * Runs a Windows program. It writes to files, because Node under Wine cannot write to a pipe of Linux.
     * @param {string[]} command
     * @param {string} cwd
     * @param {Record<string, string>} env
     */
    async run(command, cwd, env) {
      const files = ["stdout", "stderr"].map((name) => join(cwd, name));
      const outputs = files.map((file) => openSync(file, "w"));
      const options = { cwd, env: { ...variables(home), ...env } };
      const child = spawn("unshare", args(...command), { ...options, stdio: ["ignore", ...outputs] });
      outputs.forEach(closeSync);
      const [code] = await once(child, "exit");
      const [stdout, stderr] = files.map((file) => readFileSync(file, "utf8"));
      return { code, stdout, stderr };
    },
    node: join(programs, "node.exe"),
    npm: onDrive(join(programs, "node_modules/npm/bin/npm-cli.js")),
    hermes: onDrive(join(home, "venv/Scripts/hermes.exe")),
  };
}

/**
 * The stand-in as Hermes's install script lays it out in a home: a launcher that runs a bare Python
 * with `-I`, a checkout without an environment, and the packages in a third place. The rules are
 * those of hermes_cli/_launchers.py and pm/environments.py.
 */

import { createHash } from "node:crypto";
import { copyFileSync, mkdirSync, readdirSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { MAIN } from "../matrix.js";
import { hermes } from "../programs.js";
import { LATE, execScript } from "./index.js";

/**
 * Returns the path of the `hermes` command, which is `~/.local/bin/hermes`.
 * @param {string} home The user's home.
 * @param {{ version?: string, traits?: readonly string[] }} [options]
 */
export function installByScript(home, { version = MAIN, traits = LATE } = {}) {
  const venv = dirname(dirname(hermes(version)));
  const [pythonName = ""] = readdirSync(join(venv, "lib"));
  const root = join(home, ".hermes");
  const checkout = join(root, "hermes-agent");
  const key = createHash("sha256").update(checkout).digest("hex").slice(0, 16);
  const environment = join(root, "installs", key, "environments/1/venv");
  const python = join(root, "tools/python/bin/python3");
  const launcher = join(checkout, ".hermes/bin/hermes");
  const command = join(home, ".local/bin/hermes");
  for (const folder of [environment, join(checkout, "pm"), ...[python, launcher, command].map(dirname)]) {
    mkdirSync(folder, { recursive: true });
  }

  symlinkSync(realpathSync(join(venv, "bin/python")), python);
  symlinkSync(join(venv, "lib"), join(environment, "lib"));
  copyFileSync(join(venv, "pyvenv.cfg"), join(environment, "pyvenv.cfg"));
  symlinkSync(join(venv, "lib", pythonName, "site-packages/hermes_cli"), join(checkout, "hermes_cli"));
  const files = {
    [join(checkout, "pyproject.toml")]: "",
    [join(checkout, "install-stamp.json")]: JSON.stringify({ baseVersion: "0.23.1" }),
    [join(root, "tools/facts.json")]: JSON.stringify({ packages: { python: { entry: "python" } } }),
    [join(root, "installs", key, "facts.json")]: JSON.stringify({ packages: { venv: { environment } } }),
  };
  for (const [path, text] of Object.entries(files)) writeFileSync(path, text);

  const [kit, given] = [import.meta.dirname, traits.join(",")].map((text) => JSON.stringify(text));
  const start = `import json, os, pathlib, runpy, site, sys
home = pathlib.Path(os.environ.get("HERMES_HOME") or pathlib.Path.home() / ".hermes")
root = home.parents[1] if home.parent.name == "profiles" else home
facts = root / "installs" / "${key}" / "facts.json"
if not facts.exists():
    sys.exit("hermes: this home has no dependencies installed")
environment = json.loads(facts.read_text())["packages"]["venv"]["environment"]
# The Python that the script installs has no packages of its own.
sys.path[:] = [folder for folder in sys.path if not folder.endswith("-packages")]
site.addsitedir(environment + "/lib/${pythonName}/site-packages")
sys.path[:0] = [${kit}, ${JSON.stringify(checkout)}]
sys.argv.insert(1, ${given})
runpy.run_path(${kit} + "/hermes.py", run_name="__main__")
`;
  const runtimeCommand = JSON.stringify(JSON.stringify([python, "-I", "-c", start]));
  const program = `import sys
if sys.argv[1:2] == ["--print-runtime-command"]:
    print(${runtimeCommand})
    sys.exit(0)
${start}`;
  writeFileSync(launcher, execScript([python, "-I", "-c", program]), { mode: 0o755 });
  writeFileSync(command, execScript([launcher]), { mode: 0o755 });
  return command;
}

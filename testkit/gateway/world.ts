/** A world whose Hermes is the stand-in with a gateway, with the means to look into that gateway. */

import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { configureHermes } from "../scratch.js";
import { GATEWAY, makeWorld } from "../world.js";
import { type Fault, LATE, gatewayHermes, setFaults } from "./index.js";

export async function makeGateway({ traits = LATE as string[], ...options } = {}) {
  const world = await makeWorld(GATEWAY, { install: () => gatewayHermes(traits), ...options });
  const lines = (name) => readFileSync(join(world.hermesHome, name), "utf8").trim().split(/ ?\n/);
  return {
    ...world,
    hermes: (...args) => promisify(execFile)(world.binaryPath, args, { cwd: world.project }),
    pid: () => Number(lines("gateway.pid")[0]),
    /** The first two words of each command line that Hermes was run with. */
    commands: () => lines("commands.log"),
    /** Each call that the gateway has had, with the operation of a `session.mutate`. */
    methods: () => lines("methods.log"),
    fail: (...faults: Fault[]) => setFaults(world.hermesHome, ...faults),
    /** Replaces `config.yaml`. The companion stays enabled. */
    configure: (config) =>
      configureHermes(world.hermesHome, world.url, {
        plugins: { enabled: ["fusion"] },
        ...config,
        agent: { environment_probe: false, ...config.agent },
      }),
  };
}

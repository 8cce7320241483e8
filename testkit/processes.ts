import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, readdirSync } from "node:fs";

/** The command lines of the living processes whose environment mentions `text`, such as a scratch home. */
export function processesWith(text: string): { pid: number; command: string }[] {
  const all = existsSync("/proc/self") ? fromProc() : fromPs();
  return all
    .filter(({ pid, environment }) => pid !== process.pid && environment.includes(text))
    .map(({ pid, command }) => ({ pid, command }));
}

function fromProc() {
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .flatMap((pid) => {
      try {
        const read = (file) => readFileSync(`/proc/${pid}/${file}`, "utf8").replaceAll("\0", " ").trim();
        return [{ pid: Number(pid), command: read("cmdline"), environment: read("environ") }];
      } catch {
        return []; // It ended meanwhile, or is another user's.
      }
    });
}

function fromPs() {
  return execFileSync("/bin/ps", ["-AEww", "-o", "pid=,command="], { encoding: "utf8", env: {} })
    .split("\n")
    .map((line) => ({ pid: parseInt(line), command: line, environment: line }));
}

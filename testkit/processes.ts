import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, readdirSync, readlinkSync } from "node:fs";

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

/** The children of this process that have ended and were never waited for. */
export function zombies(): string[] {
  const lines = execFileSync("/bin/ps", ["-A", "-o", "ppid=,stat=,pid="], { encoding: "utf8", env: {} });
  return lines.split("\n").filter((line) => new RegExp(`^ *${process.pid} +Z`).test(line));
}

/** The working folder of a process. */
export function folderOf(pid: number): string {
  if (existsSync("/proc/self")) return readlinkSync(`/proc/${pid}/cwd`);
  const fields = execFileSync("/usr/sbin/lsof", ["-a", "-p", `${pid}`, "-d", "cwd", "-Fn"], { env: {} });
  return `${fields}`.trim().split("\nn").at(-1);
}

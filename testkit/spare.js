/** Finds the spare that this process keeps. */

import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";

/** What a spare has on its command line, also once it has become Hermes. */
export const SPARE = "fusion_spare.wait";

/** The id of the spare, once it has been still for longer than it pauses between its steps. No session may be open. */
export async function readySpare() {
  for (let earlier = ""; ; await sleep(1200)) {
    const columns = ["-Aww", "-o", "pid=,ppid=,stat=,rss=,command="];
    const rows = execFileSync("/bin/ps", columns, { encoding: "utf8", env: {} }).split("\n");
    const row = rows.find((each) => each.includes(SPARE) && each.includes(` ${process.pid} S`)) ?? "";
    const pid = parseInt(row);
    const isAlone = !rows.some((each) => each.trim().split(/ +/)[1] === `${pid}`);
    if (row && row === earlier && isAlone) return { pid, kilobytes: Number(row.trim().split(/ +/)[3]) };
    earlier = row;
  }
}

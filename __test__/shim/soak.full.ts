/** A shim among clients that misbehave. `npm run soak` runs the long form. */

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { makeScratch } from "../../testkit/scratch.js";
import { serve, user } from "./support.js";

const REQUESTS = Number(process.env.SOAK_FAKE_TURNS ?? 320) / 4;
const COMMAND = `case "$0 $*" in *long*) yes | head -c 12000000 ;; *) echo Hello. ;; esac`;
const DENSE = {
  tools: [{ type: "function", function: { name: "f", parameters: { enum: Array(2 << 20).fill(0) } } }],
};

test(`${REQUESTS} requests, some too dense and some never read`, { timeout: 1_800_000 }, async () => {
  const scratch = makeScratch();
  onTestFinished(scratch.remove);
  const flags = ["--command=sh", "--max-concurrent=2", "--max-queue=2", "--timeout=2", "--log-level=off"];
  const shim = await serve([...flags, "--", "-c", COMMAND], scratch.env);
  const unread = [];
  onTestFinished(() => unread.forEach((sent) => sent.destroy()));

  async function ask(number) {
    const [isUnread, isDense] = [number % 40 === 0, number % 40 === 20];
    const body = JSON.stringify({ messages: [user(isUnread ? "long" : "Hi")], ...(isDense && DENSE) });
    const sent = request(`${shim.url}/v1/chat/completions`, { method: "POST" }).on("error", () => {});
    const [response] = await once(sent.end(body), "response");
    expect([isDense ? 413 : 200, 429]).toContain(response.statusCode);
    if (isUnread) unread.push(sent);
    else await once(response.resume(), "end");
  }
  async function memoryAfter(count) {
    for (let number = 0; number < count; number++) await ask(number);
    await expect.poll(() => shim.get("/v1/debug/stats")).toMatchObject({ active_sessions: 0, queued: 0 });
    return Number(execFileSync("/bin/ps", ["-o", "rss=", "-p", `${shim.child.pid}`])) * 1024;
  }

  const [before, after] = [await memoryAfter(Math.max(40, REQUESTS / 10)), await memoryAfter(REQUESTS * 0.9)];
  console.log({ before, after, stats: await shim.get("/v1/debug/stats") });
  expect(after - before).toBeLessThan(10e6);
});

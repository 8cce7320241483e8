/** What the `x-hermes-*` headers cost the client, and the step that reads them. */

import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createContextReporter, injectContext } from "../dist/index.js";
import { makeScratch } from "../testkit/scratch.js";
import { race, report, round } from "./measure.js";

const { env, project, remove } = makeScratch();
const git = (/** @type {string[]} */ ...args) =>
  execFileSync("git", args, { cwd: project, env, stdio: "pipe" });
git("init");
for (let count = 0; count < 10_000; count++) writeFileSync(join(project, `file-${count}`), "");

const reporter = createContextReporter({}, env);
const request = { sessionId: "known", directory: project, model: "claude" };
let sessions = 0;
const { first, status } = await race(20, {
  first: () => reporter.headers({ ...request, sessionId: `new-${++sessions}` }),
  status: () => git("--no-optional-locks", "status", "--short"),
});
report("first report, 10,000 changes ÷ git status", {
  value: first / status,
  unit: "×",
  from: `${round(first)} ms, ${round(status)} ms`,
});

const { cached } = await race(5000, { cached: () => reporter.headers(request) });
report("cached report", {
  value: cached,
  unit: " ms",
  atMost: 0.1,
  from: `${round(first / cached)}× the first's speed`,
});

const headers = await reporter.headers(request);
const messages = Array.from({ length: 100 }, () => ({ role: "user", content: "word ".repeat(200) }));
const body = { model: "claude", system: "Be brief.", messages };
const { injected, copied } = await race(500, {
  injected: () => injectContext(headers, body, "anthropic"),
  copied: () => JSON.parse(JSON.stringify(body)),
});
report("injectContext, 100 kB request", {
  value: injected,
  unit: " ms",
  atMost: 1,
  from: `${round(injected / copied)}× a JSON copy of the request`,
});

remove();

/** A command that the shim knows nothing of: it asks a model for its prompt, and prints the answer. */

import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";

const [url, ...args] = process.argv.slice(2);
const body = JSON.stringify({ args, stdin: await text(process.stdin), cwd: process.cwd() });
const response = await fetch(`${url}/v1/chat/completions`, { method: "POST", body });
if (!response.ok || !response.body) {
  console.log(await response.text());
  process.exit(1);
}
for await (const line of createInterface(Readable.fromWeb(response.body))) {
  if (line.startsWith("data: {"))
    process.stdout.write(JSON.parse(line.slice(6)).choices[0].delta.content ?? "");
}

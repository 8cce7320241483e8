/** What one request may cost the shim, and for how long. */

import { once } from "node:events";
import { request } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { cases } from "../../testkit/matrix.js";
import { openForTest, user } from "./support.js";

const MIB = 1 << 20;

test.each(cases([false], [true]))(
  "a client that reads nothing keeps its place, until it is cut off (stream: %s)",
  async (stream) => {
    const setup = await openForTest("generic", { maxConcurrent: 1, maxQueue: 0, timeout: 8 });
    setup.provider.respond = () => "x".repeat(12 * MIB);
    const asking = request(`${setup.shim.url}/v1/chat/completions`, { method: "POST" });
    onTestFinished(() => void asking.destroy());
    const [unread] = await once(asking.end(JSON.stringify({ messages: [user("Hi")], stream })), "response");
    const stats = () => setup.get("/v1/debug/stats");
    setup.provider.respond = () => "Hello.";
    await expect.poll(stats).toMatchObject({ answers: 1, active_sessions: 1 });
    await expect(setup.chat("Hi")).rejects.toMatchObject({ status: 429 });

    await expect.poll(stats).toMatchObject({ active_sessions: 0, queued: 0 });
    expect((await setup.chat("Hi")).choices[0].message.content).toBe("Hello.");
    expect((await once(unread.resume(), "error"))[0].code).toBe("ECONNRESET");
  },
);

test("JSON that is nearly all structure is refused, wherever it stands", async () => {
  const { post } = await openForTest("generic");
  const statuses = async (count) => {
    const list = { enum: Array(count).fill(0) };
    const call = { id: "a", type: "function", function: { name: "f", arguments: JSON.stringify(list) } };
    const called = [
      { role: "assistant", tool_calls: [call] },
      { role: "tool", tool_call_id: "a", content: "" },
    ];
    const requests = [
      [
        "chat/completions",
        { messages: [user("Hi")], tools: [{ type: "function", function: { name: "f", parameters: list } }] },
      ],
      ["chat/completions", { messages: [user("Hi"), ...called] }],
      ["responses", { input: "Hi", tools: [{ type: "function", name: "f", parameters: list }] }],
      ["messages", { messages: [user("Hi")], max_tokens: 9, tools: [{ name: "f", input_schema: list }] }],
    ];
    return Promise.all(requests.map(async ([route, body]) => (await post(`/v1/${route}`, body)).status));
  };
  expect(await statuses(200_000)).toEqual([200, 200, 200, 200]);
  expect(await statuses(2 * MIB)).toEqual([413, 413, 413, 413]);
});

test("a body may have 32 MiB, and no more", async () => {
  const { post } = await openForTest("generic");
  const body = (bytes) => JSON.stringify({ input: "Hi" }).padEnd(bytes);
  const [at, above] = [
    await post("/v1/responses", body(32 * MIB)),
    await post("/v1/responses", body(32 * MIB + 1)),
  ];
  expect([at.status, above.status]).toEqual([200, 413]);
});

const tool = (name, parameters = {}) => ({ type: "function", function: { name, parameters } });
const nested = (levels) => JSON.parse("[".repeat(levels) + "]".repeat(levels));

test.each([
  ["messages", 20_000, 400, (count) => ({ messages: Array.from({ length: count }, () => user("a")) })],
  ["tools", 1024, 400, (count) => ({ tools: Array.from({ length: count }, (_, name) => tool(`t${name}`)) })],
  // The body, its tools, the tool, its function and its parameters are the first five.
  ["levels of JSON", 127, 400, (count) => ({ tools: [tool("t", { enum: nested(count - 5) })] })],
  ["bytes of a CLI's answer", 16 * MIB, 502, (count) => ({ messages: [user(`size=${count};`)] })],
])("a request may have as many %s as %i, and no more", async (_, limit, refusal, fields) => {
  const script = `size=$(echo "$0 $*" | sed -n 's/.*size=\\([0-9]*\\);.*/\\1/p'); head -c "\${size:-1}" /dev/zero | tr '\\0' x`;
  const { post } = await openForTest("generic", { command: "sh", args: ["-c", script], compaction: "off" });
  const status = async (count) => {
    const response = await post("/v1/chat/completions", { messages: [user("Hi")], ...fields(count) });
    return response.text().then(() => response.status);
  };
  expect([await status(limit), await status(limit + 1)]).toEqual([200, refusal]);
});

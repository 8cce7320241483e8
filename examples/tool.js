// Gives Hermes a tool that runs in this process:  node examples/tool.js

import { HermesRuntimeAdapter } from "@fusion-plugin-examples/hermes-runtime";

const stock = new Map([
  ["bolts", 120],
  ["nuts", 0],
]);

/** @type {import("@fusion-plugin-examples/hermes-runtime").ToolDefinition} */
const countStock = {
  name: "count_stock",
  description: "Tells how many of an item are in stock.",
  parameters: { type: "object", properties: { item: { enum: [...stock.keys()] } }, required: ["item"] },
  execute(_callId, args) {
    const { item } = /** @type {{ item: string }} */ (args);
    return { content: [{ type: "text", text: `${stock.get(item) ?? 0} in stock` }] };
  },
};

const { session } = await new HermesRuntimeAdapter().createSession({
  cwd: process.cwd(),
  customTools: [countStock],
});
try {
  console.log((await session.run("Do we have bolts?")).text);
} finally {
  await session.dispose();
}

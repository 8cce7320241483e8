/** Whether a provider's cache would serve a conversation's requests. */

/**
 * Says where a request first fails to begin with the one before it, or gives undefined.
 * @param {import("./model.js").Request[]} requests
 */
export function findCacheMiss(requests) {
  const parts = requests.map(({ tools, messages }) =>
    [tools, ...messages].map((part) => JSON.stringify(part)),
  );
  for (const [index, earlier] of parts.slice(0, -1).entries()) {
    const later = parts[index + 1] ?? [];
    const changed = earlier.findIndex((part, place) => part !== later[place]);
    if (changed < 0) continue;
    const [was = "", is = ""] = [earlier[changed], later[changed]];
    const start = Math.max(0, was.split("").findIndex((sign, place) => sign !== is[place]) - 40);
    const [before, after] = [was, is].map((text) => text.slice(start, start + 200));
    return `request ${index + 1} changes ${changed ? `message ${changed - 1}` : "the tools"}: ${before} → ${after}`;
  }
  return undefined;
}

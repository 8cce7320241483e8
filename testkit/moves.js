/** The tool calls that a scripted model makes. */

/** @typedef {import("./model.js").Request} Request */
/** @typedef {import("./model.js").Answer} Answer */

/**
 * @param {string} name
 * @returns {Answer}
 */
export const call = (name, args = {}) => ({ calls: [[name, args]] });

/** @param {string} command */
export const shell = (command) => call("terminal", { command });

/** @param {Request} request */
export const toolsOf = ({ tools = [] }) => tools.map((tool) => tool.function.name);

/**
 * Calls one of the host's tools under whichever name Hermes offers it.
 * @param {string} name
 */
export const callHost =
  (name, args = {}) =>
  (/** @type {Request} */ request) =>
    call(toolsOf(request).find((offered) => offered.endsWith(name)) ?? name, args);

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
 * Asks Hermes's tool search about a tool. 0.19 takes `name`, and later releases `names`.
 * @param {string} name
 */
export const describeTool = (name) => call("tool_describe", { name, names: [name] });

/**
 * Calls a tool through Hermes's tool search, in the form that this release takes.
 * @param {string} name
 */
export const callSearchable =
  (name, args = {}) =>
  (/** @type {Request} */ { tools }) => {
    const entry = { name, arguments: args };
    const form = JSON.stringify(
      tools?.find((tool) => tool.function.name === "tool_call")?.function.parameters,
    );
    return call("tool_call", form.includes('"calls"') ? { calls: [entry] } : entry);
  };

/**
 * Calls one of the host's tools under whichever name Hermes offers it.
 * @param {string} name
 */
export const callHost =
  (name, args = {}) =>
  (/** @type {Request} */ request) =>
    call(toolsOf(request).find((offered) => offered.endsWith(name)) ?? name, args);

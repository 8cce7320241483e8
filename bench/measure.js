/** How every benchmark times its work and reports a figure. */

/** @param {number[]} values */
export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? NaN) + (sorted[Math.ceil(middle)] ?? NaN)) / 2;
}

/**
 * Milliseconds that `work` takes.
 * @param {() => unknown} work
 */
export async function time(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/**
 * The median of what each contender measures. They take turns, in alternating order and after one
 * round of warming up, so that a change in the machine's load hits them alike.
 * @template {string} Name
 * @param {number} rounds
 * @param {Record<Name, () => Promise<number>>} contenders
 * @returns {Promise<Record<Name, number>>}
 */
export async function sample(rounds, contenders) {
  const entries = Object.entries(contenders).map(([name, measure]) => ({
    name,
    measure: /** @type {() => Promise<number>} */ (measure),
    values: /** @type {number[]} */ ([]),
  }));
  for (let lap = 0; lap <= rounds; lap++) {
    for (const entry of lap % 2 ? entries : entries.toReversed()) entry.values.push(await entry.measure());
  }
  const medians = entries.map(({ name, values }) => [name, median(values.slice(1))]);
  return Object.fromEntries(medians);
}

/**
 * The median time of each contender.
 * @template {string} Name
 * @param {number} rounds
 * @param {Record<Name, () => unknown>} contenders
 * @returns {Promise<Record<Name, number>>}
 */
export function race(rounds, contenders) {
  const timed = Object.entries(contenders).map(([name, work]) => [
    name,
    () => time(/** @type {() => unknown} */ (work)),
  ]);
  return sample(rounds, Object.fromEntries(timed));
}

/** @param {number} value */
export function round(value) {
  return Number(value.toPrecision(3));
}

/**
 * Prints a figure beside its target. A miss is shown, and fails nothing.
 * @param {string} name
 * @param {{ value: number, unit: string, atMost?: number, atLeast?: number, from?: string }} figure
 */
export function report(name, { value, unit, atMost, atLeast, from = "" }) {
  const met = value <= (atMost ?? Infinity) && value >= (atLeast ?? -Infinity);
  const bound = atMost === undefined ? `≥ ${atLeast}` : `≤ ${atMost}`;
  const target = (atMost ?? atLeast) === undefined ? "" : `${bound}${unit} ${met ? "met" : "MISSED"}`;
  console.log(`  ${name.padEnd(52)}${`${round(value)}${unit}`.padEnd(12)}${target.padEnd(20)}${from}`);
}

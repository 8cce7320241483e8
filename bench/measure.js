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
 * The median time of each contender. They take turns, in alternating order and after one round of
 * warming up, so that a change in the machine's load hits them alike.
 * @template {string} Name
 * @param {number} rounds
 * @param {Record<Name, () => unknown>} contenders
 * @returns {Promise<Record<Name, number>>}
 */
export async function race(rounds, contenders) {
  const entries = Object.entries(contenders).map(([name, work]) => ({
    name,
    work: /** @type {() => unknown} */ (work),
    times: /** @type {number[]} */ ([]),
  }));
  for (let lap = 0; lap <= rounds; lap++) {
    for (const entry of lap % 2 ? entries : entries.toReversed()) entry.times.push(await time(entry.work));
  }
  const medians = entries.map(({ name, times }) => [name, median(times.slice(1))]);
  return Object.fromEntries(medians);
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

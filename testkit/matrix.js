/**
 * Which releases and cases a run covers. `npm test` shows each promise once, and `npm run test:full`
 * repeats it on every release and transport.
 */

/** Set by `npm run test:full`. */
const IS_FULL = process.env.TEST_MATRIX === "full";

/** The name under which tests run the Hermes that `FURTHER_HERMES` gives the path of. */
export const FURTHER = "further";
export const furtherHermes = process.env.FURTHER_HERMES;

/**
 * The cases of a parameterised test: `always` in every run, and `inFull` too in a full one.
 * @template T
 * @param {T[]} always
 * @param {T[]} inFull
 */
export function cases(always, inFull) {
  return IS_FULL ? [...always, ...inFull] : always;
}

/** The release that a test runs unless it names one. */
export const MAIN = furtherHermes ? FURTHER : "0.19.0";
export const VERSIONS = cases([MAIN], furtherHermes ? [] : ["0.13.0"]);
export const TRANSPORTS = ["chat", "acp"];
/** The stand-in of `gateway/`, both as a release and as the one transport that reaches it. */
export const GATEWAY = "gateway";
/** `VERSIONS`, and in a full run the gateway too. */
export const VERSIONS_AND_GATEWAY = cases(VERSIONS, [GATEWAY]);
/** Each release on each transport. */
export const EVERYWHERE = [
  ...VERSIONS.flatMap((version) => TRANSPORTS.map((transport) => [version, transport])),
  [GATEWAY, GATEWAY],
];

/**
 * `EVERYWHERE` in a full run, and otherwise the main release on these transports.
 * @param {...string} transports
 */
export function over(...transports) {
  return IS_FULL ? EVERYWHERE : transports.map((way) => [way === GATEWAY ? GATEWAY : MAIN, way]);
}

/**
 * The same for a promise that no release bears on: in a full run, the main one and the gateway.
 * @param {...string} transports
 */
export function mainOver(...transports) {
  return over(...transports).filter(([version]) => version === MAIN || version === GATEWAY);
}

/**
 * Leaves out the gateway, for a promise about a Hermes that we start ourselves.
 * @param {string[][]} releasesAndTransports
 */
export function withoutGateway(releasesAndTransports) {
  return releasesAndTransports.filter(([version]) => version !== GATEWAY);
}

/** `fusion-hermes doctor`, for a dashboard. */

import type { DoctorCheck, DoctorReport } from "../native/shapes.js";
import { type HermesSettings, encodeSettings } from "./cli.js";
import { decode, messageOf, native, packageFolder, variables } from "./native.js";

export type { DoctorCheck, DoctorReport };

/** Checks Hermes and the coding CLIs. With `live` it also runs one real turn. It never rejects. */
export async function runDoctor(options?: {
  settings?: HermesSettings;
  live?: boolean;
}): Promise<DoctorReport> {
  try {
    const report = native().examine(
      encodeSettings(options?.settings),
      options?.live === true,
      packageFolder(),
      variables(),
    );
    return decode(await report);
  } catch (error) {
    return {
      ok: false,
      checks: [{ name: "addon", status: "failed", detail: messageOf(error), fix: "npm run build" }],
    };
  }
}

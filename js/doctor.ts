/** `fusion-hermes doctor`, for a dashboard. */

import { encodeSettings } from "./cli.js";
import { messageOf, native, packageFolder, variables } from "./native.js";

export interface DoctorCheck {
  name: string;
  /** A warning marks something optional. */
  status: "ok" | "warning" | "failed";
  detail: string;
  /** The command that mends it. */
  fix?: string;
}

export interface DoctorReport {
  /** No check has failed. */
  ok: boolean;
  checks: DoctorCheck[];
}

/** Checks Hermes and the coding CLIs. With `live` it also runs one real turn. It never rejects. */
export async function runDoctor(options?: { settings?: object; live?: boolean }): Promise<DoctorReport> {
  try {
    const report = native().examine(
      encodeSettings(options?.settings),
      options?.live === true,
      packageFolder(),
      variables(),
    );
    return JSON.parse(await report) as DoctorReport;
  } catch (error) {
    return {
      ok: false,
      checks: [{ name: "addon", status: "failed", detail: messageOf(error), fix: "npm run build" }],
    };
  }
}

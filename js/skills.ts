/** The skills that are mirrored into a Hermes profile. */

import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { HermesSkillInstallResult } from "../native/shapes.js";
import { type HermesCliSettings, encodeSettings } from "./cli.js";
import { decode, messageOf, native, packageFolder, variables } from "./native.js";

export const COMPUTER_USE_SKILL_NAME = "computer-use";
const FUSION_SKILL_NAME = "fusion";
/** Where Fusion keeps its skills, seen from a plugin in its checkout or its package. */
const FUSION_SKILL_FOLDERS = [
  "../../../../packages/cli/skill",
  "../../../skill",
  "../../skill",
  "../../../../skill",
];

export type { HermesSkillInstallResult };

interface InstallOptions {
  profile?: string;
  sourceDir?: string | null;
}

export function shouldInstallComputerUseSkill(platform: string = process.platform): boolean {
  return platform === "darwin";
}

export function getComputerUseSkillSourceCandidates(moduleUrl: string = import.meta.url): string[] {
  const folder = dirname(fileURLToPath(moduleUrl));
  return FUSION_SKILL_FOLDERS.map((skills) => resolve(folder, skills, COMPUTER_USE_SKILL_NAME));
}

/** This package's own skill. */
export function resolveBundledFusionSkillSource(): string | null {
  return firstSkill([join(packageFolder(), "skills", FUSION_SKILL_NAME)]);
}

/** Fusion's skill, where this package lies within Fusion. */
export function resolveBundledComputerUseSkillSource(): string | null {
  return firstSkill(getComputerUseSkillSourceCandidates());
}

export function installFusionSkillIntoHermesHome(options?: InstallOptions): HermesSkillInstallResult {
  return install(FUSION_SKILL_NAME, options, resolveBundledFusionSkillSource);
}

export function installComputerUseSkillIntoHermesHome(
  options?: InstallOptions & { platform?: string },
): HermesSkillInstallResult {
  return shouldInstallComputerUseSkill(options?.platform)
    ? install(COMPUTER_USE_SKILL_NAME, options, resolveBundledComputerUseSkillSource)
    : {
        outcome: "skipped",
        sourceDir: null,
        targetDir: "",
        reason: "the computer-use skill is for macOS only",
      };
}

/** Installs the skills in the home that this Hermes really uses. Resolves to what went wrong. */
export async function installSkillsFor(settings: HermesCliSettings): Promise<string[]> {
  const [profile, folder] = await native().findHome(encodeSettings(settings), variables());
  const env = { ...variables(), HERMES_HOME: folder };
  const results = [install(FUSION_SKILL_NAME, { profile }, resolveBundledFusionSkillSource, env)];
  // Only a copy of this package that lies within Fusion finds that skill.
  if (shouldInstallComputerUseSkill() && resolveBundledComputerUseSkillSource())
    results.push(install(COMPUTER_USE_SKILL_NAME, { profile }, resolveBundledComputerUseSkillSource, env));
  return results.flatMap(({ reason }) => reason ?? []);
}

function install(
  name: string,
  options: InstallOptions | undefined,
  bundled: () => string | null,
  env = variables(),
): HermesSkillInstallResult {
  try {
    const sourceDir = options?.sourceDir ?? bundled();
    return decode(native().installSkill(name, sourceDir, options?.profile, env));
  } catch (error) {
    return {
      outcome: "warning",
      sourceDir: options?.sourceDir ?? null,
      targetDir: "",
      reason: messageOf(error),
    };
  }
}

function firstSkill(folders: string[]): string | null {
  return folders.find((folder) => existsSync(join(folder, "SKILL.md"))) ?? null;
}

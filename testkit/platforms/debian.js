/** Debian 13 in a folder of the cache. Installing it needs root and `debootstrap`. */

import { announce, run } from "../../scripts/lib/project.js";
import { installOnce } from "../programs.js";

/** Node runs on neither the Wine 8 nor the musl 1.2.3 of Debian 12. */
const PACKAGES = ["wine", "wine64", "musl"];

/** Gives the system's root. */
export function installDebian() {
  return installOnce("debian-13", PACKAGES, (folder) => {
    announce(`Installing Debian 13 with ${PACKAGES.join(" ")} into .cache/debian-13`);
    run("debootstrap", ["--variant=minbase", "trixie", folder]);
    run("chroot", [folder, "apt-get", "install", "--yes", "--no-install-recommends", ...PACKAGES]);
  });
}

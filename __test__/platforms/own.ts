import { join } from "node:path";
import { hostTarget, root } from "../../scripts/lib/project.js";
import { tarballName } from "../../scripts/lib/tarballs.js";
import { PLATFORMS } from "../../scripts/lib/targets.js";

const platform = PLATFORMS.get(hostTarget());

/** What `npm run package` makes for this machine. */
export const OWN = {
  platform,
  tarball: join(root, "target/tarballs", tarballName(platform)),
  addon: `fusion-hermes.${platform}.node`,
};

import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { test } from "vitest";
import { root } from "../../scripts/lib/project.js";
import { expectMainJob, folderForTest, install, run } from "./support.js";

/** An optimised build of the crate, at a low priority on a busy machine. */
const BUILD_LIMIT = 40 * 60_000;

/** A repository that holds the checkout as it is now, with what is not committed yet. */
async function snapshot() {
  const repository = folderForTest();
  const listing = await run("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], root);
  for (const file of listing.split("\0").filter((name) => name && existsSync(join(root, name)))) {
    cpSync(join(root, file), join(repository, file));
  }
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
  for (const args of [["init"], ["add", "."], [...identity, "commit", "--message", "Snapshot"]]) {
    await run("git", args, repository, { PATH: process.env.PATH });
  }
  return `git+${pathToFileURL(repository)}`;
}

test(
  "a git URL builds, installs in an empty folder and runs the main job",
  { timeout: BUILD_LIMIT },
  async () => {
    const app = folderForTest();
    // The checkout has compiled the dependencies already.
    await install(app, [await snapshot()], { CARGO_TARGET_DIR: join(root, "target"), ...process.env });
    await expectMainJob(app);
  },
);

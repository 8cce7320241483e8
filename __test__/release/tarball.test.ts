import { readFileSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type BuildOptions, build } from "esbuild";
import { publint } from "publint";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { root } from "../../scripts/lib/project.js";
import { cases } from "../../testkit/matrix.js";
import {
  PACKAGE,
  expectConversation,
  expectMainJob,
  expectUnavailable,
  folderForTest,
  install,
  makeFolder,
  run,
  tarballsIn,
} from "./support.js";

const { path: app, remove } = makeFolder();
const installed = join(app, "node_modules", PACKAGE);

beforeAll(async () => {
  // The package is built already, and other tests are using that build.
  await run("npm", ["pack", "--ignore-scripts", "--pack-destination", app], root);
  await install(app, tarballsIn(app));
});
afterAll(remove);

test("the tarball installs in an empty folder and runs the main job", () => expectMainJob(app));

test("it brings no other package along", () => {
  const { packages } = JSON.parse(readFileSync(join(app, "package-lock.json"), "utf8"));
  expect(Object.keys(packages)).toEqual(["", `node_modules/${PACKAGE}`]);
  expect(readdirSync(installed)).not.toContain("src");
});

test("without its addon, the plugin loads and the probe says what to do", async () => {
  const name = readdirSync(join(installed, "native")).find((file) => file.endsWith(".node"));
  const [addon, aside] = [join(installed, "native", name), join(app, name)];
  renameSync(addon, aside);
  onTestFinished(() => renameSync(aside, addon));
  await expectUnavailable(join(app, "main.js"), /no working addon .*\(none is installed\).*npm run build/);
});

test("publint has nothing to say about it", async () => {
  const { messages } = await publint({ pkgDir: installed, pack: false, level: "warning", strict: true });
  expect(messages).toEqual([]);
});

test.each(["nodenext", "preserve"])(
  "strict TypeScript compiles against it with module %s",
  async (module) => {
    const compilerOptions = {
      module,
      target: "es2022",
      lib: ["es2022"],
      types: ["node"],
      typeRoots: [join(root, "node_modules/@types")],
      strict: true,
      exactOptionalPropertyTypes: true,
      noUncheckedIndexedAccess: true,
      verbatimModuleSyntax: true,
      skipLibCheck: false,
      noEmit: true,
    };
    writeFileSync(join(app, "tsconfig.json"), JSON.stringify({ compilerOptions, files: ["consumer.ts"] }));
    expect(await run(join(root, "node_modules/.bin/tsc"), [], app)).toBe("");
  },
);

describe("bundled with esbuild", () => {
  async function bundle(outfile: string, options?: BuildOptions) {
    const entryPoints = [join(app, "main.js")];
    const { warnings } = await build({
      entryPoints,
      outfile,
      bundle: true,
      platform: "node",
      format: "esm",
      ...options,
    });
    expect(warnings).toEqual([]);
    return outfile;
  }

  // Fusion opens each of its bundles with this.
  const js = `import { createRequire as __createRequire } from "node:module"; const require = __createRequire(import.meta.url);`;

  test.each(
    cases<[string, string, BuildOptions]>(
      [["inlined, as Fusion does it", "inlined.js", { banner: { js } }]],
      [
        ["external", "external.js", { external: [PACKAGE] }],
        ["inlined as minified CommonJS", "inlined.cjs", { format: "cjs", minify: true }],
      ],
    ),
  )("an application works with the package %s", async (_, name, options) => {
    await expectConversation(await bundle(join(app, "out/server", name), options));
  });

  test("a bundle that is moved away from the package says what it needs", async () => {
    const main = await bundle(join(folderForTest(), "main.mjs"));
    await expectUnavailable(main, /is bundled into .*main\.mjs.* Install the package in /);
  });
});

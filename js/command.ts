/** What the scripts under `bin` run. */

import { cancellable, messageOf, native, packageFolder, variables } from "./native.js";

/** Runs a command and exits with its code. A first signal asks it to stop; a second one ends it. */
export async function main(args: string[]): Promise<never> {
  const interrupt = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => interrupt.abort());
  const code = await cancellable(interrupt.signal, (cancellation) =>
    native().runCommand(args, variables(), packageFolder(), cancellation),
  ).catch((error: unknown) => {
    console.error(`error: ${messageOf(error)}`);
    return 1;
  });
  process.exit(code);
}

/** What the scripts under `bin` run. */

import type { CtrlC } from "../native/index.cjs";
import { cancellable, messageOf, native, packageFolder, variables } from "./native.js";

/** Runs a command and exits with its code. A first signal asks it to stop; a second one ends it. */
export async function main(args: string[]): Promise<never> {
  const interrupt = new AbortController();
  let ctrlC: CtrlC | undefined;
  const onSignal = (signal: NodeJS.Signals): void => {
    if (signal === "SIGINT" && ctrlC?.press()) return;
    process.off(signal, onSignal);
    interrupt.abort();
  };
  process.on("SIGINT", onSignal).on("SIGTERM", onSignal);
  const code = await cancellable(interrupt.signal, (cancellation) =>
    native().runCommand(args, variables(), packageFolder(), cancellation, (ctrlC = new (native().CtrlC)())),
  ).catch((error: unknown) => {
    console.error(`error: ${messageOf(error)}`);
    return 1;
  });
  process.exit(code);
}

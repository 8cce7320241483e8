#!/usr/bin/env node
// What `npx PACKAGE` runs, since it has the package's name. Without a command it is the shim.
import { main } from "../dist/command.js";

const args = process.argv.slice(2);
await main(/^\w/.test(args[0] ?? "") ? args : ["shim", ...args]);

#!/usr/bin/env node
import { main } from "../dist/command.js";

await main(["shim", ...process.argv.slice(2)]);

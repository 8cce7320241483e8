/** Reads the public types out of the declaration files that `tsc` wrote. */

import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";

const NAMED = /^(?:export )?(?:declare )?(?:class|const|function|interface|type) (\w+)/;
const REEXPORT = /^export (?:type )?(?:\*|\{(.*)\}) from "(.*)\.js";/;
const IMPORT = /^import (?:type )?\{.*\} from "(\..*)\.js";/;

/** Each declaration that an entry exports, or that those mention. Sorted by name, and without comments. */
export function publicDeclarations(entry: string): string[] {
  const all = new Set(reachable(entry));
  const names = new Set(exportedNames(entry));
  const found = [];
  // A set's iterator also visits what is added meanwhile.
  for (const name of names) {
    for (const declaration of [...all].filter((text) => nameOf(text) === name)) {
      found.push(declaration);
      for (const word of declaration.match(/\b[A-Z]\w*|(?<=typeof )\w+/g) ?? []) names.add(word);
    }
  }
  return found
    .toSorted((a, b) => nameOf(a).localeCompare(nameOf(b), "en"))
    .map((text) => text.replace(/^(export )?(declare )?/, "$1"));
}

function nameOf(statement: string) {
  return statement.match(NAMED)?.[1];
}

/** A statement begins with a word in the first column. */
function statements(file: string) {
  const text = readFileSync(file, "utf8").replaceAll(/^\s*(\/\*[^]*?\*\/|\/\/.*)\n/gm, "");
  return text.trim().split(/\n+(?=\w)/);
}

function neighbour(file: string, module: string) {
  return join(dirname(file), `${module}.d.ts`);
}

function exportedNames(file: string): string[] {
  return statements(file).flatMap((statement) => {
    const [, list, module] = statement.match(REEXPORT) ?? [];
    if (list) return list.match(/(?<!as )\b(?!type\b|as\b)\w+/g);
    if (module) return exportedNames(neighbour(file, module));
    const local = statement.match(/^export type \{(.*)\};/)?.[1];
    if (local) return local.match(/(?<!as )\b(?!as\b)\w+/g);
    const name = statement.match(/^export default (\w+);/)?.[1] ?? nameOf(statement);
    return name && statement.startsWith("export ") ? [name] : [];
  });
}

function reachable(entry: string) {
  const files = new Set([entry]);
  for (const file of files) {
    for (const statement of statements(file)) {
      const module = statement.match(REEXPORT)?.[2] ?? statement.match(IMPORT)?.[1];
      if (module) files.add(neighbour(file, module));
    }
  }
  return [...files].flatMap(statements);
}

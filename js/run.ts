/** A prompt as a program makes it: with a schema for the answer, and a result. */

import type { Answer } from "../native/shapes.js";
import type { PromptOptions } from "./fusion.js";
import { demand, reading } from "./input.js";

/** A [Standard Schema](https://standardschema.dev) that can give its JSON Schema, as Zod 4's do. */
export interface StandardSchema<Output = unknown> {
  readonly "~standard": {
    readonly types?: { readonly output: Output } | undefined;
    readonly jsonSchema: { readonly input: (options: { readonly target: "draft-2020-12" }) => object };
    readonly validate?: (value: unknown) => StandardVerdict | Promise<StandardVerdict>;
  };
}

interface StandardVerdict {
  readonly value?: unknown;
  readonly issues?: readonly StandardIssue[] | undefined;
}

interface StandardIssue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

export interface RunOptions<Output = unknown> extends PromptOptions {
  /** What the answer must fit: a JSON Schema, or a Standard Schema, which also types `output`. */
  schema?: StandardSchema<Output> | (object & { "~standard"?: never }) | Record<string, unknown>;
}

export interface RunResult<Output = unknown> extends Omit<Answer, "output"> {
  /** The answer as `schema` has read it. Without a schema it is `undefined`. */
  output: Output;
}

/** The schema of one prompt. The addon checks an answer against `json`, and then asks `objection`. */
export class OutputSchema {
  readonly json: object | undefined;
  /** What the schema has made of the last answer. A Standard Schema may transform it. */
  output: unknown;
  readonly #standard: StandardSchema["~standard"] | undefined;

  constructor(schema: RunOptions["schema"]) {
    if (schema == null) return;
    const standard = (schema as Partial<StandardSchema>)["~standard"];
    demand(
      standard ? typeof standard.jsonSchema?.input === "function" : isPlainObject(schema),
      "`schema` must be a JSON Schema, or a Standard Schema that can give one, as those of Zod 4.2 and later do",
    );
    const isStandard = (part: unknown): boolean => "~standard" in Object(part);
    const parts = standard ? [] : Object.values(schema);
    demand(
      parts.length === 0 || !parts.every(isStandard),
      "`schema` is an object of schemas; make it one schema, as with `z.object({ … })`",
    );
    this.#standard = standard;
    this.json = reading("`schema`", () => standard?.jsonSchema.input({ target: "draft-2020-12" }) ?? schema);
  }

  /** Why an answer will not do, by the rules that JSON Schema cannot state. */
  async objection(answer: unknown): Promise<string | undefined> {
    const { value, issues } = (await this.#standard?.validate?.(answer)) ?? { value: answer };
    this.output = value;
    return issues?.slice(0, 10).map(describe).join("; ");
  }
}

function isPlainObject(value: unknown): boolean {
  return typeof value === "object" && !Array.isArray(value);
}

function describe({ message, path = [] }: StandardIssue): string {
  const place = path.map((step) => `/${String(typeof step === "object" ? step.key : step)}`).join("");
  return place ? `at "${place}": ${message}` : message;
}

// The building blocks of option schemas. A schema gives the library its type and its checks, and the command line its
// flags and its help.
import { z } from "zod";
import { InputError } from "./errors.js";
import { flagName } from "./names.js";
import type { Call } from "./progress.js";

export const name = z.string().min(1);
export const file = name.meta({ value: "file" });
export const folder = name.meta({ value: "folder" });
export const model = name.meta({ value: "model" });
export const url = name.meta({ value: "url" });
export const count = z.int().positive();
export const toggle = z.boolean().default(false);
export const seed = z.int().default(42).describe("Seed of every random choice");

interface Mark {
  /** The heading in the help. An option without one is among the few that most people need. */
  heading?: string;
  /** What the help shows in place of the value. */
  value?: string;
  mayChange?: boolean;
  hidden?: boolean;
  /** The flag may be given several times, though the option also takes one value. */
  repeatable?: boolean;
}

type Shape = Record<string, z.ZodType>;

export const markOf = (field: z.ZodType): Mark => (field.meta() ?? {}) as Mark;

function marked<Fields extends Shape>(fields: Fields, mark: Mark): Fields {
  return Object.fromEntries(Object.entries(fields).map(([key, field]) => [key, field.meta({ ...mark })])) as Fields;
}

/** Puts options under a heading of the help. With no heading, they come first. */
export const under = <Fields extends Shape>(heading: string | undefined, fields: Fields): Fields =>
  marked(fields, { heading });

/**
 * Marks the options that a resumed run or job need not share: those that decide no result, and those for which it
 * records something better, such as a fingerprint of the data. All others must stay the same.
 */
export const mayChange = <Fields extends Shape>(fields: Fields): Fields => marked(fields, { mayChange: true });

/** Keeps options out of the help and the reference page. It is for those that scripts pass, and that do nothing. */
export const hidden = <Fields extends Shape>(fields: Fields): Fields => marked(fields, { hidden: true });

/** The values that a resumed run or job must share, with null for an option that was not given. */
export function sharedSettings(schema: z.ZodObject, options: object): Record<string, unknown> {
  const keys = Object.keys(schema.shape).filter((key) => !markOf(schema.shape[key] as z.ZodType).mayChange);
  return Object.fromEntries(keys.map((key) => [key, (options as Record<string, unknown>)[key] ?? null]));
}

/** `given` over `fallbacks`, where an option that is undefined counts as not given. */
export function withFallbacks<Options extends object>(given: Options, fallbacks: object = {}): Options {
  const entries = Object.entries(given ?? {}).filter(([, value]) => value !== undefined);
  return { ...fallbacks, ...Object.fromEntries(entries) } as Options;
}

/** Checks a caller's options and fills in the defaults. */
export function parseOptions<Schema extends z.ZodObject>(
  schema: Schema,
  given: z.input<Schema> & Call,
): [z.output<Schema>, Call] {
  const { signal, onProgress, ...options } = (given as typeof given | undefined) ?? ({} as Call);
  const { data, error } = schema.safeParse(options);
  if (!error) return [data, { signal, onProgress }];

  const unknown = error.issues.find((issue) => issue.code === "unrecognized_keys");
  if (unknown) {
    throw new InputError(
      `There is no option "${unknown.keys[0]}".`,
      `The options are: ${Object.keys(schema.shape).join(", ")}.`,
    );
  }
  const { path, message } = error.issues[0]!;
  const key = String(path[0]);
  const value = (options as Record<string, unknown>)[key];
  if (value === undefined)
    throw new InputError(`${flagName(key)} is required.`, (schema.shape[key] as z.ZodType).description);
  const shown = typeof value === "number" ? value : JSON.stringify(value);
  throw new InputError(`${flagName(key)} cannot be ${shown}: ${inWords(message)}.`);
}

/** Zod speaks to programmers, as in "Too big: expected number to be <1". */
function inWords(message: string): string {
  const bound = /^Too (?:big|small): expected (?:number|int) to be ([<>]=?)(.+)/.exec(message);
  const words = { "<": "below", "<=": "at most", ">": "above", ">=": "at least" };
  if (bound) return `it must be ${words[bound[1] as keyof typeof words]} ${bound[2]}`;
  return message.replace(/^Invalid \w+: /, "");
}

import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { errorMessage, InputError } from "../base/errors.js";
import { camelCase, flagName, snakeCase } from "../base/names.js";
import type { Call } from "../base/progress.js";
import { matchKey } from "../formats/field-names.js";
import { EITHER_WAY } from "../formats/fields.js";
import { isObject } from "../formats/files.js";
import { readOpening } from "../formats/text-file.js";
import { overLimit } from "../formats/text-limits.js";
import { didYouMean, nearest } from "./nearest.js";

/** One option as the command line and the reference page show it. */
export interface Flag {
  key: string;
  flag: string;
  kind: "toggle" | "number" | "text" | "list";
  choices?: string[];
  required: boolean;
  fallback?: unknown;
  help: string;
  /** Other keys that mean the same. */
  aliases: string[];
}

export function flagsOf({ schema, aliases = {} }: { schema: z.ZodObject; aliases?: Record<string, string[]> }): Flag[] {
  return Object.entries(schema.shape as Record<string, z.ZodType>).map(([key, field]) => {
    const inner =
      field instanceof z.ZodDefault || field instanceof z.ZodOptional ? (field.unwrap() as z.ZodType) : field;
    const kinds = { boolean: "toggle", number: "number", array: "list" } as const;
    const kind = kinds[inner.type as keyof typeof kinds] ?? "text";
    const absent = field.safeParse(undefined);
    return {
      key,
      flag: flagName(key),
      kind,
      choices: inner instanceof z.ZodEnum ? inner.options.map(String) : undefined,
      required: !absent.success,
      fallback: kind === "toggle" || kind === "list" ? undefined : absent.data,
      help: field.description ?? "",
      aliases: aliases[key] ?? [],
    };
  });
}

/** Text that is not a number stays text, for the schema to refuse. */
export function fromText({ kind }: Flag, text: string): unknown {
  return kind === "number" && /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text.trim()) ? Number(text) : text;
}

function findFlag(flags: readonly Flag[], name: string): Flag | undefined {
  const wanted = camelCase(name.replace(/^--/, ""));
  return flags.find(({ key, aliases }) => key === wanted || aliases.includes(wanted));
}

/** Spells `--batch_size` and every alias as the flag itself is spelled. The values of flags are left alone. */
export function respelled(args: readonly string[], flags: readonly Flag[]): string[] {
  const takesValue = new Set(["--config", ...flags.filter(({ kind }) => kind !== "toggle").map(({ flag }) => flag)]);
  const result: string[] = [];
  let isValue = false;
  for (const arg of args) {
    const next: string = isValue
      ? arg
      : arg.replace(/^--[a-z\d_-]+(?==|$)/, (name) => findFlag(flags, name)?.flag ?? name);
    isValue = !isValue && takesValue.has(next);
    result.push(next);
  }
  return result;
}

const LONGEST_CONFIG = 100_000;
const MOST_ALIASES = 100;
const FLAT = "Write lines such as `batch_size: 8` or `column: [prompt=query]`.";

/** YAML or JSON. Keys are matched as column names are: in any letter case, with any spaces, hyphens or underscores. */
export async function readConfigFile(
  file: string,
  flags: readonly Flag[],
  call: Call = {},
): Promise<Record<string, unknown>> {
  const options: Record<string, unknown> = {};
  for (const [name, written] of Object.entries(await parseConfig(file, call))) {
    const flag = flags.find(({ key, aliases }) => [key, ...aliases].map(matchKey).includes(matchKey(name)));
    if (!flag) {
      const known = flags.flatMap(({ key, aliases }) => [key, ...aliases]).map(snakeCase);
      const remedy =
        didYouMean(nearest(name, known)) ?? "See --help. All but --json and --config may stand in this file.";
      throw new InputError(`this command has no option "${name}"`, remedy, { file });
    }
    const value = configValue(flag, name, written, file);
    if (options[flag.key] !== undefined && value !== undefined && !isDeepStrictEqual(options[flag.key], value)) {
      throw new InputError(`"${name}" sets ${flag.flag} a second time, to another value`, "Keep one of them.", {
        file,
      });
    }
    options[flag.key] ??= value;
  }
  return options;
}

async function parseConfig(file: string, call: Call): Promise<Record<string, unknown>> {
  const [text, { parse }] = await Promise.all([readOpening(file, LONGEST_CONFIG + 1, call), import("yaml")]);
  if (text.length > LONGEST_CONFIG)
    throw overLimit("this config is longer than", LONGEST_CONFIG, "characters", { file });
  let values: unknown;
  try {
    values = parse(text, { logLevel: "error", maxAliasCount: MOST_ALIASES }) ?? {};
  } catch (error) {
    const cause = errorMessage(error).split("\n")[0]!;
    if (cause.includes("alias count")) throw overLimit("YAML aliases expand past", MOST_ALIASES, "uses", { file });
    if (cause.includes("call stack")) throw new InputError("lists and objects nest too deeply", FLAT, { file });
    throw new InputError(`not valid YAML or JSON: ${cause}`, undefined, { file });
  }
  if (isObject(values)) return values;
  throw new InputError("expected options by name", FLAT, { file });
}

function configValue(flag: Flag, name: string, value: unknown, file: string): unknown {
  const fault = (cause: string, remedy: string): InputError => new InputError(`"${name}" ${cause}`, remedy, { file });
  // This also stops a list that holds itself through an alias.
  if ([value].flat().some((item) => typeof item === "object" && item !== null)) {
    throw fault("must be one value, or a list of plain values", FLAT);
  }
  if (flag.kind === "text" && typeof value === "number") throw fault("must be text", "Put it in quotes.");
  if (typeof value !== "string") return value ?? undefined;
  if (flag.kind === "list") return [value];
  if (flag.kind !== "number") return value;
  if (value.includes(",") && EITHER_WAY.test(value)) {
    throw fault(`is ${value}, which could be a fraction or a number in the thousands`, "Write it with no comma.");
  }
  const number = fromText(flag, value.replace(",", "."));
  return typeof number === "number" ? number : value;
}

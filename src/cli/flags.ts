import { z } from "zod";
import { camelCase, flagName } from "../base/names.js";
import type { Command } from "../commands/shared/command.js";
import { markOf } from "../base/options.js";

/** One option as the command line and the reference page show it. */
export interface Flag {
  key: string;
  flag: string;
  kind: "toggle" | "number" | "text" | "list";
  choices?: string[];
  /** What the help shows in place of the value, such as `file`. */
  value: string;
  heading?: string;
  hidden?: boolean;
  required: boolean;
  fallback?: unknown;
  help: string;
  /** Other keys that mean the same. */
  aliases: string[];
}

export function flagsOf({ options, aliases = {} }: Pick<Command, "options" | "aliases">): Flag[] {
  return Object.entries(options.shape as Record<string, z.ZodType>).map(([key, field]) => {
    const inner =
      field instanceof z.ZodDefault || field instanceof z.ZodOptional ? (field.unwrap() as z.ZodType) : field;
    const kinds = { boolean: "toggle", number: "number", array: "list" } as const;
    const kind = markOf(field).repeatable ? "list" : (kinds[inner.type as keyof typeof kinds] ?? "text");
    const absent = field.safeParse(undefined);
    const choices = inner instanceof z.ZodEnum ? inner.options.map(String) : undefined;
    const { heading, hidden, value = markOf(inner).value } = markOf(field);
    return {
      key,
      flag: flagName(key),
      kind,
      choices,
      value: value ?? choices?.join("|") ?? (kind === "number" ? "n" : "text"),
      heading,
      hidden,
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

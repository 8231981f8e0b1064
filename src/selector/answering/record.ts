// A selector records the model that it learnt from, so that later commands need not name it again.
import { resolve } from "node:path";
import { z } from "zod";
import { count } from "../../base/options.js";
import { exists } from "../../formats/files.js";
import type { AnswererOptions } from "../options.js";
import { ENCODINGS } from "../types.js";
import type { AnsweringModel } from "./answerer.js";

export const Answering = z.object({
  /** A server's address may hold a key, so it is never stored. */
  place: z.enum(["hub", "folder", "server", "library"]),
  model: z.string().min(1),
  settings: z
    .object({
      maxNewTokens: count,
      numBeams: count.max(16),
      lengthPenalty: z.number(),
      encoding: z.enum(ENCODINGS),
      precision: z.enum(["q8", "bf16", "f32"]),
      splitImages: z.boolean(),
    })
    .partial(),
});
export type Answering = z.output<typeof Answering>;

export async function recordAnswering(
  { answerer, endpoint, precision, splitImages }: AnswererOptions,
  { name, generation }: Pick<AnsweringModel, "name" | "generation">,
): Promise<Answering> {
  if (answerer) return { place: "library", model: name, settings: {} };
  if (endpoint !== undefined) return { place: "server", model: name, settings: { ...generation } };
  const settings = { ...generation, precision, splitImages };
  return (await exists(name))
    ? { place: "folder", model: resolve(name), settings }
    : { place: "hub", model: name, settings };
}

export const withModelPath = (record: Answering, change: (path: string) => string): Answering =>
  record.place === "folder" ? { ...record, model: change(record.model) } : record;

/** What the caller must give before the recorded model can answer. Undefined if nothing is missing. */
export function missingModel(record: Answering | undefined, given: Partial<AnswererOptions>): string | undefined {
  if (namesModel(given)) return undefined;
  if (record?.place === "server") return `Give the --endpoint that serves ${record.model}.`;
  return record?.place === "library" ? `Give the answerer ${record.model}, or a --model.` : undefined;
}

export const namesModel = ({ model, endpoint, answerer }: Partial<AnswererOptions>): boolean =>
  (model ?? endpoint ?? answerer) !== undefined;

/**
 * The recorded model and its settings, under those that the caller gave, which must be free of defaults. Naming
 * another model sets aside all that was recorded.
 */
export function recallAnswering(
  record: Answering | undefined,
  given: Partial<AnswererOptions>,
): Partial<AnswererOptions> {
  if (!record || record.place === "library" || given.answerer) return {};
  const named = given.model && (record.place === "folder" ? resolve(given.model) : given.model);
  const isSame =
    (given.endpoint !== undefined) === (record.place === "server") && (named ?? record.model) === record.model;
  if (!isSame) return {};
  const recalled = Object.entries({ ...record.settings, model: record.model });
  return Object.fromEntries(recalled.filter(([key]) => given[key as keyof AnswererOptions] === undefined));
}

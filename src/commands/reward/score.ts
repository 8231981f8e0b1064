import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { flagName } from "../../base/names.js";
import { file, parseOptions, toggle, under } from "../../base/options.js";
import { Owned } from "../../base/owned.js";
import type { Call } from "../../base/progress.js";
import { counted, digits } from "../../base/words.js";
import { loadResponses } from "../../data/load.js";
import { columnMap } from "../../formats/rows/field-names.js";
import { startEngine } from "../../inference/engine.js";
import type { Score } from "../../inference/types.js";
import { openScorer, warnOfCuts } from "../../reward/open.js";
import { batchesOf, BatchScorer } from "../../reward/scoring/batches.js";
import { type OpenedScorer, scoreFile, type ScoreFileResult } from "../../reward/scoring/score-file.js";
import { hasFilters } from "../../reward/scoring/selection.js";
import { defineCommand } from "../shared/command.js";
import { ScorerOptions } from "../shared/load-scorer.js";
import { jobOptions, rowOptions } from "../shared/options.js";

/** These mean something only beside --out. */
const fileOptions = {
  overwrite: toggle.describe("Replace --out and --bad-rows, and drop the unfinished scores of another scorer or data"),
  badRows: file.optional().describe("JSON Lines file in which to set aside the rows that cannot be scored, and go on"),
  ...under("Filters", {
    minScore: z.number().optional().describe("Keep the rows with at least this score"),
    minProbability: z.number().min(0).max(1).optional().describe("Keep the rows with at least this probability"),
    bestPerPrompt: toggle.describe("Keep only the best response to each prompt"),
    pairs: toggle.describe("Write each prompt's best and worst response as a row of chosen and rejected"),
    top: z
      .number()
      .positive()
      .refine((top) => top < 1 || Number.isInteger(top), "expected a whole number, or a share below 1")
      .optional()
      .describe("Keep this many of the best rows, or below 1 this share of them"),
  }),
  ...jobOptions,
};

export const ScoreOptions = z.strictObject({
  data: file.describe("Rows with a prompt and a response: a file or a hub data set"),
  out: file.optional().describe("File to write the rows to with their scores: .jsonl, .csv or .parquet"),
  ...rowOptions,
  ...ScorerOptions.shape,
  model: ScorerOptions.shape.model.optional(),
  ...fileOptions,
});
export type ScoreOptions = z.input<typeof ScoreOptions> & Call;
type Options = z.output<typeof ScoreOptions>;

/** Each list is in row order. */
export interface ScoreResult {
  scores: number[];
  truncated: boolean[];
  /** From a calibrated scorer. */
  probabilities?: number[];
}

export function score(given: ScoreOptions & { out: string }): Promise<ScoreFileResult>;
export function score(given: ScoreOptions & { out?: undefined }): Promise<ScoreResult>;
export function score(given: ScoreOptions): Promise<ScoreResult | ScoreFileResult>;
export async function score(given: ScoreOptions): Promise<ScoreResult | ScoreFileResult> {
  const [options, call] = parseOptions(ScoreOptions, given);
  const { out } = options;
  if (out === undefined) return scoreInMemory(options, call);
  if (options.shard !== undefined && options.top !== undefined) {
    const remedy = "Score the shards without it, join their files, and run `score --top` on that with no scorer.";
    throw new InputError("--top needs every row's score, and a --shard has only some.", remedy);
  }
  const filtersOnly = options.model === undefined && hasFilters(options);
  const settings = { ...options, out, columns: columnMap(options.column), inputs: [options.model] };
  const open = filtersOnly ? undefined : (owned: Owned) => openNamed(owned, options, call);
  const result = await scoreFile({ ...settings, open }, call);
  return result;
}

async function openNamed(owned: Owned, options: Options, call: Call): Promise<OpenedScorer> {
  const scorer = await openScorer(await startEngine(owned, options, call), { ...options, model: options.model! }, call);
  return { scorer, settings: { model: options.model }, batchScale: 1 };
}

async function scoreInMemory(options: Options, call: Call): Promise<ScoreResult> {
  const needsOut = Object.keys(fileOptions).find((key) => (options[key as keyof Options] ?? false) !== false);
  if (needsOut) throw new InputError(`${flagName(needsOut)} needs --out.`, "Name the file to write the rows to.");
  const reading = { columns: columnMap(options.column), defaultSplit: "test", task: "Reading rows" } as const;
  const rows = await loadResponses(options.data, { ...call, ...reading });
  await using owned = new Owned();
  const opened = await openNamed(owned, options, call);
  const [scorer, results] = [new BatchScorer(opened.scorer, 0, rows.length, call), [] as Score[]];
  for await (const batch of batchesOf(rows, (row) => row, opened.batchScale)) {
    for (const result of await scorer.score(batch)) results.push(result);
    scorer.advance(batch.length);
  }
  warnOfCuts(call, results);
  return {
    scores: results.map((result) => result.score),
    truncated: results.map((result) => result.truncated),
    ...(results[0]?.probability !== undefined && { probabilities: results.map((result) => result.probability!) }),
  };
}

function summary(result: ScoreResult | ScoreFileResult): string {
  if ("scores" in result) return result.scores.map((value) => value.toFixed(6)).join("\n");
  const { out, rows, written, setAside, unparsed } = result;
  const parts = [`Read ${counted(rows, "row")} and wrote ${digits(written)} to ${out}.`];
  if (setAside > 0) parts.push(`Set aside ${counted(setAside, "bad row")}.`);
  if (unparsed > 0) parts.push(`The judge gave no verdict on ${counted(unparsed, "row")}.`);
  return parts.join(" ");
}

export const command = defineCommand({
  options: ScoreOptions,
  example: "--model runs/reward --data responses.jsonl --out scored.jsonl",
  run: score,
  summary,
});

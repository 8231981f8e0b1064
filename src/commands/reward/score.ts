import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { flagName } from "../../base/names.js";
import { file, parseOptions, toggle, under } from "../../base/options.js";
import { Owned } from "../../base/owned.js";
import type { Call } from "../../base/progress.js";
import { counted, digits } from "../../base/words.js";
import { loadResponses } from "../../data/load.js";
import { columnMap } from "../../formats/rows/field-names.js";
import { lazyEngine } from "../../inference/engine.js";
import type { Score } from "../../inference/types.js";
import { warnOfCuts } from "../../reward/open.js";
import { localModelOf, noScorer, type OwnScorer, scorerName } from "../../reward/scorers/name.js";
import { type OpenedScorer, openScorer, warnOfUnparsed } from "../../reward/scorers/open.js";
import { batchesOf, BatchScorer } from "../../reward/scoring/batches.js";
import { scoreFile, type ScoreFileResult } from "../../reward/scoring/score-file.js";
import { hasFilters } from "../../reward/scoring/selection.js";
import { defineCommand } from "../shared/command.js";
import { jobOptions, rowOptions } from "../shared/options.js";
import { scorerOptions } from "../shared/scorer-options.js";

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
  ...scorerOptions,
  ...fileOptions,
});
export type ScoreOptions = z.input<typeof ScoreOptions> & Call & { scorer?: OwnScorer };
type Options = z.output<typeof ScoreOptions>;

/** Each list is in row order. */
export interface ScoreResult {
  /** NaN, which JSON writes as null, where a judge's reply had no verdict. */
  scores: number[];
  truncated: boolean[];
  /** From a calibrated scorer. */
  probabilities?: number[];
  /** From a judge: the number of replies that had no verdict. */
  unparsed?: number;
}

export function score(given: ScoreOptions & { out: string }): Promise<ScoreFileResult>;
export function score(given: ScoreOptions & { out?: undefined }): Promise<ScoreResult>;
export function score(given: ScoreOptions): Promise<ScoreResult | ScoreFileResult>;
export async function score(typed: ScoreOptions): Promise<ScoreResult | ScoreFileResult> {
  const { scorer: own, ...given } = { ...typed };
  const [options, call] = parseOptions(ScoreOptions, given);
  const [{ out }, name] = [options, scorerName({ ...options, scorer: own })];
  const open = name && ((owned: Owned) => openScorer(lazyEngine(owned, options, call), name, options, call));
  if (out === undefined) {
    const stray = Object.keys(fileOptions).find((key) => (options[key as keyof Options] ?? false) !== false);
    if (stray) throw new InputError(`${flagName(stray)} needs --out.`, "Name the file to write the rows to.");
    if (open) return scoreInMemory(open, options, call);
  }
  // With no scorer, the filters go by the scores that the rows have.
  if (out === undefined || (!open && !hasFilters(options))) throw noScorer();
  if (options.shard !== undefined && options.top !== undefined) {
    const remedy = "Score the shards without it, join their files, and run `score --top` on that with no scorer.";
    throw new InputError("--top needs every row's score, and a --shard has only some.", remedy);
  }
  const inputs = [name && localModelOf(name), options.rubric, options.correction];
  return scoreFile(
    { ...options, out, columns: columnMap(options.column), inputs, open, lanes: lanesOf(options) },
    call,
  );
}

const lanesOf = ({ endpoint, judgeEndpoint, concurrency }: Options): number =>
  (endpoint ?? judgeEndpoint) === undefined ? 1 : concurrency;

async function scoreInMemory(
  open: (owned: Owned) => Promise<OpenedScorer>,
  options: Options,
  call: Call,
): Promise<ScoreResult> {
  const reading = { columns: columnMap(options.column), defaultSplit: "test", task: "Reading rows" } as const;
  const rows = await loadResponses(options.data, { ...call, ...reading });
  await using owned = new Owned();
  const opened = await open(owned);
  const [scorer, results] = [new BatchScorer(opened, 0, rows.length, call), [] as Score[]];
  for await (const batch of batchesOf(rows, (row) => row, lanesOf(options))) {
    for (const result of await scorer.score(batch)) results.push(result);
    // A judge that gives no verdict at all is not paid for the other batches.
    if (results.length === batch.length) warnOfUnparsed({}, results);
    scorer.advance(batch.length);
  }
  warnOfCuts(call, results);
  const unparsed = warnOfUnparsed(call, results);
  return {
    scores: results.map((result) => result.score),
    truncated: results.map((result) => result.truncated),
    ...(results[0]?.probability !== undefined && { probabilities: results.map((result) => result.probability!) }),
    ...((opened.kind === "judge" || unparsed > 0) && { unparsed }),
  };
}

function summary(result: ScoreResult | ScoreFileResult): string {
  if ("scores" in result) return result.scores.map((value) => value.toFixed(6)).join("\n");
  const { out, rows, written, setAside, unparsed, cut } = result;
  const parts = [`Read ${counted(rows, "row")} and wrote ${digits(written)} to ${out}.`];
  if (setAside > 0) parts.push(`Set aside ${counted(setAside, "bad row")}.`);
  if (unparsed > 0) parts.push(`The judge gave no verdict on ${counted(unparsed, "row")}.`);
  if (cut > 0) parts.push(`Cut ${counted(cut, "over-long text")} for scoring, and none in the file.`);
  return parts.join(" ");
}

export const command = defineCommand({
  options: ScoreOptions,
  example: "--model runs/reward --data responses.jsonl --out scored.jsonl",
  run: score,
  summary,
});

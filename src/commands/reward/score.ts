import { z } from "zod";
import { file, parseOptions } from "../../base/options.js";
import { Owned } from "../../base/owned.js";
import type { Call } from "../../base/progress.js";
import { loadResponses } from "../../data/load.js";
import { columnMap } from "../../formats/rows/field-names.js";
import { lazyEngine } from "../../inference/engine.js";
import { warnOfCuts } from "../../reward/open.js";
import { requireScorerName } from "../../reward/scorers/name.js";
import { openScorer } from "../../reward/scorers/open.js";
import { defineCommand } from "../shared/command.js";
import { rowOptions } from "../shared/options.js";
import { scorerOptions } from "../shared/scorer-options.js";

export const ScoreOptions = z.strictObject({
  data: file.describe("Rows with a prompt and a response: a file or a hub data set"),
  ...rowOptions,
  ...scorerOptions,
});
export type ScoreOptions = z.input<typeof ScoreOptions> & Call;

/** Each list is in row order. */
export interface ScoreResult {
  scores: number[];
  truncated: boolean[];
  /** From a model that was trained and calibrated on ratings. */
  probabilities?: number[];
}

export async function score(given: ScoreOptions): Promise<ScoreResult> {
  const [options, call] = parseOptions(ScoreOptions, given);
  const rows = await loadResponses(options.data, { ...call, columns: columnMap(options.column), defaultSplit: "test" });
  await using owned = new Owned();
  const scorer = await openScorer(lazyEngine(owned, options, call), requireScorerName(options), options, call);
  const results = await scorer.score(rows, call);
  warnOfCuts(call, results);
  return {
    scores: results.map((result) => result.score),
    truncated: results.map((result) => result.truncated),
    ...(results[0]?.probability !== undefined && { probabilities: results.map((result) => result.probability!) }),
  };
}

export const command = defineCommand({
  options: ScoreOptions,
  example: "--model runs/reward --data responses.jsonl",
  run: score,
  summary: ({ scores }) => scores.map((value) => value.toFixed(6)).join("\n"),
});

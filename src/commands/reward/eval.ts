import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { file, name, parseOptions, toggle } from "../../base/options.js";
import { Owned } from "../../base/owned.js";
import { type Call, note, warn } from "../../base/progress.js";
import { counted } from "../../base/words.js";
import { promptDigest } from "../../data/prompt-key.js";
import { lazyEngine } from "../../inference/engine.js";
import { MOST_SLICES } from "../../report/evaluation/facts.js";
import { evaluationPage } from "../../report/evaluation/page.js";
import { checkPagePath, writePage } from "../../report/page.js";
import { keptBaselines } from "../../reward/baselines/store.js";
import { type Benchmark, checkRows } from "../../reward/benchmarks/benchmark.js";
import { BENCHMARKS } from "../../reward/benchmarks/published.js";
import { ask, requirePairs } from "../../reward/evaluation/ask.js";
import { type EvaluationData, readEvaluationData, withoutGroups } from "../../reward/evaluation/data.js";
import {
  differencesOf,
  type EvalRewardResult,
  evaluationFigures,
  type Measured,
  reaches,
  worstFirst,
} from "../../reward/evaluation/figures.js";
import { answered } from "../../reward/evaluation/judged.js";
import { worstMistakes } from "../../reward/evaluation/mistakes.js";
import { readFeedback } from "../../reward/feedback.js";
import { openRewardModelSource, type RewardModelSource } from "../../reward/load.js";
import { type Baselines, fitBaselines, lengthBaselineOf, nothingToCompare } from "../../reward/metrics.js";
import { noScorer, type OwnScorer, type ScorerName, scorerNames } from "../../reward/scorers/name.js";
import { openScorer } from "../../reward/scorers/open.js";
import { defineCommand, FAILED_CHECK } from "../shared/command.js";
import { feedbackData, feedbackOptions } from "../shared/feedback.js";
import {
  pairwiseOption,
  severalScorerOptions,
  withScorerLists,
  type WithScorerLists,
} from "../shared/scorer-options.js";
import { evalRewardSummary } from "./summaries.js";

export type { EvalRewardResult };

export const EvalRewardOptions = z.strictObject({
  data: z
    .array(feedbackData)
    .default([])
    .meta({ value: "file" })
    .describe(`${feedbackData.description}; may be repeated`),
  benchmark: z
    .enum(Object.keys(BENCHMARKS) as (keyof typeof BENCHMARKS)[])
    .optional()
    .describe("Also score by this benchmark's official rule; without --data, its rows come from the hub"),
  by: name.meta({ value: "column" }).optional().describe("Column for each of whose values the accuracy is given"),
  trainData: file
    .optional()
    .describe(
      "Data to fit the word-count baseline and the length rule on; by default the model's own, if trained here",
    ),
  unseen: toggle.describe("Leave out the prompts that the model was trained on, or that --train-data holds"),
  html: file.optional().describe("File to write a report to, with plots and the worst mistakes"),
  minAccuracy: z
    .number()
    .min(0)
    .max(1, "expected a fraction, such as 0.8")
    .optional()
    .describe(`Exit with status ${FAILED_CHECK} if an accuracy, an AUC or a benchmark's score is below this fraction`),
  ...feedbackOptions,
  ...severalScorerOptions,
  ...pairwiseOption,
});
export type EvalRewardOptions = WithScorerLists<Omit<z.input<typeof EvalRewardOptions>, "data">> &
  Call & { data?: string | readonly string[]; scorer?: OwnScorer | readonly OwnScorer[] };
type Options = z.output<typeof EvalRewardOptions>;

export async function evalReward(typed: EvalRewardOptions): Promise<EvalRewardResult> {
  const { scorer: own, data = [], ...given } = { ...typed };
  const [options, call] = parseOptions(EvalRewardOptions, { ...withScorerLists(given), data: [data].flat() });
  const { html, by, minAccuracy } = options;
  const names = scorerNames({ ...options, scorer: own });
  const benchmark = options.benchmark && BENCHMARKS[options.benchmark];
  const files = dataNames(options.data, benchmark);
  if (names.length === 0) throw noScorer();
  if (options.pairwise) requireScores(benchmark);
  if (benchmark && options.unseen)
    throw new InputError("--unseen would change the rows of --benchmark.", "Leave it out.");
  if (html) await checkPagePath(html);

  const sources: (RewardModelSource | undefined)[] = [];
  for (const scorer of names)
    sources.push(scorer.kind === "checkpoint" ? await openRewardModelSource(scorer.model, call) : undefined);
  // All scorers meet the same pairs. Markers stay if one of them reads them, and each of the others removes them itself.
  const reading = {
    ...options,
    keepMarkers: options.keepMarkers || sources.some((source) => source?.card?.keepMarkers),
    eosToken: sources.find(Boolean)?.tokenizer.eosToken,
  };
  const sets: EvaluationData[] = [];
  for (const source of files) {
    const set = await readEvaluationData(source, reading, benchmark?.columns ?? [], call);
    if (benchmark) checkRows(benchmark, set);
    if (!lengthBaselineOf(set.groups)) throw nothingToCompare(set.groups);
    if (options.pairwise) requirePairs(set);
    sets.push(set);
  }
  const fitted = options.trainData && fitBaselines(await readFeedback(options.trainData, "train", reading, call));
  const baselines = fitted ? names.map(() => fitted) : await ownBaselines(sources);
  if (!baselines.some(({ wordCounts }) => wordCounts)) note(call, "For a word-count baseline, give --train-data.");
  for (const [index, set] of sets.entries()) sets[index] = checkOverlap(set, baselines, options.unseen, call);

  const measured: Measured[] = [];
  for (const [index, scorer] of names.entries())
    measured.push(...(await measure(scorer, sets, baselines[index]!, measured, options, call)));
  const ordered = sets.flatMap((set) => measured.filter((one) => one.set === set));
  const results = ordered.map(({ figures }) => figures);
  const differences = differencesOf(ordered);
  if (html) {
    const details = ordered.map(({ figures, judged, set }) => {
      const shown = worstFirst(figures.groups)
        .slice(0, MOST_SLICES)
        .map(([value]) => value);
      return { figures, mistakes: worstMistakes(answered(judged), set.rows, by, shown) };
    });
    await writePage(html, evaluationPage(details, differences, by));
  }
  const { scorer: _scorer, data: _data, costPerRow, ...first } = results[0]!;
  return {
    ...first,
    ...(names[0]!.kind === "judge" && { costPerRow }),
    ...(results.length > 1 && { results }),
    ...(names.length > 1 && { differences }),
    ...(minAccuracy !== undefined && {
      minAccuracy,
      passed: results.every((one) => reaches(one, minAccuracy)),
    }),
    ...(html && { html }),
  };
}

/** A benchmark's name on the hub stands for the split that its published scores use. */
function dataNames(given: readonly string[], benchmark?: Benchmark): string[] {
  if (!benchmark && given.length === 0)
    throw new InputError("--data is required.", `${feedbackData.description}. Or name a --benchmark.`);
  const names = given.length > 0 ? given : [benchmark!.dataset];
  return [...new Set(names)].map((data) => (data === benchmark?.dataset ? `${data}:${benchmark.split}` : data));
}

function requireScores(benchmark?: Benchmark): void {
  if (benchmark?.needsScores)
    throw new InputError(
      `${benchmark.title} compares the gaps between scores, and a pairwise judge gives none.`,
      "Leave --pairwise out.",
    );
}

/** A scorer without training data of its own is held to the baselines of the first that has some. */
async function ownBaselines(sources: readonly (RewardModelSource | undefined)[]): Promise<Baselines[]> {
  const kept = await Promise.all(
    sources.map(async (source): Promise<Baselines> => (source ? keptBaselines(source) : {})),
  );
  const shared = kept.find(({ wordCounts }) => wordCounts) ?? kept.find(({ lengthRule }) => lengthRule) ?? {};
  return kept.map((own) => (own.lengthRule ? own : shared));
}

/** Gives the data to evaluate on. */
function checkOverlap(
  set: EvaluationData,
  baselines: readonly Baselines[],
  unseen: boolean,
  call: Call,
): EvaluationData {
  const { name, groups } = set;
  if (unseen && !baselines.some(({ prompts }) => prompts))
    throw new InputError("--unseen needs the training prompts, and they are not known here.", "Give --train-data.");
  const seen = groups.filter((group) => baselines.some(({ prompts }) => prompts?.has(promptDigest(group))));
  if (seen.length === 0) return set;
  const overlap = `${name}: the training data holds ${seen.length} of its ${counted(groups.length, "prompt")}`;
  if (!unseen) {
    const flattered = "so a model that was trained on it, and the word counts, may look better than they are";
    warn(call, `${overlap}, ${flattered}. --unseen leaves them out.`);
    return set;
  }
  const rest = withoutGroups(set, new Set(seen));
  if (!lengthBaselineOf(rest.groups))
    throw new InputError(`${overlap}, and the others have nothing to compare.`, "Train with a larger --hold-out.");
  note(call, `${overlap}, which are left out.`);
  return rest;
}

/** Only one scorer is in memory at a time. */
async function measure(
  named: ScorerName,
  sets: readonly EvaluationData[],
  baselines: Baselines,
  earlier: readonly Measured[],
  options: Options,
  call: Call,
): Promise<Measured[]> {
  await using owned = new Owned();
  const opened = await openScorer(
    lazyEngine(owned, options, call),
    named,
    { ...options, judgeProbabilities: true },
    call,
  );
  const benchmark = options.benchmark && BENCHMARKS[options.benchmark];
  if (opened.compare) requireScores(benchmark);
  const isTaken = earlier.some(({ figures }) => figures.scorer === opened.name);
  const scorer = isTaken ? `${opened.name} (${earlier.length / sets.length + 1})` : opened.name;
  const measured: Measured[] = [];
  for (const set of sets) {
    const { judged, ...facts } = await ask(opened, set, call);
    const figures = evaluationFigures(set, judged, baselines, { by: options.by, benchmark });
    measured.push({ set, judged, figures: { scorer, data: set.name, ...figures, ...facts } });
  }
  return measured;
}

export const command = defineCommand({
  options: EvalRewardOptions,
  example: "--model runs/reward --data test.jsonl",
  run: evalReward,
  summary: evalRewardSummary,
  status: ({ passed }) => (passed === false ? FAILED_CHECK : 0),
});

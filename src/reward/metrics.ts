import { InputError, RunError } from "../base/errors.js";
import { mean, sum } from "../base/numbers.js";
import { clusteredAuc, type Labelled } from "../stats/auc.js";
import { type Calibration, plattScaling } from "../stats/calibration.js";
import { differenceInterval, type Interval, rateInterval } from "../stats/intervals.js";
import { clusteredRate, complement, credit, type Rate } from "../stats/rate.js";
import { promptDigest } from "../data/prompt-key.js";
import { responseLength } from "../data/text.js";
import type { PromptGroup } from "../data/types.js";
import { styleControlledAccuracy, styleControlledAuc } from "./baselines/style.js";
import { fitWordCounts, type WordCounts, wordCountScore } from "./baselines/word-counts.js";
import { classWeights, bradleyTerryLoss } from "./loss.js";
import { pairCalibration } from "./scoring/pair-calibration.js";

export interface LengthBaseline {
  /** Pair accuracy, or AUC if the data has only ratings. */
  metric: "pair_accuracy" | "auc";
  /** That metric for `lengthRule`, which is the training data's, or without that the better one on this data. */
  lengthBaseline: number;
  lengthRule: "longer" | "shorter";
}

/** What training data teaches without a model. */
export interface Baselines {
  lengthRule?: LengthBaseline["lengthRule"];
  wordCounts?: WordCounts;
  /** The `promptDigest` of each training prompt. */
  prompts?: ReadonlySet<string>;
}

/** Present in the results of commands. */
export interface BaselineFigures {
  /** Whether the training data or this data gave `lengthRule`. */
  lengthRuleFrom: "training" | "evaluation";
  /** `metric` for a word-count model that was fitted on the training data. Null without that data. */
  wordCountBaseline: number | null;
  beatsWordCounts: boolean | null;
  strongestBaseline: "length" | "word_counts" | "chance";
  beatsStrongestBaseline: boolean;
  /** `metric` where length and Markdown help as often as they mislead. Null if they only ever do one of the two. */
  styleControlledAccuracy: number | null;
  styleControlledInterval: Interval | null;
}

export interface Evaluation extends LengthBaseline, Partial<BaselineFigures> {
  /** The scorer's `metric`, ties counting half. */
  accuracy: number;
  /** 95%, allowing for the correlation within a prompt. */
  interval: Interval;
  /** Whether the interval of accuracy minus the length baseline, or chance if that is higher, lies above 0. */
  beatsBaseline: boolean;
  prompts: number;
  pairs: number;
  ratings: number;
  /** The training loss without its centring term, with class weights from this data. NaN without scores. */
  loss: number;

  // Present if there are pairs.
  /** Ties count as wrong. */
  strictAccuracy?: number;
  /** Pairs whose two scores are equal. */
  ties?: number;
  meanChosen?: number;
  meanRejected?: number;
  meanGap?: number;

  // Present if there are ratings that differ.
  auc?: number;
  aucInterval?: Interval;
  /** For `lengthRule` if that is the training data's, and otherwise for the better of the two rules. */
  lengthAuc?: number;
}

export type PairScores = [chosen: number, rejected: number];

type Groups = readonly PromptGroup[];
/** `scores[g][i]` is the score of `groups[g].responses[i]`. */
type Scores = readonly ArrayLike<number>[];

export function fitBaselines(train: Groups): Baselines {
  const lengthRule = lengthBaselineOf(train)?.lengthRule;
  return lengthRule ? { lengthRule, wordCounts: fitWordCounts(train), prompts: new Set(train.map(promptDigest)) } : {};
}

/** Given `baselines`, even empty ones, the result has the `BaselineFigures`. */
export function evaluateScores(groups: Groups, scores: Scores, baselines?: Baselines): Evaluation {
  checkScores(groups, scores);
  const rate = mainRate(groups, scores);
  if (!rate) throw nothingToCompare(groups);
  const controlled = (): Rate | undefined =>
    metricOf(groups) === "auc"
      ? styleControlledAuc(groups, scores)
      : styleControlledAccuracy(groups, pairCredits(groups, scores));
  const figures = againstBaselines(groups, rate, controlled, baselines);
  const lossOptions = { examples: figures.pairs + figures.ratings, centre: 0, classWeights: classWeights(groups) };
  return {
    ...figures,
    loss: sum(groups.map((group, g) => bradleyTerryLoss(group, scores[g]!, lossOptions).loss)),
    ...(figures.pairs > 0 && pairDetails(pairScores(groups, scores).flat())),
    ...ratingDetails(groups, scores, lengthsOf(groups), baselines?.lengthRule),
  };
}

/** For a judge that compares and gives no scores. `credits[g][p]` is its `credit` on `groups[g].pairs[p]`. */
export function evaluateVerdicts(groups: Groups, credits: readonly number[][], baselines: Baselines): Evaluation {
  const all = credits.flat();
  return {
    ...againstBaselines(groups, clusteredRate(credits), () => styleControlledAccuracy(groups, credits), baselines),
    loss: NaN,
    strictAccuracy: all.filter((own) => own === 1).length / all.length,
    ties: all.filter((own) => own === 0.5).length,
  };
}

function againstBaselines(
  groups: Groups,
  rate: Rate,
  controlled: () => Rate | undefined,
  baselines?: Baselines,
): Omit<Evaluation, "loss"> {
  const length = lengthRate(mainRate(groups, lengthsOf(groups))!, baselines?.lengthRule);
  return {
    metric: metricOf(groups),
    accuracy: rate.value,
    interval: rateInterval(rate),
    lengthBaseline: length.rate.value,
    lengthRule: length.rule,
    beatsBaseline: beats(rate, length.rate),
    ...(baselines && baselineFigures(groups, rate, length.rate, controlled(), baselines)),
    prompts: groups.length,
    pairs: sum(groups.map((group) => group.pairs.length)),
    ratings: sum(groups.map((group) => group.ratings.length)),
  };
}

/** Undefined if there is nothing to compare: no pairs, and no two ratings that differ. */
export function lengthBaselineOf(groups: Groups): LengthBaseline | undefined {
  const longer = mainRate(groups, lengthsOf(groups));
  if (!longer) return undefined;
  const { rate, rule } = lengthRate(longer);
  return { metric: metricOf(groups), lengthBaseline: rate.value, lengthRule: rule };
}

/** P(good) = σ(scale · score + offset), fitted to the ratings if two of them differ, and else to the pairs. */
export function fitCalibration(groups: Groups, scores: Scores): Calibration | undefined {
  checkScores(groups, scores);
  return plattScaling(ratedScores(groups, scores).flat()) ?? pairCalibration(groups, scores);
}

export function metricOf(groups: Groups): LengthBaseline["metric"] {
  return groups.some((group) => group.pairs.length > 0) ? "pair_accuracy" : "auc";
}

export function mainRate(groups: Groups, scores: Scores): Rate | undefined {
  if (metricOf(groups) === "auc") return clusteredAuc(ratedScores(groups, scores));
  return clusteredRate(pairCredits(groups, scores));
}

function pairCredits(groups: Groups, scores: Scores): number[][] {
  return pairScores(groups, scores).map((pairs) => pairs.map(([c, j]) => credit(c, j)));
}

function lengthRate(
  longer: Rate,
  rule: LengthBaseline["lengthRule"] = longer.value >= 0.5 ? "longer" : "shorter",
): { rate: Rate; rule: LengthBaseline["lengthRule"] } {
  return { rate: rule === "longer" ? longer : complement(longer), rule };
}

/** A rule that was learned elsewhere may do worse than chance here, and to beat only that shows nothing. */
function beats(rate: Rate, baseline: Rate): boolean {
  const chance = { ...baseline, value: 0.5, influences: baseline.influences.map(() => 0) };
  return differenceInterval(rate, baseline.value < 0.5 ? chance : baseline)[0] > 0;
}

function baselineFigures(
  groups: Groups,
  rate: Rate,
  length: Rate,
  controlled: Rate | undefined,
  fitted: Baselines,
): BaselineFigures {
  const { wordCounts } = fitted;
  const wordScores =
    wordCounts && groups.map(({ responses }) => responses.map((text) => wordCountScore(wordCounts, text)));
  const words = wordScores && mainRate(groups, wordScores)!;
  const strongest = words && words.value > length.value ? words : length;
  return {
    lengthRuleFrom: fitted.lengthRule ? "training" : "evaluation",
    wordCountBaseline: words?.value ?? null,
    beatsWordCounts: words ? beats(rate, words) : null,
    strongestBaseline: strongest.value < 0.5 ? "chance" : strongest === length ? "length" : "word_counts",
    beatsStrongestBaseline: beats(rate, strongest),
    styleControlledAccuracy: controlled?.value ?? null,
    styleControlledInterval: controlled ? rateInterval(controlled) : null,
  };
}

/** There must be at least one pair. */
export function pairDetails(
  pairs: readonly PairScores[],
): Record<"strictAccuracy" | "ties" | "meanChosen" | "meanRejected" | "meanGap", number> {
  return {
    strictAccuracy: pairs.filter(([c, j]) => c > j).length / pairs.length,
    ties: pairs.filter(([c, j]) => c === j).length,
    meanChosen: mean(pairs.map(([c]) => c)),
    meanRejected: mean(pairs.map(([, j]) => j)),
    meanGap: mean(pairs.map(([c, j]) => c - j)),
  };
}

function ratingDetails(
  groups: Groups,
  scores: Scores,
  lengths: Scores,
  rule: Baselines["lengthRule"],
): Partial<Evaluation> {
  const auc = clusteredAuc(ratedScores(groups, scores));
  if (!auc) return {};
  const byLength = lengthRate(clusteredAuc(ratedScores(groups, lengths))!, rule);
  return { auc: auc.value, aucInterval: rateInterval(auc), lengthAuc: byLength.rate.value };
}

function pairScores(groups: Groups, scores: Scores): PairScores[][] {
  return groups.map(({ pairs }, g) =>
    pairs.map(({ chosen, rejected }) => [scores[g]![chosen]!, scores[g]![rejected]!]),
  );
}

function ratedScores(groups: Groups, scores: Scores): Labelled[][] {
  return groups.map(({ ratings }, g) =>
    ratings.map(({ response, target }) => ({ score: scores[g]![response]!, target })),
  );
}

function lengthsOf(groups: Groups): number[][] {
  return groups.map((group) => group.responses.map(responseLength));
}

function checkScores(groups: Groups, scores: Scores): void {
  for (const [g, group] of groups.entries()) {
    const given = Array.from(scores[g] ?? []);
    if (given.length !== group.responses.length) {
      throw new RangeError(`prompt ${g + 1} has ${group.responses.length} responses but ${given.length} scores`);
    }
    if (!given.every(Number.isFinite)) {
      throw new RunError(
        `The scores for prompt ${g + 1} are not all finite. The weights are damaged or have diverged.`,
      );
    }
  }
}

export function nothingToCompare(groups: Groups): InputError {
  const targets = groups.flatMap((group) => group.ratings.map((rating) => rating.target));
  if (targets.length === 0) {
    return new InputError("there are no pairs or ratings to evaluate", "Give data with at least one pair.");
  }
  const value = targets[0] === 1 ? "good" : targets[0] === 0 ? "bad" : "the same";
  return new InputError(
    `AUC needs both good and bad ratings, but every one of the ${targets.length} to evaluate is ${value}`,
    "Add ratings of the other class, hold out more prompts, or give --eval-data that has both.",
  );
}

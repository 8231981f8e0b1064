import { InputError, RunError } from "../base/errors.js";
import { mean, sum } from "../base/numbers.js";
import { clusteredAuc, type Labelled } from "../stats/auc.js";
import { type Calibration, plattScaling } from "../stats/calibration.js";
import { differenceInterval, type Interval, rateInterval } from "../stats/intervals.js";
import { clusteredRate, complement, credit, type Rate } from "../stats/rate.js";
import { responseLength } from "../data/text.js";
import type { PromptGroup } from "../data/types.js";
import { classWeights, bradleyTerryLoss } from "./loss.js";
import { pairCalibration } from "./scoring/pair-calibration.js";

export interface LengthBaseline {
  /** Pair accuracy, or AUC if the data has only ratings. */
  metric: "pair_accuracy" | "auc";
  /** That metric for the better of two rules: always the longer response, always the shorter. */
  lengthBaseline: number;
  lengthRule: "longer" | "shorter";
}

export interface Evaluation extends LengthBaseline {
  /** The scorer's `metric`, ties counting half. */
  accuracy: number;
  /** 95%, allowing for the correlation within a prompt. */
  interval: Interval;
  /** Whether the interval of accuracy minus baseline, on the same comparisons, lies above 0. */
  beatsBaseline: boolean;
  prompts: number;
  pairs: number;
  ratings: number;
  /** The training loss without its centring term, with class weights from this data. */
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
  /** For the better of the two length rules. */
  lengthAuc?: number;
}

export type PairScores = [chosen: number, rejected: number];

type Groups = readonly PromptGroup[];
/** `scores[g][i]` is the score of `groups[g].responses[i]`. */
type Scores = readonly ArrayLike<number>[];

export function evaluateScores(groups: Groups, scores: Scores): Evaluation {
  checkScores(groups, scores);
  const pairs = sum(groups.map((group) => group.pairs.length));
  const ratings = sum(groups.map((group) => group.ratings.length));
  const lengths = lengthsOf(groups);
  const rate = mainRate(groups, scores);
  if (!rate) throw nothingToCompare(groups);
  const baseline = betterRule(mainRate(groups, lengths)!);
  const lossOptions = { examples: pairs + ratings, centre: 0, classWeights: classWeights(groups) };

  return {
    metric: metricOf(groups),
    accuracy: rate.value,
    interval: rateInterval(rate),
    lengthBaseline: baseline.rate.value,
    lengthRule: baseline.rule,
    beatsBaseline: differenceInterval(rate, baseline.rate)[0] > 0,
    prompts: groups.length,
    pairs,
    ratings,
    loss: sum(groups.map((group, g) => bradleyTerryLoss(group, scores[g]!, lossOptions).loss)),
    ...(pairs > 0 && pairDetails(pairScores(groups, scores).flat())),
    ...ratingDetails(groups, scores, lengths),
  };
}

/** Undefined if there is nothing to compare: no pairs, and no two ratings that differ. */
export function lengthBaselineOf(groups: Groups): LengthBaseline | undefined {
  const longer = mainRate(groups, lengthsOf(groups));
  if (!longer) return undefined;
  const { rate, rule } = betterRule(longer);
  return { metric: metricOf(groups), lengthBaseline: rate.value, lengthRule: rule };
}

/** P(good) = σ(scale · score + offset), fitted to the ratings if two of them differ, and else to the pairs. */
export function fitCalibration(groups: Groups, scores: Scores): Calibration | undefined {
  checkScores(groups, scores);
  return plattScaling(ratedScores(groups, scores).flat()) ?? pairCalibration(groups, scores);
}

function metricOf(groups: Groups): LengthBaseline["metric"] {
  return groups.some((group) => group.pairs.length > 0) ? "pair_accuracy" : "auc";
}

function mainRate(groups: Groups, scores: Scores): Rate | undefined {
  if (metricOf(groups) === "auc") return clusteredAuc(ratedScores(groups, scores));
  return clusteredRate(pairScores(groups, scores).map((pairs) => pairs.map(([c, j]) => credit(c, j))));
}

function betterRule(longer: Rate): { rate: Rate; rule: LengthBaseline["lengthRule"] } {
  return longer.value >= 0.5 ? { rate: longer, rule: "longer" } : { rate: complement(longer), rule: "shorter" };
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

function ratingDetails(groups: Groups, scores: Scores, lengths: Scores): Partial<Evaluation> {
  const auc = clusteredAuc(ratedScores(groups, scores));
  if (!auc) return {};
  const byLength = betterRule(clusteredAuc(ratedScores(groups, lengths))!);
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

function nothingToCompare(groups: Groups): InputError {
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

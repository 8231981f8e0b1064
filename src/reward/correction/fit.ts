// A length correction with what it gains on prompts that it was not fitted on.
import { range } from "../../base/numbers.js";
import { Random } from "../../base/random.js";
import { clusteredAuc } from "../../stats/auc.js";
import type { Calibration } from "../../stats/calibration.js";
import { differenceInterval, type Interval } from "../../stats/intervals.js";
import { clusteredRate, credit, type Rate } from "../../stats/rate.js";
import { styleControlledAccuracy, styleControlledAuc } from "../baselines/style.js";
import { fitCalibration } from "../metrics.js";
import { correctedScores, fitCurve, type LengthCurve, lengthOf, type ScoredGroup } from "./curve.js";

export const FOLDS = 5;

export interface Gain {
  before: number;
  after: number;
  /** 95%, of after minus before. */
  interval: Interval;
}

export interface Gains {
  /** Pair accuracy, or AUC if the data has only ratings. */
  metric: "pair_accuracy" | "auc";
  accuracy?: Gain;
  /** With length and Markdown controlled for. Absent if they never favour both right and wrong answers. */
  styleControlled?: Gain;
  /** On the pairs whose better response has more characters, and fewer. */
  betterIsLonger?: Gain;
  betterIsShorter?: Gain;
}

/** The probability is fitted to the corrected scores, since the scorer's own belongs to the others. */
export function fitCorrection(groups: readonly ScoredGroup[]): LengthCurve & { calibration?: Calibration } {
  const curve = fitCurve(groups);
  const scores = groups.map((group) => correctedScores(curve, group));
  return { ...curve, calibration: fitCalibration(groups, scores) };
}

/** Each prompt's scores, corrected by a curve that was fitted without it. */
export function crossValidatedScores(groups: readonly ScoredGroup[], seed: number): number[][] {
  const foldOf = new Random(seed, "folds").shuffled(range(groups.length)).map((place) => place % FOLDS);
  const curves = range(FOLDS).map((fold) => fitCurve(groups.filter((_, g) => foldOf[g] !== fold)));
  return groups.map((group, g) => correctedScores(curves[foldOf[g]!]!, group));
}

type Scores = readonly number[][];

export function gainsOf(groups: readonly ScoredGroup[], corrected: Scores): Gains {
  const gain = (rate: (scores: Scores) => Rate | undefined): Gain | undefined => {
    const [before, after] = [rate(groups.map(({ scores }) => scores)), rate(corrected)];
    return before && after && { before: before.value, after: after.value, interval: differenceInterval(after, before) };
  };
  if (groups.every(({ pairs }) => pairs.length === 0)) {
    const auc = (scores: Scores): Rate | undefined =>
      clusteredAuc(
        groups.map(({ ratings }, g) =>
          ratings.map(({ response, target }) => ({ score: scores[g]![response]!, target })),
        ),
      );
    return {
      metric: "auc",
      accuracy: gain(auc),
      styleControlled: gain((scores) => styleControlledAuc(groups, scores)),
    };
  }

  const credits = (scores: Scores): number[][] =>
    groups.map(({ pairs }, g) =>
      pairs.map(({ chosen, rejected }) => credit(scores[g]![chosen]!, scores[g]![rejected]!)),
    );
  const longerWins = credits(groups.map(({ responses }) => responses.map((response) => lengthOf(response))));
  const accuracy =
    (wanted?: 0 | 1) =>
    (scores: Scores): Rate | undefined => {
      const outcomes = credits(scores)
        .map((own, g) => own.filter((_, pair) => wanted === undefined || longerWins[g]![pair] === wanted))
        .filter((own) => own.length > 0);
      return outcomes.length > 0 ? clusteredRate(outcomes) : undefined;
    };
  return {
    metric: "pair_accuracy",
    accuracy: gain(accuracy()),
    styleControlled: gain((scores) => styleControlledAccuracy(groups, credits(scores))),
    betterIsLonger: gain(accuracy(1)),
    betterIsShorter: gain(accuracy(0)),
  };
}

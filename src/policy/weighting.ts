import { InputError } from "../base/errors.js";
import { largest, mean, smallest, sum } from "../base/numbers.js";
import { standardDeviation } from "../stats/correlation.js";
import type { Prediction } from "../inference/sequences.js";

export const WEIGHTINGS = ["exp", "linear", "uniform", "script", "script-row"] as const;
export type Weighting = (typeof WEIGHTINGS)[number];

const MAX_WEIGHT = 20;

export interface WeightRule {
  weighting: Weighting;
  /** The mean score that `exp` subtracts: that of all rows, or that of the prompt. */
  baseline: "global" | "prompt";
  beta: number;
}

/** The teaching script's weightings depend on the batch and on the model's own predictions. */
export const isScripted = (weighting: Weighting): boolean => weighting.startsWith("script");

/** Each row's weight, from the scores by prompt. Their mean is 1, and no weight depends on batching. */
export function rowWeights(
  scores: readonly (readonly number[])[],
  { weighting, baseline, beta }: WeightRule,
): number[] {
  const all = scores.flat();
  const lowest = smallest(all);
  const remedy = "Use --weighting exp, which takes any scores.";
  if (isScripted(weighting) && lowest <= 0)
    throw new InputError(`The teaching script's weighting needs scores above 0, and one is ${lowest}.`, remedy);
  if (weighting === "linear" && (lowest < 0 || largest(all) === 0))
    throw new InputError(
      `--weighting linear cannot take ${lowest < 0 ? `a score of ${lowest}` : "scores that are all 0"}.`,
      remedy,
    );

  let weights = weighting === "linear" ? all : all.map(() => 1);
  const [overall, spread] = [mean(all), standardDeviation(all)];
  if (weighting === "exp" && spread > 0) {
    weights = scores.flatMap((own) => {
      const centre = baseline === "prompt" ? mean(own) : overall;
      return own.map((score) => Math.min(Math.exp((score - centre) / spread / beta), MAX_WEIGHT));
    });
  }
  const average = mean(weights);
  return weights.map((weight) => weight / average);
}

/** (Σw)² / Σw²: how many equally weighted rows would carry as much information. */
export const effectiveSampleSize = (weights: readonly number[]): number =>
  sum(weights) ** 2 / sum(weights.map((weight) => weight ** 2));

interface WeightedTargets {
  score: number;
  weight: number;
  /** By target: false for the padding of a literal batch, which has no loss. */
  isReal: readonly boolean[];
}

const realCount = ({ isReal }: WeightedTargets): number => sum(isReal.map(Number));

/** R = score / the batch's top score × hits / real targets. Hits on padding count too, so R can pass 1. */
export function scriptedRewards(rows: readonly WeightedTargets[], predictions: readonly Prediction[]): number[] {
  const top = largest(rows.map(({ score }) => score));
  return rows.map((row, i) => ((row.score / top) * sum(predictions[i]!.hits.map(Number))) / realCount(row));
}

/** By row, the c of L = Σ c · (-ln p) over its real targets. `rewards` is R, for the weightings that use it. */
export function tokenWeights(
  weighting: Weighting,
  rows: readonly WeightedTargets[],
  rewards: readonly number[],
): number[] {
  if (weighting === "script") {
    const weight = (1 - mean(rewards)) / sum(rows.map(realCount));
    return rows.map(() => weight);
  }
  return rows.map(
    (row, i) => (weighting === "script-row" ? 1 - rewards[i]! : row.weight) / rows.length / realCount(row),
  );
}

/** `meanLoss` is the unweighted mean of each row's own mean. */
export function weightedLoss(
  rows: readonly WeightedTargets[],
  predictions: readonly Prediction[],
  weights: readonly number[],
): { loss: number; meanLoss: number } {
  const totals = rows.map(({ isReal }, i) => -sum(predictions[i]!.logProbs.filter((_, t) => isReal[t])));
  return {
    loss: sum(totals.map((total, i) => weights[i]! * total)),
    meanLoss: mean(totals.map((total, i) => total / realCount(rows[i]!))),
  };
}

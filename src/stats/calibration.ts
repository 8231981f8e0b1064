import { mean, sum } from "../base/numbers.js";
import type { Labelled } from "./auc.js";
import { standardDeviation } from "./correlation.js";
import { sigmoid } from "./logistic.js";
import { logisticRegression } from "./logistic-regression.js";

/** probability = σ(scale · score + offset). */
export interface Calibration {
  scale: number;
  offset: number;
}

export const calibrated = ({ scale, offset }: Calibration, score: number): number => sigmoid(scale * score + offset);

/** The least change in log-odds over one standard deviation of the logits. */
const LEAST_SLOPE = 0.01;

/** Platt scaling, for targets from 0 to 1. Undefined if all targets are equal. */
export function plattScaling(items: readonly Labelled[]): Calibration | undefined {
  if (items.every(({ target }) => target === items[0]!.target)) return undefined;
  // Platt's targets stop short of 0 and 1, which keeps the fit finite when the scores separate the classes.
  const good = sum(items.map(({ target }) => target));
  const [high, low] = [(good + 1) / (good + 2), 1 / (items.length - good + 2)];
  const targets = items.map(({ target }) => target * high + (1 - target) * low);
  const baseRate = Math.log(mean(targets) / (1 - mean(targets)));
  if (items.every(({ score }) => score === items[0]!.score)) return { scale: 0, offset: baseRate };

  // Standardised scores keep Newton's equations well conditioned at any scale.
  const centre = mean(items.map(({ score }) => score));
  const deviation = standardDeviation(items.map(({ score }) => score));
  const observations = items.map(({ score }, i) => ({
    features: [(score - centre) / deviation, 1],
    target: targets[i]!,
  }));
  const [scale, offset] = logisticRegression(observations, 0) as [number, number];
  return { scale: scale / deviation, offset: offset - (scale * centre) / deviation };
}

/** Calibration must not change the ranking. Where the best fit falls, this one stays near the base rate and rises. */
export function risingFit(items: readonly Labelled[]): Calibration | undefined {
  const fit = plattScaling(items);
  if (!fit) return undefined;
  const scores = items.map(({ score }) => score);
  const deviation = standardDeviation(scores);
  const scale = LEAST_SLOPE / (deviation > 1e-6 ? deviation : 1);
  if (fit.scale >= scale) return fit;
  const flat = plattScaling(items.map(({ target }) => ({ score: 0, target })))!;
  return { scale, offset: flat.offset - scale * mean(scores) };
}

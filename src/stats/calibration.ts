import { mean, sum } from "../base/numbers.js";
import type { Labelled } from "./auc.js";
import { standardDeviation } from "./correlation.js";
import { sigmoid, softplus } from "./logistic.js";

/** probability = σ(scale · score + offset). */
export interface Calibration {
  scale: number;
  offset: number;
}

export const calibrated = ({ scale, offset }: Calibration, score: number): number => sigmoid(scale * score + offset);

const MOST_STEPS = 100;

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
  const xs = items.map(({ score }) => (score - centre) / deviation);
  const { scale, offset } = fitLogistic(xs, targets, { scale: 0, offset: baseRate });
  return { scale: scale / deviation, offset: offset - (scale * centre) / deviation };
}

/** Newton's method on the cross-entropy, halving each step until it helps. */
function fitLogistic(xs: number[], targets: number[], start: Calibration): Calibration {
  const lossAt = ({ scale, offset }: Calibration): number =>
    sum(xs.map((x, i) => softplus(scale * x + offset) - targets[i]! * (scale * x + offset)));

  let fit = start;
  for (let steps = 0; steps < MOST_STEPS; steps++) {
    const loss = lossAt(fit);
    const step = newtonStep(xs, targets, fit);
    let better: Calibration | undefined;
    for (let size = 1; !better && size > 1e-6; size /= 2) {
      const trial = { scale: fit.scale - size * step.scale, offset: fit.offset - size * step.offset };
      if (lossAt(trial) < loss) better = trial;
    }
    if (!better) break;
    fit = better;
  }
  return fit;
}

/** H⁻¹ g, where g = Σ (p - t) [x, 1] and H = Σ p (1 - p) [x, 1] [x, 1]ᵀ. */
function newtonStep(xs: number[], targets: number[], fit: Calibration): Calibration {
  const ps = xs.map((x) => calibrated(fit, x));
  const slope = (power: number): number => sum(ps.map((p, i) => (p - targets[i]!) * xs[i]! ** power));
  const curvature = (power: number): number => sum(ps.map((p, i) => p * (1 - p) * xs[i]! ** power));
  const [g0, g1, h0, h1, h2] = [slope(0), slope(1), curvature(0), curvature(1), curvature(2)];
  const determinant = h2 * h0 - h1 ** 2;
  return { scale: (h0 * g1 - h1 * g0) / determinant, offset: (h2 * g0 - h1 * g1) / determinant };
}

import { choleskySolver } from "../base/matrix.js";
import { range, sum } from "../base/numbers.js";
import { dot } from "../base/vectors.js";
import { sigmoid, softplus } from "./logistic.js";

export interface Observation {
  features: readonly number[];
  /** From 0 to 1. */
  target: number;
  weight?: number;
}

const MOST_STEPS = 100;

/**
 * The w that minimises Σ weight · cross-entropy(σ(w · features), target) + penalty · ‖w‖² / 2, by Newton's method with
 * each step halved until it helps. It suits a few features of about unit size, and adds no intercept.
 */
export function logisticRegression(observations: readonly Observation[], penalty: number): number[] {
  const columns = range(observations[0]?.features.length ?? 0);
  const lossAt = (w: number[]): number =>
    (penalty * dot(w, w)) / 2 +
    sum(
      observations.map(
        ({ features, target, weight = 1 }) => weight * (softplus(dot(w, features)) - target * dot(w, features)),
      ),
    );

  let fit = columns.map(() => 0);
  for (let steps = 0; steps < MOST_STEPS; steps++) {
    // g = Σ (p - t) x and H = Σ p (1 - p) x xᵀ.
    const gradient = Float64Array.from(fit, (value) => penalty * value);
    const curvature = columns.map(() => new Float64Array(columns.length));
    for (const { features, target, weight = 1 } of observations) {
      const p = sigmoid(dot(fit, features));
      for (const i of columns) {
        gradient[i]! += weight * (p - target) * features[i]!;
        for (const j of columns) curvature[i]![j]! += weight * p * (1 - p) * features[i]! * features[j]!;
      }
    }
    const step = choleskySolver(curvature, penalty, dot)?.(gradient);
    const loss = lossAt(fit);
    let better: number[] | undefined;
    for (let size = 1; step && !better && size > 1e-6; size /= 2) {
      const trial = fit.map((value, i) => value - size * step[i]!);
      if (lossAt(trial) < loss) better = trial;
    }
    if (!better) break;
    fit = better;
  }
  return fit;
}

import { mean, sum } from "../base/numbers.js";

// Rounding in the mean would give a constant some variance.
const isConstant = (values: readonly number[]): boolean => values.every((value) => value === values[0]);

/** Of the values themselves: it divides by their number. */
export function standardDeviation(values: readonly number[]): number {
  if (isConstant(values)) return 0;
  const centre = mean(values);
  return Math.sqrt(mean(values.map((value) => (value - centre) ** 2)));
}

/** Pearson's r. Null if either side never varies. */
export function pearson(xs: readonly number[], ys: readonly number[]): number | null {
  if (isConstant(xs) || isConstant(ys)) return null;
  const [x, y] = [mean(xs), mean(ys)];
  const covariance = sum(xs.map((value, i) => (value - x) * (ys[i]! - y))) / xs.length;
  return covariance / (standardDeviation(xs) * standardDeviation(ys));
}

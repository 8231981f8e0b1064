/** σ(x) = 1 / (1 + e^-x). */
export function sigmoid(x: number): number {
  return 1 / (1 + Math.exp(-x));
}

/** ln(1 + e^x) = -ln σ(-x). exp() sees only values <= 0 here, so it cannot overflow. */
export function softplus(x: number): number {
  return Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)));
}

/** ln Σ e^x. The largest value is taken out first, so that exp() cannot overflow. */
export function logSumExp(values: ArrayLike<number>): number {
  let [top, total] = [-Infinity, 0];
  for (let i = 0; i < values.length; i++) if (values[i]! > top) top = values[i]!;
  for (let i = 0; i < values.length; i++) total += Math.exp(values[i]! - top);
  return top + Math.log(total);
}

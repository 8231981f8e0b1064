// Figures as the evidence of a finding writes them.
import { percent } from "../base/numbers.js";
import { counted } from "../base/words.js";
import type { Estimate } from "../stats/cluster-bootstrap.js";
import type { Measured } from "./measure.js";

export const decimal = (value: number): string =>
  Math.abs(value) >= 0.1 || value === 0 ? value.toFixed(2) : value.toPrecision(2);

export const withInterval = (value: number, [low, high]: readonly number[]): string =>
  `${percent(value)} (95% interval ${percent(low!)} to ${percent(high!)})`;

export const inPoints = ({ value, interval: [low, high] }: Estimate): string =>
  `${(100 * value).toFixed(1)} points (95% interval ${(100 * low).toFixed(1)} to ${(100 * high).toFixed(1)})`;

/** Such as "76.0% (95% interval 72.0% to 80.0%) on the saved pairs (800 pairs, 200 prompts)". */
export function accuracyOn({ label, figures: { accuracy, interval, pairs, prompts } }: Measured): string {
  return `${withInterval(accuracy, interval)} on ${label} (${counted(pairs, "pair")}, ${counted(prompts, "prompt")})`;
}

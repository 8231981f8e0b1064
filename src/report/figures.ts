import { percent } from "../base/numbers.js";

/** One figure, worded once for the terminal and for pages. */
export interface Fact {
  name: string;
  value: string;
  note?: string;
}

export const between = ([low, high]: readonly number[]): string => `95% interval ${percent(low!)} to ${percent(high!)}`;

/** To two places. What rounds to zero has no sign. */
export const signed = (value: number): string =>
  Math.abs(value) < 0.005 ? "0.00" : `${value > 0 ? "+" : ""}${value.toFixed(2)}`;

import { percent } from "../base/numbers.js";

/** One figure, worded once for the terminal and for pages. */
export interface Fact {
  name: string;
  value: string;
  note?: string;
}

export const between = ([low, high]: readonly number[]): string => `95% interval ${percent(low!)} to ${percent(high!)}`;

import { largest, range, smallest } from "../base/numbers.js";

export interface Axis {
  title: string;
  low: number;
  high: number;
  ticks: { value: number; text: string }[];
}

export const SHARE_AXIS: Omit<Axis, "title"> = {
  low: 0,
  high: 1,
  ticks: range(5).map((quarter) => ({ value: quarter / 4, text: `${25 * quarter}%` })),
};

/** Covers the values, which must be finite, with about five steps of 1, 2 or 5 times a power of ten. */
export function axisFor(title: string, values: readonly number[], { whole = false } = {}): Axis {
  let [least, most] = [smallest(values), largest(values)];
  if (values.length === 0) [least, most] = [0, 1];
  const pad = Math.max(1, Math.abs(most) / 10);
  if (most - least <= 1e-6 * pad) [least, most] = [whole ? Math.max(0, least - pad) : least - pad, most + pad];
  const rough = Math.max((most - least) / 6, whole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const [first, last] = [Math.floor(least / step), Math.ceil(most / step)];
  const ticks = range(last - first + 1, first).map((count) => {
    const value = Number((count * step).toPrecision(12));
    return { value, text: String(value) };
  });
  return { title, low: first * step, high: last * step, ticks };
}

/** From 0 at the low end to 100 at the high end. */
export function along({ low, high }: Axis, value: number): number {
  return Number(((100 * (value - low)) / (high - low)).toFixed(2));
}

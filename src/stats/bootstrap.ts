import type { Random } from "../base/random.js";
import type { Interval } from "./intervals.js";

const RESAMPLES = 10_000;

/** The percentile interval of a mean. Given each item's difference between two methods, it is the paired bootstrap. */
export function bootstrapInterval(values: readonly number[], random: Random): Interval {
  const means = new Float64Array(RESAMPLES).map(() => {
    let total = 0;
    for (let draw = 0; draw < values.length; draw++) total += values[random.below(values.length)]!;
    return total / values.length;
  });
  const tail = RESAMPLES / 40;
  means.sort();
  return [means[tail - 1]!, means[RESAMPLES - tail]!];
}

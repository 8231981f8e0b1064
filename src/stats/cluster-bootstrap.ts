import { sum } from "../base/numbers.js";
import { Random } from "../base/random.js";
import type { Interval } from "./intervals.js";

const DRAWS = 1000;

/** By cluster: the sum of its outcomes, and their number. There must be at least one. */
export type Clusters = ReadonlyMap<string, { total: number; count: number }>;

export interface Estimate {
  value: number;
  interval: Interval;
}

export function clustersOf<Item extends { key: string }>(
  items: readonly Item[],
  outcome: (item: Item) => number,
): Clusters {
  const clusters = new Map<string, { total: number; count: number }>();
  for (const item of items) {
    const { total, count } = clusters.get(item.key) ?? { total: 0, count: 0 };
    clusters.set(item.key, { total: total + outcome(item), count: count + 1 });
  }
  return clusters;
}

/** The mean outcome, with the percentile interval from drawing whole clusters with replacement. */
export function clusterMean(clusters: Clusters, seed: number): Estimate {
  const draws = resample(clusters, [...clusters.keys()].sort(), new Random(seed, "clusters"));
  return { value: meanOf(clusters), interval: percentiles(draws) };
}

/** mean(a) - mean(b). Where the two share clusters, both are given the same draws. */
export function clusterDifference(a: Clusters, b: Clusters, seed: number): Estimate {
  const union = [...new Set([...a.keys(), ...b.keys()])].sort();
  const isPaired = union.length < a.size + b.size;
  const [first, second] = [a, b].map((clusters, side) =>
    resample(
      clusters,
      isPaired ? union : [...clusters.keys()].sort(),
      new Random(seed, "clusters", isPaired ? 0 : side),
    ),
  );
  return { value: meanOf(a) - meanOf(b), interval: percentiles(first!.map((value, i) => value - second![i]!)) };
}

function meanOf(clusters: Clusters): number {
  const parts = [...clusters.values()];
  return sum(parts.map(({ total }) => total)) / sum(parts.map(({ count }) => count));
}

function resample(clusters: Clusters, keys: readonly string[], random: Random): Float64Array {
  const totals = Float64Array.from(keys, (key) => clusters.get(key)?.total ?? 0);
  const counts = Float64Array.from(keys, (key) => clusters.get(key)?.count ?? 0);
  return new Float64Array(DRAWS).map(() => {
    let [total, count] = [0, 0];
    for (let draw = 0; draw < keys.length; draw++) {
      const index = random.below(keys.length);
      total += totals[index]!;
      count += counts[index]!;
    }
    return count > 0 ? total / count : meanOf(clusters);
  });
}

function percentiles(draws: Float64Array): Interval {
  const tail = DRAWS / 40;
  draws.sort();
  return [draws[tail]!, draws[DRAWS - tail - 1]!];
}

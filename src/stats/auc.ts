import { sum } from "../base/numbers.js";
import type { Rate } from "./rate.js";

export interface Labelled {
  score: number;
  target: number;
}

/**
 * Of all two items with unequal targets, the share whose scores are in the same order, ties counting half. For
 * targets of 0 and 1 that is the area under the ROC curve. Influences are DeLong's, summed by cluster.
 * Undefined if all targets are equal. Takes O(n log n).
 */
export function clusteredAuc(clusters: readonly (readonly Labelled[])[]): Rate | undefined {
  const items = clusters.flat();
  const upward = againstLowerTargets(items);
  const downward = againstLowerTargets(items.map(({ score, target }) => ({ score: -score, target: -target })));
  const comparisons = sum(upward.map((tally) => tally.rivals));
  if (comparisons === 0) return undefined;
  const value = sum(upward.map((tally) => tally.wins)) / comparisons;

  let end = 0;
  const totals = clusters.map((cluster) => {
    const start = end;
    end += cluster.length;
    const tallies = [...upward.slice(start, end), ...downward.slice(start, end)];
    return { wins: sum(tallies.map((tally) => tally.wins)), rivals: sum(tallies.map((tally) => tally.rivals)) };
  });
  return {
    value,
    influences: totals.map(({ wins, rivals }) => (wins - value * rivals) / comparisons),
    shares: totals.map(({ rivals }) => rivals / comparisons),
    observations: items.length,
  };
}

/** Per item: how many items have a lower target, and how many of those it outscores. */
function againstLowerTargets(items: readonly Labelled[]): { rivals: number; wins: number }[] {
  const distinct = [...new Set(items.map((item) => item.score))].sort((a, b) => a - b);
  const rankOf = new Map(distinct.map((score, index) => [score, index + 1]));
  const lower = new RankCounts(distinct.length);
  const tallies = items.map(() => ({ rivals: 0, wins: 0 }));
  const order = [...items.keys()].sort((a, b) => items[a]!.target - items[b]!.target);

  let added = 0;
  for (const index of order) {
    const { score, target } = items[index]!;
    while (items[order[added]!]!.target < target) lower.add(rankOf.get(items[order[added++]!]!.score)!);
    const rank = rankOf.get(score)!;
    tallies[index] = { rivals: added, wins: (lower.upTo(rank - 1) + lower.upTo(rank)) / 2 };
  }
  return tallies;
}

/** A Fenwick tree over ranks from 1. */
class RankCounts {
  private readonly tree: Uint32Array;

  constructor(ranks: number) {
    this.tree = new Uint32Array(ranks + 1);
  }

  add(rank: number): void {
    for (let node = rank; node < this.tree.length; node += node & -node) this.tree[node]!++;
  }

  upTo(rank: number): number {
    let count = 0;
    for (let node = rank; node > 0; node -= node & -node) count += this.tree[node]!;
    return count;
  }
}

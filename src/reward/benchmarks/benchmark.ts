// A benchmark's figures are weighted sums of means, which gives each of them an interval in the same way.
import { InputError } from "../../base/errors.js";
import { keyedByValue } from "../../base/names.js";
import { mean, sum } from "../../base/numbers.js";
import { type Interval, rateInterval } from "../../stats/intervals.js";
import type { Contest } from "../evaluation/contests.js";
import type { EvaluationData, EvaluationRow } from "../evaluation/data.js";

/** One mean of a figure. */
export interface Term {
  weight: number;
  outcomes: { cluster: number; value: number }[];
}

export interface Benchmark {
  title: string;
  /** On the hub. */
  dataset: string;
  split: string;
  columns: string[];
  /** Verdicts on pairs are not enough for its rule. */
  needsScores?: boolean;
  /** Says what keeps a row from being one of this benchmark's. */
  fault(row: EvaluationRow): string | false;
  /** A section without rows has no terms. `tie` is what equal scores earn, which is officially 0. */
  score(contests: readonly Contest[], tie: number): { overall: Term[]; sections: Record<string, Term[]> };
}

/** The mean of `value` over `contests`, or nothing if there are none. */
export function meanOver<Item extends { cluster: number }>(
  items: readonly Item[],
  value: (item: Item) => number,
  weight = 1,
): Term[] {
  const outcomes = items.map((item) => ({ cluster: item.cluster, value: value(item) }));
  return outcomes.length > 0 ? [{ weight, outcomes }] : [];
}

/** The weighted mean of those parts that have rows. */
export function average(parts: readonly Term[][], weights = parts.map(() => 1)): Term[] {
  const total = sum(weights.filter((_, i) => parts[i]!.length > 0));
  return parts.flatMap((terms, i) => terms.map((term) => ({ ...term, weight: (term.weight * weights[i]!) / total })));
}

/** A reply that could not be parsed has a lead of NaN, and is wrong. */
export const win = (lead: number, tie: number): number => (lead === 0 ? tie : Number(lead > 0));

export function unlessShaped({ trace }: EvaluationRow, count: number): string | false {
  const fits = trace?.chosen.length === count && trace.rejected.length === count;
  return !fits && `it must have ${count} chosen and ${count} rejected`;
}

export function unlessKnown(
  { cells }: EvaluationRow,
  column: string,
  isKnown: (value: string) => boolean,
): string | false {
  const value = cells.get(column);
  if (value === undefined) return `it has no "${column}"`;
  return !isKnown(value) && `its "${column}" is ${JSON.stringify(value.slice(0, 40))}`;
}

/** Call it before any scoring. */
export function checkRows(benchmark: Benchmark, { rows }: EvaluationData): void {
  for (const row of rows) {
    const fault = benchmark.fault(row);
    const remedy = `Give rows of ${benchmark.dataset}, or leave --benchmark out.`;
    if (fault) throw new InputError(`this is not a row of ${benchmark.title}: ${fault}`, remedy, row.at);
  }
}

export interface BenchmarkScore {
  score: number;
  interval: Interval;
  /** The same with ties as half right, as in `accuracy`. */
  tiesAsHalf: number;
  /** What always picking the longer response gets, by the official rule. */
  longerBaseline: number;
}

export interface BenchmarkFigures extends BenchmarkScore {
  name: string;
  rows: number;
  sections: Record<string, BenchmarkScore>;
  /** Sections without rows. With any, `score` cannot be compared with published ones. */
  missingSections: string[];
}

const valueOf = (terms: readonly Term[]): number =>
  sum(terms.map(({ weight, outcomes }) => weight * mean(outcomes.map(({ value }) => value))));

function intervalOf(terms: readonly Term[]): Interval {
  const clusters = new Map<number, { influence: number; share: number }>();
  for (const { weight, outcomes } of terms) {
    const [centre, part] = [mean(outcomes.map(({ value }) => value)), weight / outcomes.length];
    for (const { cluster, value } of outcomes) {
      const { influence, share } = clusters.get(cluster) ?? { influence: 0, share: 0 };
      clusters.set(cluster, { influence: influence + part * (value - centre), share: share + part });
    }
  }
  const parts = [...clusters.values()];
  return rateInterval({
    // The tie-breaking term of RewardBench 2 can take a score just past either end.
    value: Math.min(1, Math.max(0, valueOf(terms))),
    influences: parts.map(({ influence }) => influence),
    shares: parts.map(({ share }) => share),
    observations: sum(terms.map(({ outcomes }) => outcomes.length)),
  });
}

/** `byLength` are the same rows, as judged by length. */
export function benchmarkFigures(
  benchmark: Benchmark,
  contests: readonly Contest[],
  byLength: readonly Contest[],
): BenchmarkFigures {
  const all = [benchmark.score(contests, 0), benchmark.score(contests, 0.5), benchmark.score(byLength, 0)];
  const scoreOf = ([official, halves, longer]: Term[][]): BenchmarkScore => ({
    score: valueOf(official!),
    interval: intervalOf(official!),
    tiesAsHalf: valueOf(halves!),
    longerBaseline: valueOf(longer!),
  });
  const names = Object.keys(all[0]!.sections);
  const missingSections = names.filter((name) => all[0]!.sections[name]!.length === 0);
  const present = names.filter((name) => !missingSections.includes(name));
  return {
    name: benchmark.title,
    ...scoreOf(all.map(({ overall }) => overall)),
    rows: contests.length,
    sections: keyedByValue(present.map((name) => [name, scoreOf(all.map(({ sections }) => sections[name]!))])),
    missingSections,
  };
}

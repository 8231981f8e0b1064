// Figures that count rows, each a contest of chosen responses with rejected ones, and not pairs.
import { mean } from "../../base/numbers.js";
import { type Interval, rateInterval } from "../../stats/intervals.js";
import { clusteredRate } from "../../stats/rate.js";
import type { EvaluationData, EvaluationRow } from "./data.js";
import type { JudgedGroup, JudgedPair } from "./judged.js";

export interface Contest extends Pick<EvaluationRow, "cells"> {
  /** Rows with one prompt share it. */
  cluster: number;
  /** By chosen and then by rejected response, in the row's order. Equal texts tie. */
  pairs: Pick<JudgedPair, "lead" | "votes">[][];
  /** Of the chosen responses, if the scorer gives scores. */
  scores?: number[];
}

/** `judged` holds the groups of `data`, with nothing left out. */
export function contestsOf(data: EvaluationData, judged: readonly JudgedGroup[]): Contest[] {
  const indices = new Map(data.groups.map((group, g) => [group, g]));
  const found = judged.map(({ pairs }) => new Map(pairs.map((pair) => [`${pair.chosen} ${pair.rejected}`, pair])));
  return data.rows.flatMap(({ cells, trace }, row) => {
    if (!trace) return [];
    const cluster = indices.get(trace.group) ?? judged.length + row;
    const pairs = trace.chosen.map((c) => trace.rejected.map((r) => found[cluster]?.get(`${c} ${r}`) ?? { lead: 0 }));
    const scores = judged[0]!.scores && trace.chosen.map((c) => judged[cluster]?.scores![c]?.score ?? NaN);
    return [{ cells, cluster, pairs, scores }];
  });
}

/** The chance that the top response is a chosen one, if a tie for the top is drawn by lot. */
export function topCredit(pairs: Contest["pairs"]): number {
  const unbeaten = pairs.filter((rivals) => rivals.every(({ lead }) => lead >= 0));
  const ties = unbeaten.map((rivals) => rivals.filter(({ lead }) => lead === 0).length);
  return unbeaten.length && unbeaten.length / (unbeaten.length + Math.min(...ties));
}

export interface BestOfN {
  /** Over rows with several rejected responses: how often the top response is a chosen one. */
  bestOfNAccuracy: number;
  bestOfNInterval: Interval;
  /** What a random pick would get. */
  bestOfNChance: number;
  bestOfNRows: number;
}

export function bestOfN(contests: readonly Contest[]): BestOfN | undefined {
  const kept = contests.filter(
    ({ pairs }) => pairs[0]!.length > 1 && !pairs.flat().some(({ lead }) => Number.isNaN(lead)),
  );
  if (kept.length === 0) return undefined;
  const clusters = new Map(kept.map(({ cluster }): [number, number[]] => [cluster, []]));
  for (const { cluster, pairs } of kept) clusters.get(cluster)!.push(topCredit(pairs));
  const rate = clusteredRate([...clusters.values()]);
  return {
    bestOfNAccuracy: rate.value,
    bestOfNInterval: rateInterval(rate),
    bestOfNChance: mean(kept.map(({ pairs }) => pairs.length / (pairs.length + pairs[0]!.length))),
    bestOfNRows: kept.length,
  };
}

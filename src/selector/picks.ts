// A selector's examples for queries. Validation, evaluation and `select` all pick through here.
import { dot } from "../base/vectors.js";
import type { Call } from "../base/progress.js";
import type { SelectorConfig } from "./model/config.js";
import { greedyPicks } from "./model/plackett-luce.js";
import type { Selector } from "./model/selector.js";
import { checkPool } from "./pools.js";
import type { Corpus, Query } from "./retrieval/corpus.js";
import type { Order } from "./types.js";

export interface Picked {
  /** A global index. */
  index: number;
  score: number;
}

interface Wanted {
  shots: number;
  /** The picks to make while the pool lasts, if more than `shots`. */
  count?: number;
  /** As in training by default. */
  poolSize?: number;
}

/** The network's picks for each query, best first. */
export async function bestExamples(
  selector: Selector,
  corpus: Corpus,
  queries: readonly Query[],
  { shots, count = shots, poolSize = selector.config.pool.poolSize }: Wanted,
  call: Call,
): Promise<Picked[][]> {
  const pools = await corpus.pools(queries, { ...selector.config.pool, poolSize }, Math.max(1, shots), call);
  const picks: Picked[][] = [];
  for (const [at, pool] of pools.entries()) {
    call.signal?.throwIfAborted();
    const policy = await selector.policy(corpus.input(queries[at]!, pool));
    picks.push(greedyPicks(policy, count).map(({ position, score }) => ({ index: pool[position]!, score })));
  }
  return picks;
}

export const fallsBack = ({ validation }: SelectorConfig): boolean => validation?.fallsBack ?? false;

/** The picks to use, best first, and how to place them. They are retrieval's if no stage beat it, scored by cosine. */
export async function chooseExamples(
  selector: Selector,
  corpus: Corpus,
  queries: readonly Query[],
  wanted: Wanted,
  call: Call,
): Promise<{ picks: Picked[][]; order: Order }> {
  const { config } = selector;
  if (!fallsBack(config))
    return { picks: await bestExamples(selector, corpus, queries, wanted, call), order: config.order };
  const nearest = await corpus.nearest(queries, Math.max(1, wanted.shots), config.pool, call);
  const picks = queries.map(({ item, embedding }, at) => {
    checkPool(item, nearest[at]!.length, { ...config.pool, poolSize: Infinity }, wanted.shots);
    const scored = nearest[at]!.map((index) => ({
      index,
      score: dot(embedding.joint, corpus.embeddings[index]!.joint),
    }));
    return scored.slice(0, wanted.shots);
  });
  return { picks, order: "best-last" };
}

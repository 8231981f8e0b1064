import { Random } from "../../base/random.js";
import type { Choice } from "./network.js";

/** A query and its pool, as indices of the training items. */
export interface PooledQuery {
  queryId: number;
  pool: ArrayLike<number>;
}

export interface HoldOut<Query> {
  train: Query[];
  heldOut: Query[];
}

export function choiceOf({ queryId, pool }: PooledQuery, vectors: readonly Float32Array[]): Choice {
  return { query: vectors[queryId]!, pool: Array.from(pool, (index) => vectors[index]!) };
}

/** A seeded shuffle that the order of the file cannot change. One query at least is left to train on. */
export function holdOut<Query extends { queryId: number }>(
  queries: readonly Query[],
  share: number,
  seed: number,
): HoldOut<Query> {
  const shuffled = queries
    .map((query) => ({ query, key: new Random(seed, "hold-out", query.queryId).uniform() }))
    .sort((a, b) => a.key - b.key || a.query.queryId - b.query.queryId)
    .map(({ query }) => query);
  const count = Math.min(Math.round(share * queries.length), queries.length - 1);
  return { heldOut: shuffled.slice(0, count), train: shuffled.slice(count) };
}

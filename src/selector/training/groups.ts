import { range } from "../../base/numbers.js";
import { Random } from "../../base/random.js";
import { holdOutKeys, lotsBy } from "../../data/hold-out.js";
import type { PoolInput } from "../model/networks.js";
import { inOrder } from "../prompt.js";
import type { Corpus } from "../retrieval/corpus.js";
import type { Order } from "../types.js";

/** A query and its pool, as indices of the training items. */
export interface PooledQuery {
  queryId: number;
  pool: ArrayLike<number>;
}

export interface HoldOut<Query> {
  train: Query[];
  heldOut: Query[];
}

export const inputOf = ({ queryId, pool }: PooledQuery, corpus: Corpus): PoolInput =>
  corpus.input(corpus.query(queryId), pool);

/** A seeded shuffle that the order of the file cannot change. One query at least is left to train on. */
export function holdOutQueries<Query extends { queryId: number }>(
  queries: readonly Query[],
  share: number,
  seed: number,
): HoldOut<Query> {
  const byId = new Map(queries.map((query) => [query.queryId, query]));
  const { train, heldOut } = holdOutKeys([...byId.keys()], { share, order: lotsBy(seed), rounding: "nearest" });
  return { train: train.map((id) => byId.get(id)!), heldOut: heldOut.map((id) => byId.get(id)!) };
}

/** One query's scored sequences: all that training keeps of an RL file. It holds indices of the training items. */
export interface Group {
  queryId: number;
  /** Without one, the pool is all the other training items. */
  pool?: Int32Array;
  sequences: number[][];
  rewards: number[];
}

export interface GroupData extends HoldOut<Group> {
  corpus: Corpus;
  /** How the sequences, which are in prompt order, were picked. */
  order: Order;
  /** A pool of all the training items is thinned to this many. */
  maxPool: number;
  seed: number;
}

/** A group as the network takes it. Its sequences hold positions in the pool, in the order of picking. */
export interface EmbeddedGroup extends PoolInput, Omit<Group, "pool"> {}

export function embedGroup(group: Group, data: GroupData): EmbeddedGroup {
  const { queryId, rewards } = group;
  const pool = group.pool ?? wholePool(group, data);
  const sequences = group.sequences.map((sequence) =>
    inOrder(data.order, sequence).map((index) => pool.indexOf(index)),
  );
  return { queryId, rewards, sequences, ...inputOf({ queryId, pool }, data.corpus) };
}

/** A thinned pool is the sequences' members and random others. It is the same at every visit, as π / π_old requires. */
function wholePool({ queryId, sequences }: Group, { corpus: { train }, maxPool, seed }: GroupData): number[] {
  if (train.length - 1 <= maxPool) return range(train.length).filter((index) => index !== queryId);
  const random = new Random(seed, "thinned pool", queryId);
  const members = new Set(sequences.flat());
  while (members.size < maxPool) {
    const index = random.below(train.length);
    if (index !== queryId) members.add(index);
  }
  return [...members];
}

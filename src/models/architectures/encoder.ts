import type { Steps } from "../../base/steps.js";
import { attention, type AttentionBlock, BLOCK_QUERIES, prepareBlock } from "../../tensor/attention/attention.js";
import { sequenceBlocks } from "../../tensor/attention/sequences.js";
import type { Graph } from "../../tensor/graph.js";
import type { Architecture, Pass } from "./architecture.js";

/** One whole input of an encoder. */
export interface Sequence {
  ids: Int32Array;
  /** The tokens from this position on have token type 1. */
  second?: number;
}

/** What an encoder's forward function needs for sequences that lie end to end, each of which sees only itself. */
export function* encoderPass(
  g: Graph,
  architecture: Architecture,
  sequences: readonly Sequence[],
): Steps<Pick<Pass, "positions" | "tokenTypes" | "attend">> {
  const { windows, positionsOf } = architecture.encoder!;
  const lengths = sequences.map(({ ids }) => ids.length);
  const plans = new Map<number, AttentionBlock[]>();
  for (const window of new Set(windows)) {
    plans.set(window, []);
    for (const block of sequenceBlocks(lengths, { before: window, after: window }, BLOCK_QUERIES)) {
      prepareBlock(g, block, architecture.headSize);
      plans.get(window)!.push(block);
      yield;
    }
  }
  return {
    positions: g.indices(sequences.flatMap(({ ids }) => positionsOf(ids))),
    tokenTypes: sequences.flatMap(({ ids, second = Infinity }) => Array.from(ids, (_, at) => Number(at >= second))),
    attend: (layer, q, k, v) => attention(g, plans.get(windows[layer]!)!, q, k, v),
  };
}

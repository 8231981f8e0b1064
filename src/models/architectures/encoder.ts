import { largest } from "../../base/numbers.js";
import type { Steps } from "../../base/steps.js";
import { BLOCK_QUERIES } from "../../tensor/attention/attention.js";
import { sequenceBlocks } from "../../tensor/attention/sequences.js";
import type { Graph } from "../../tensor/graph.js";
import type { Architecture, Pass } from "./architecture.js";
import { planLayers } from "./windows.js";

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
  const { positionsOf } = architecture.encoder!;
  const lengths = sequences.map(({ ids }) => ids.length);
  const attend = yield* planLayers(g, architecture, largest(lengths), (window) =>
    sequenceBlocks(lengths, { before: window, after: window }, BLOCK_QUERIES),
  );
  return {
    positions: g.indices(sequences.flatMap(({ ids }) => positionsOf(ids))),
    tokenTypes: sequences.flatMap(({ ids, second = Infinity }) => Array.from(ids, (_, at) => Number(at >= second))),
    attend,
  };
}

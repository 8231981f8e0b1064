import { range } from "../../base/numbers.js";
import type { AttentionBlock } from "./block.js";

/** How many tokens a query sees on each side of itself. */
export interface Reach {
  before: number;
  after: number;
}

/** For sequences that lie end to end, each of which sees only itself. Short ones share a block of `size` queries. */
export function* sequenceBlocks(lengths: readonly number[], reach: Reach, size: number): Generator<AttentionBlock> {
  let end = 0;
  const spans = lengths.flatMap((length) => {
    const start = (end += length) - length;
    return range(length, start).map((row) => ({
      from: Math.max(start, row - reach.before),
      to: Math.min(end, row + reach.after + 1),
    }));
  });
  for (let first = 0; first < spans.length; first += size) {
    const queries = spans.slice(first, first + size);
    const lowest = queries[0]!.from;
    const keys = Int32Array.from(range(queries.at(-1)!.to - lowest, lowest));
    const visible = new Uint8Array(queries.length * keys.length);
    queries.forEach(({ from, to }, query) => {
      const offset = query * keys.length - lowest;
      visible.fill(1, offset + from, offset + to);
    });
    yield { first, count: queries.length, keys, visible };
  }
}

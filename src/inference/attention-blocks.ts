import { type AttentionBlock, BLOCK_QUERIES } from "../tensor/attention.js";

/** A block holds at most this many times the keys that its deepest query sees. */
const MAX_SPREAD = 8;

/**
 * Cuts the queries into blocks that meet only their own ancestors' keys, so that the cost grows with the number of
 * branches and not with its square. Each token has a cell, the row of its key and value; `cells` are those of the
 * queries, `positions` their depths, and `parentOf` gives the cell before a cell, or -1.
 *
 * In depth-first order a block's keys are its own tokens and the ancestors of its first.
 */
export function* planAttention(
  cells: Int32Array,
  positions: Int32Array,
  parentOf: Int32Array,
): Generator<AttentionBlock> {
  for (let first = 0; first < cells.length;) {
    const keys = new Set<number>();
    let [count, deepest] = [0, 0];
    for (; count < BLOCK_QUERIES && first + count < cells.length; count++) {
      const unseen = [];
      for (let cell = cells[first + count]!; cell >= 0 && !keys.has(cell); cell = parentOf[cell]!) unseen.push(cell);
      deepest = Math.max(deepest, positions[first + count]! + 1);
      if (keys.size + unseen.length > MAX_SPREAD * deepest + BLOCK_QUERIES) break;
      for (const cell of unseen.reverse()) keys.add(cell);
    }
    yield { first, count, ...visibility(cells.subarray(first, first + count), keys, parentOf) };
    first += count;
  }
}

function visibility(
  queries: Int32Array,
  cells: Set<number>,
  parentOf: Int32Array,
): Pick<AttentionBlock, "keys" | "visible"> {
  const keys = Int32Array.from(cells);
  const columnOf = new Map(Array.from(keys, (cell, column) => [cell, column]));
  const parentColumns = keys.map((cell) => columnOf.get(parentOf[cell]!) ?? -1);
  const visible = new Uint8Array(queries.length * keys.length);
  queries.forEach((cell, query) => {
    for (let column = columnOf.get(cell)!; column >= 0; column = parentColumns[column]!) {
      visible[query * keys.length + column] = 1;
    }
  });
  return { keys, visible };
}

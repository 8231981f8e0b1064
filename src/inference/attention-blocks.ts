import { type AttentionBlock, BLOCK_QUERIES } from "../tensor/attention/attention.js";

/** A block holds at most this many times the keys that its deepest query sees. */
const MAX_SPREAD = 8;

interface Key {
  slot: number;
  depth: number;
  /** Its ancestors from this depth on are in the block too. */
  floor: number;
}

/**
 * Cuts the queries into blocks that meet only their own ancestors' keys, so that the cost grows with the number of
 * branches and not with its square. Each token has a slot, the row of its key and value; `slots` are those of the
 * queries, `positions` their depths, and `parentOf` gives the slot before a slot, or -1.
 *
 * In depth-first order a block's keys are its own tokens and the ancestors of its first. A query sees itself and its
 * `window` nearest ancestors, however far away their slots are.
 */
export function* planAttention(
  slots: Int32Array,
  positions: Int32Array,
  parentOf: Int32Array,
  window = Infinity,
): Generator<AttentionBlock> {
  for (let first = 0; first < slots.length;) {
    const keys = new Map<number, Key>();
    let [count, most] = [0, 0];
    for (; count < BLOCK_QUERIES && first + count < slots.length; count++) {
      const position = positions[first + count]!;
      const floor = Math.max(0, position - window);
      const path: Key[] = [];
      for (let slot = slots[first + count]!, depth = position; depth >= floor; slot = parentOf[slot]!, depth--) {
        if ((keys.get(slot)?.floor ?? Infinity) <= floor) break;
        path.push({ slot, depth, floor });
      }
      most = Math.max(most, position - floor + 1);
      const unseen = path.filter(({ slot }) => !keys.has(slot));
      if (keys.size + unseen.length > MAX_SPREAD * most + BLOCK_QUERIES) break;
      for (const key of path.reverse()) keys.set(key.slot, key);
    }
    const ordered = [...keys.values()];
    // A shallower query may bring the ancestors of earlier keys. Sums must run in one order in any block.
    if (window < Infinity) ordered.sort((a, b) => a.depth - b.depth);
    const rows = Int32Array.from(ordered.map(({ slot }) => slot));
    yield {
      first,
      count,
      keys: rows,
      visible: visibility(slots.subarray(first, first + count), rows, parentOf, window),
    };
    first += count;
  }
}

function visibility(queries: Int32Array, keys: Int32Array, parentOf: Int32Array, window: number): Uint8Array {
  const columnOf = new Map(Array.from(keys, (slot, column) => [slot, column]));
  const parentColumns = keys.map((slot) => columnOf.get(parentOf[slot]!) ?? -1);
  const visible = new Uint8Array(queries.length * keys.length);
  const most = Math.min(window + 1, keys.length);
  queries.forEach((slot, query) => {
    let column = columnOf.get(slot)!;
    for (let seen = 0; seen < most && column >= 0; seen++, column = parentColumns[column]!) {
      visible[query * keys.length + column] = 1;
    }
  });
  return visible;
}

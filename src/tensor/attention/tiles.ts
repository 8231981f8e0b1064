import { largest, range, roundUp, sum } from "../../base/numbers.js";
import type { AttentionBlock } from "./block.js";
import type { Device } from "../device.js";
import type { Graph } from "../graph.js";
import { PANEL, type TunedKernel } from "../kernel.js";
import { check, type Tensor } from "../tensor.js";

/** The backward pass is cut into about this many parts whatever the threads, so that its sums have one order. */
const BACKWARD_PARTS = 8;

interface Tile {
  first: number;
  count: number;
  /** Pairs of a key's row and a mask of the queries that see it. */
  keys: Int32Array;
}

/** The limits are those of `native/attention.c`. */
export function tunedAttention(device: Device, headSize: number): TunedKernel | undefined {
  return headSize % 8 === 0 && headSize <= 256 ? device.kernel.tuned : undefined;
}

/** `group` is the number of heads that share a key head. */
export function prepareTiles(g: Graph, block: AttentionBlock, group: number): Tile[] {
  // A key that has been loaded should meet more than one panel, of other heads or else of other queries.
  const most = group > 1 ? PANEL : 2 * PANEL;
  return g.once(block, `tiles ${most}`, () => tilesOf(block, most));
}

function tilesOf({ first, count, keys, visible }: AttentionBlock, most: number): Tile[] {
  const tiles: Tile[] = [];
  for (let start = 0, queries; start < count; start += queries) {
    const masks = new Int32Array(keys.length);
    for (queries = 0; queries < most && start + queries < count; queries++) {
      const row = visible.subarray((start + queries) * keys.length, (start + queries + 1) * keys.length);
      // A query that starts another text would bring a whole set of keys of its own.
      if (queries >= PANEL / 2 && masks[row.indexOf(1)] === 0) break;
      for (let key = 0; key < keys.length; key++) if (row[key]) masks[key]! |= 1 << queries;
    }
    const seen = new Int32Array(2 * keys.length);
    let length = 0;
    for (let key = 0; key < keys.length; key++) {
      if (masks[key] === 0) continue;
      seen[length++] = keys[key]!;
      seen[length++] = masks[key]!;
    }
    check(length > 0, "attention with no keys");
    tiles.push({ first: first + start, count: queries, keys: seen.slice(0, length) });
  }
  return tiles;
}

interface Plan {
  /** The tiles, their keys, and each thread's scratch memory. */
  sources: Tensor[];
  rowBound: number;
}

function upload(g: Graph, tiles: readonly Tile[], scratchFloats: (keys: number) => number): Plan {
  const table = new Int32Array(4 * tiles.length);
  const allKeys = new Int32Array(sum(tiles.map(({ keys }) => keys.length)));
  let [filled, rowBound] = [0, 0];
  tiles.forEach(({ first, count, keys }, i) => {
    table.set([first, count, filled / 2, keys.length / 2], 4 * i);
    allKeys.set(keys, filled);
    filled += keys.length;
  });
  for (let i = 0; i < filled; i += 2) rowBound = Math.max(rowBound, allKeys[i]! < 0 ? Infinity : allKeys[i]! + 1);
  const mostKeys = largest(tiles.map(({ keys }) => keys.length / 2));
  return { sources: planSources(g, table, allKeys, scratchFloats(mostKeys)), rowBound };
}

/** A tile is its first query, its queries, its first key and its keys. */
export function planSources(g: Graph, tiles: Int32Array, keys: Int32Array, scratchFloats: number): Tensor[] {
  return [
    g.ops.input("i32", [4, tiles.length / 4], tiles),
    g.ops.input("i32", [keys.length], keys),
    // The kernel skips to the next cache line.
    g.ops.input("f32", [scratchFloats + PANEL, g.ops.device.threads]),
  ];
}

/** `rowBound` is one more than the largest row of a key. */
export function checkOperands({ q, k, v }: Record<"q" | "k" | "v", Tensor>, rowBound: number): void {
  const [size, heads] = q.shape;
  const isTable = (t: Tensor): boolean =>
    t.contiguous && t.rows === t.shape[1] && t.width === k.width && t.rows === k.rows;
  const typesFit = q.type === "f32" && k.type === v.type && (k.type === "f32" || k.type === "f16");
  const fits = (size * heads) % k.width === 0 && k.width % size === 0 && q.contiguous && rowBound <= k.rows;
  check(fits && typesFit && isTable(k) && isTable(v), "attention", q, k, v);
}

/** `attention` on the tuned kernel. */
export function tiledAttention(
  g: Graph,
  kernel: TunedKernel,
  blocks: readonly AttentionBlock[],
  { q, k, v }: Record<"q" | "k" | "v", Tensor>,
  cap?: number,
): Tensor {
  const { ops, tape } = g;
  const [size, heads, queries] = q.shape;
  const group = (size * heads) / k.width;
  const { sources, rowBound } = g.once(blocks, `plan ${size} ${group} ${cap} ${k.rows}`, () => {
    const tiles = blocks.flatMap((block) => prepareTiles(g, block, group));
    // Each run of lanes has a panel for each coordinate, and one for each key. The backward pass wants two for a key,
    // or three under a cap, and the gradients of one head's keys and values.
    const tables = tape.isRecording ? 2 * roundUp(size, PANEL) * (k.rows + 1) : 0;
    const perKey = !tape.isRecording ? 1 : cap ? 3 : 2;
    return upload(g, tiles, (keys) => tables + PANEL * Math.max(2, Math.ceil(group)) * (size + perKey * keys));
  });
  checkOperands({ q, k, v }, rowBound);

  const operands = [...sources, q, k, v];
  const output = ops.shared(kernel.op("attend", cap), [size * heads, queries], operands);
  return tape.record(output, [q, k, v], (gradient) => {
    check(gradient.type === "f32" && gradient.contiguous && gradient.size === q.size, "attention gradient", gradient);
    const shares = 2 ** Math.max(0, Math.round(Math.log2(BACKWARD_PARTS / (heads / group))));
    const shape = [k.width, group * queries + 2 * shares * k.rows];
    const stacked = ops.shared(kernel.op("attend_back", cap, shares), shape, [...operands, gradient]);
    const overShares = (side: number): Tensor =>
      range(shares)
        .map((share) => ops.slice(stacked, 1, group * queries + (2 * share + side) * k.rows, k.rows))
        .reduce((total, share) => ops.broadcast("add", total, share));
    tape.flow(q, () => ops.reshape(ops.slice(stacked, 1, 0, group * queries), q.shape));
    tape.flow(k, () => overShares(0));
    tape.flow(v, () => overShares(1));
  });
}

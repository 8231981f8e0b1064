import { largest, range, sum } from "../base/numbers.js";
import type { AttentionBlock } from "./attention.js";
import type { Graph } from "./graph.js";
import type { TunedKernel } from "./kernel.js";
import { check, type Tensor } from "./tensor.js";

/** The queries that `native/attention.c` holds side by side. */
const LANES = 16;

interface Tile {
  first: number;
  count: number;
  /** Pairs of a key's row and a mask of the queries that see it. */
  keys: Int32Array;
}

const prepared = new WeakMap<AttentionBlock, Tile[]>();

export function prepareTiles(block: AttentionBlock): void {
  prepared.set(block, tilesOf(block, LANES));
}

function tilesOf({ first, count, keys, visible }: AttentionBlock, lanes: number): Tile[] {
  return range(Math.ceil(count / lanes)).map((tile) => {
    const queries = Math.min(lanes, count - tile * lanes);
    const masks = new Uint16Array(keys.length);
    for (let lane = 0, at = tile * lanes * keys.length; lane < queries; lane++) {
      for (let key = 0; key < keys.length; key++) if (visible[at++]) masks[key]! |= 1 << lane;
    }
    const seen = new Int32Array(2 * keys.length);
    let length = 0;
    for (let key = 0; key < keys.length; key++) {
      if (masks[key] === 0) continue;
      seen[length++] = keys[key]!;
      seen[length++] = masks[key]!;
    }
    check(length > 0, "attention with no keys");
    return { first: first + tile * lanes, count: queries, keys: seen.slice(0, length) };
  });
}

interface Plan {
  /** The tiles, their keys, and each thread's scratch memory. */
  sources: Tensor[];
  /** One more than the largest row of a key. */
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
  const sources = [
    g.ops.input("i32", [4, tiles.length], table),
    g.ops.input("i32", [filled], allKeys),
    // The kernel skips to the next cache line.
    g.ops.input("f32", [scratchFloats(mostKeys) + LANES, g.ops.device.threads]),
  ];
  return { sources, rowBound };
}

/** `attention` on the tuned kernel. */
export function tiledAttention(
  g: Graph,
  kernel: TunedKernel,
  blocks: readonly AttentionBlock[],
  { q, k, v }: Record<"q" | "k" | "v", Tensor>,
  decoding: boolean,
): Tensor {
  const { ops, tape } = g;
  const [size, heads, queries] = q.shape;
  const group = (size * heads) / k.width;
  const { sources, rowBound } = g.once(blocks, `plan ${size} ${heads} ${group} ${decoding}`, () => {
    const tiles = blocks.flatMap((block) =>
      decoding ? tilesOf(block, 1) : (prepared.get(block) ?? tilesOf(block, LANES)),
    );
    return upload(g, tiles, (keys) => Math.max(LANES * Math.max(group, 2) * (size + keys), heads * (keys + 8)));
  });
  const isTable = (t: Tensor): boolean => t.contiguous && t.width === k.width && t.rows === k.shape[1];
  const typesFit = q.type === "f32" && k.type === v.type && (k.type === "f32" || k.type === "f16");
  const fits = Number.isInteger(group) && k.width % size === 0 && q.contiguous && rowBound <= k.rows;
  check(fits && typesFit && isTable(k) && isTable(v), "attention", q, k, v);

  const operands = [...sources, q, k, v];
  const output = ops.shared(decoding ? kernel.attendAlone : kernel.attend, [size * heads, queries], operands);
  return tape.record(output, [q, k, v], (gradient) => {
    check(gradient.type === "f32" && gradient.contiguous && gradient.size === q.size, "attention gradient", gradient);
    const stacked = ops.shared(kernel.attendBack, [k.width, group * (queries + 2 * k.rows)], [...operands, gradient]);
    const overGroup = (side: number): Tensor =>
      range(group)
        .map((head) => ops.slice(stacked, 1, group * queries + (2 * head + side) * k.rows, k.rows))
        .reduce((total, share) => ops.broadcast("add", total, share));
    tape.flow(q, () => ops.reshape(ops.slice(stacked, 1, 0, group * queries), q.shape));
    tape.flow(k, () => overGroup(0));
    tape.flow(v, () => overGroup(1));
  });
}

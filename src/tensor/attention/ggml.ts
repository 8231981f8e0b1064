import { range, roundUp } from "../../base/numbers.js";
import type { AttentionBlock } from "./block.js";
import type { Graph } from "../graph.js";
import type { Ops } from "../ops.js";
import type { Tensor } from "../tensor.js";

type Trio = Record<"q" | "k" | "v", Tensor>;

/** ggml's CPU attention works in tiles of this many queries; for fewer it skips masked keys one by one. */
export const BLOCK_QUERIES = 64;
/** Skipping a masked key costs about this many times less than copying a key. */
const SPAN_PER_KEY = 12;
/** ggml's fast f32 product needs an inner size that divides by this. */
const KEY_PADDING = 16;
const F16_MINUS_INFINITY = 0xfc00;

/** `attention` from ggml's own ops, for GPUs and for where the tuned kernel is missing. */
export function ggmlAttention(g: Graph, blocks: readonly AttentionBlock[], { q, k, v }: Trio, cap?: number): Tensor {
  const { ops, tape } = g;
  const [size, heads, queries] = q.shape;
  const flatQ = ops.reshape(q, [size * heads, queries]);
  const flat = { q: flatQ, k, v };
  let output = ops.unary("fill", flatQ, 0);

  for (const block of blocks) {
    // CUDA's flash attention accepts a cap at any head size, but is compiled with one for only 128 and 256.
    const mixed = cap ? cappedBlock(g, block, size, flat, cap) : flashBlock(g, block, size, flat);
    output = writeBlock(g, output, block, mixed);
  }
  // ggml's softmax drops a score that is NaN, so 0 times the operands' sum brings it back. A KV cache is left
  // out, since most of its slots belong to other branches.
  const total = (t: Tensor): Tensor => ops.reduce("sum", ops.reduce("sum_rows", t));
  const operands = k.type === "f32" && k.rows === queries ? ops.broadcast("add", total(flatQ), total(k)) : total(flatQ);
  output = ops.broadcast("add_inplace", output, ops.scale(operands, 0));

  return tape.record(output, [q, k, v], (gradient) => {
    // One spare row takes the writes of the padding keys.
    const spare = (t: Tensor): Tensor => ops.padRows(ops.unary("fill", t, 0), 1);
    let total: Trio = { q: ops.unary("fill", flatQ, 0), k: spare(k), v: spare(v) };
    for (const block of blocks) total = addBlockGradient(g, block, size, flat, gradient, total, cap);
    tape.flow(q, () => ops.reshape(total.q, q.shape));
    tape.flow(k, () => ops.slice(total.k, 1, 0, k.rows));
    tape.flow(v, () => ops.slice(total.v, 1, 0, v.rows));
  });
}

export function prepareMask(g: Graph, block: AttentionBlock, cap?: number): void {
  (cap ? gatheredKeys : forwardKeys)(g, block);
}

function flashBlock(g: Graph, block: AttentionBlock, size: number, { q, k, v }: Trio): Tensor {
  const { ops } = g;
  const { select, mask } = forwardKeys(g, block);
  const queries = byHead(ops, ops.slice(q, 1, block.first, block.count), size);
  return ops.flashAttention(queries, byHead(ops, select(k), size), byHead(ops, select(v), size), mask, size ** -0.5);
}

function cappedBlock(g: Graph, block: AttentionBlock, size: number, operands: Trio, cap: number): Tensor {
  const { values, p, unfold } = weighBlock(g, block, size, operands, cap);
  return unfold(g.ops.mulMat(g.ops.transpose(values), p));
}

function writeBlock(g: Graph, whole: Tensor, block: AttentionBlock, part: Tensor): Tensor {
  const rows = g.once(block, "queries", () => g.indices(range(block.count, block.first)));
  return g.ops.setRows(whole, g.ops.reshape(part, [whole.width, block.count]), rows);
}

/** [size · heads, tokens] -> a view [size, tokens, heads]. */
function byHead(ops: Ops, t: Tensor, size: number): Tensor {
  return ops.swap(ops.reshape(t, [size, t.width / size, t.rows]), 1, 2);
}

/** An additive mask, f16 [width, queries]. */
function maskOf(g: Graph, block: AttentionBlock, width: number, column: (key: number) => number): Tensor {
  const mask = new Uint16Array(block.count * width).fill(F16_MINUS_INFINITY);
  for (let query = 0, at = 0; query < block.count; query++) {
    for (let key = 0; key < block.keys.length; key++) if (block.visible[at++]) mask[query * width + column(key)] = 0;
  }
  return g.ops.input("f16", [width, block.count], mask);
}

/** Keys that lie close together are read where they are; scattered ones are gathered. */
function forwardKeys(g: Graph, block: AttentionBlock): { select: (t: Tensor) => Tensor; mask: Tensor } {
  const { keys } = block;
  const lowest = keys.reduce((a, b) => Math.min(a, b));
  const span = keys.reduce((a, b) => Math.max(a, b)) - lowest + 1;
  if (span <= keys.length * (block.count < BLOCK_QUERIES ? SPAN_PER_KEY : 1)) {
    const mask = g.once(block, "span mask", () => maskOf(g, block, span, (key) => keys[key]! - lowest));
    return { mask, select: (t) => g.ops.slice(t, 1, lowest, span) };
  }
  const { rows, mask } = gatheredKeys(g, block);
  return { mask, select: (t) => g.ops.getRows(t, rows) };
}

function gatheredKeys(g: Graph, block: AttentionBlock): { rows: Tensor; mask: Tensor } {
  const rows = g.once(block, "rows", () => paddedRows(g, block, block.keys[0]!));
  return { rows, mask: g.once(block, "mask", () => maskOf(g, block, rows.width, (key) => key)) };
}

function paddedRows(g: Graph, { keys }: AttentionBlock, filler: number): Tensor {
  const rows = new Int32Array(roundUp(keys.length, KEY_PADDING)).fill(filler);
  rows.set(keys);
  return g.indices(rows);
}

/** A block's probabilities, [keys, folded queries, kv heads], with what they were made of. */
interface Weighed extends Record<"queries" | "keys" | "values" | "p", Tensor> {
  /** tanh(score / cap), where there is a cap. */
  squashed?: Tensor;
  /** The block's rows of a matrix. The heads that share keys join the query axis, so that no product broadcasts. */
  fold: (t: Tensor) => Tensor;
  unfold: (t: Tensor) => Tensor;
}

function weighBlock(g: Graph, block: AttentionBlock, size: number, { q, k, v }: Trio, cap?: number): Weighed {
  const { ops } = g;
  const { rows, mask } = gatheredKeys(g, block);
  const [heads, kvHeads] = [q.width / size, k.width / size];
  const own = (t: Tensor): Tensor => ops.slice(t, 1, block.first, block.count);
  const fold = (t: Tensor): Tensor =>
    ops.reshape(ops.cont(byHead(ops, own(t), size)), [size, (block.count * heads) / kvHeads, kvHeads]);
  const unfold = (t: Tensor): Tensor => ops.cont(ops.swap(ops.reshape(t, [size, block.count, heads]), 1, 2));
  const queries = fold(q);
  const [keys, values] = [byHead(ops, ops.getRows(k, rows), size), byHead(ops, ops.getRows(v, rows), size)];

  const dots = ops.mulMat(keys, queries);
  const squashed = cap ? ops.unary("tanh", ops.scale(dots, size ** -0.5 / cap)) : undefined;
  const unfolded = ops.reshape(squashed ?? dots, [rows.width, block.count, heads]);
  const p = ops.reshape(ops.softmax(unfolded, mask, cap ?? size ** -0.5), dots.shape);
  return { queries, keys, values, p, squashed, fold, unfold };
}

/** Adds one block's share to the gradients of q, k and v in `total`. */
function addBlockGradient(
  g: Graph,
  block: AttentionBlock,
  size: number,
  operands: Trio,
  gradient: Tensor,
  total: Trio,
  cap?: number,
): Trio {
  const { ops } = g;
  const { k } = operands;
  const { queries, keys, values, p, squashed, fold, unfold } = weighBlock(g, block, size, operands, cap);
  const dOut = fold(gradient);
  const uncapped = ops.softmaxBack(ops.mulMat(values, dOut), p, size ** -0.5);
  const dScores = squashed ? ops.tanhBack(uncapped, squashed) : uncapped;

  const targets = g.once(block, "targets", () => paddedRows(g, block, k.rows));
  const scatter = (whole: Tensor, share: Tensor): Tensor => {
    const earlier = ops.reshape(ops.getRows(whole, targets), [size, k.width / size, targets.width]);
    const sum = ops.broadcast("add", earlier, ops.swap(share, 1, 2));
    return ops.setRows(whole, ops.reshape(sum, [k.width, targets.width]), targets);
  };
  return {
    q: writeBlock(g, total.q, block, unfold(ops.mulMat(ops.transpose(keys), dScores))),
    k: scatter(total.k, ops.outProd(queries, dScores)),
    v: scatter(total.v, ops.outProd(dOut, p)),
  };
}

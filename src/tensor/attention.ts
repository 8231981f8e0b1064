import { ggmlAttention, prepareMask } from "./attention-ggml.js";
import { prepareTiles, tiledAttention } from "./attention-tiles.js";
import type { Graph } from "./graph.js";
import type { TunedKernel } from "./kernel.js";
import { check, type Tensor } from "./tensor.js";

/** A run of queries with the only keys that any of them may see. */
export interface AttentionBlock {
  first: number;
  count: number;
  /** Distinct rows of the keys and values. */
  keys: Int32Array;
  /** Non-zero at query · keys.length + key where that query sees that key. */
  visible: Uint8Array;
}

export { BLOCK_QUERIES } from "./attention-ggml.js";

/**
 * softmax(q kᵀ / √size) v, block by block. q is [size, heads, queries]; k and v are [size · kv heads, keys].
 * The result is [size · heads, queries]. No probabilities are kept: the backward pass finds them again, so memory grows
 * with the number of tokens and not with its square. `decoding` says that each query ends a branch of its own.
 */
export function attention(
  g: Graph,
  blocks: readonly AttentionBlock[],
  q: Tensor,
  k: Tensor,
  v: Tensor,
  { decoding = false } = {},
): Tensor {
  const tiled = blocks.every((block, i) => block.first + block.count === (blocks[i + 1]?.first ?? q.shape[2]));
  check(tiled && blocks[0]?.first === 0, "attention blocks", q);
  const kernel = kernelFor(g, q.width);
  return kernel ? tiledAttention(g, kernel, blocks, { q, k, v }, decoding) : ggmlAttention(g, blocks, q, k, v);
}

/** Does the work on a block that all layers share, which the first would otherwise do for every block at once. */
export function prepareBlock(g: Graph, block: AttentionBlock, headSize: number): void {
  if (kernelFor(g, headSize)) prepareTiles(block);
  else prepareMask(g, block);
}

/** The limits are those of `native/attention.c`. */
function kernelFor(g: Graph, headSize: number): TunedKernel | undefined {
  return headSize % 8 === 0 && headSize <= 256 ? g.ops.device.kernel.tuned : undefined;
}

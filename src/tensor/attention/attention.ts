import type { AttentionBlock } from "./block.js";
import { ggmlAttention, prepareMask } from "./ggml.js";
import { prepareTiles, tiledAttention, tunedAttention } from "./tiles.js";
import type { Graph } from "../graph.js";
import { check, type Tensor } from "../tensor.js";

export type { AttentionBlock };
export { BLOCK_QUERIES } from "./ggml.js";

/**
 * softmax(q kᵀ / √size) v, block by block. q is [size, heads, queries]; k and v are [size · kv heads, keys].
 * The result is [size · heads, queries]. No probabilities are kept: the backward pass finds them again, so memory grows
 * with the number of tokens and not with its square. With `cap`, each score s becomes cap · tanh(s / cap).
 */
export function attention(
  g: Graph,
  blocks: readonly AttentionBlock[],
  q: Tensor,
  k: Tensor,
  v: Tensor,
  cap?: number,
): Tensor {
  const tiled = blocks.every((block, i) => block.first + block.count === (blocks[i + 1]?.first ?? q.shape[2]));
  check(tiled && blocks[0]?.first === 0, "attention blocks", q);
  const kernel = tunedAttention(g.ops.device, q.width);
  return kernel ? tiledAttention(g, kernel, blocks, { q, k, v }, cap) : ggmlAttention(g, blocks, { q, k, v }, cap);
}

/** Does the work on a block that all layers share, which the first would otherwise do for every block at once. */
export function prepareBlock(g: Graph, block: AttentionBlock, headSize: number, group: number, cap?: number): void {
  if (tunedAttention(g.ops.device, headSize)) prepareTiles(g, block, group);
  else prepareMask(g, block, cap);
}

import { chunks } from "../base/numbers.js";
import type { NodeState, TreeCache } from "./tree-cache.js";
import type { TreeNode } from "./tree.js";

/** The most tokens in one pass, which bounds memory and the wait for Ctrl-C. */
export const PREFILL_TOKENS = 512;

/** The end of a branch in a cache. */
export interface Tip extends NodeState {
  node: TreeNode;
}

/** Puts the same tokens after each of `parents`. An absent parent starts a new tree. */
export async function prefill(
  cache: TreeCache,
  parents: readonly (TreeNode | undefined)[],
  ids: Int32Array,
  { logits = false, signal }: { logits?: boolean; signal?: AbortSignal } = {},
): Promise<Tip[]> {
  const tips: Tip[] = [];
  for (let ends of chunks(parents, Math.max(1, Math.floor(PREFILL_TOKENS / ids.length)))) {
    for (let first = 0; first < ids.length; first += PREFILL_TOKENS) {
      signal?.throwIfAborted();
      const isLast = first + PREFILL_TOKENS >= ids.length;
      const nodes = ends.map((parent) => ({ parent, input: { ids: ids.subarray(first, first + PREFILL_TOKENS) } }));
      const states = await cache.extend(nodes, { logits: logits && isLast });
      if (first > 0) for (const piece of ends) cache.release(piece!);
      if (isLast) tips.push(...nodes.map((node, i) => ({ node, ...states[i]! })));
      ends = nodes;
    }
  }
  return tips;
}

import { sum } from "../base/numbers.js";
import type { Random } from "../base/random.js";
import { sampleToken, type SamplingRule, tokenLogProbability } from "./sampling.js";
import type { TreeCache } from "./tree-cache.js";
import type { TreeNode } from "./tree.js";

/** A place in a cached tree to write from. */
export interface Start {
  node: TreeNode;
  logits: Float32Array;
  random: Random;
  maxNewTokens: number;
  /** In place of the rule's. */
  temperature?: number;
}

export interface Decoded {
  /** Without the token that ended the text. */
  tokenIds: number[];
  finishReason: "stop" | "length";
}

export interface DecodeOptions {
  rule: SamplingRule;
  stopIds: ReadonlySet<number>;
  signal?: AbortSignal;
  onToken?: (id: number, start: number) => void | Promise<void>;
  /** Ends a text as its token limit would. */
  until?: (tokenIds: readonly number[], start: number) => Promise<boolean>;
  /** `logits` are those that chose the token, and the next pass overwrites them. */
  onStop?: (id: number, start: number, logits: Float32Array) => void;
  /** Gets each token's state once the model has read it, which costs a text at its limit one more pass. */
  onRead?: (token: { inner: Float32Array; logProbability: number }, start: number) => void;
}

/** Writes from all the starts together, one pass per token. The starts' own nodes stay in the cache. */
export async function decode(cache: TreeCache, starts: readonly Start[], options: DecodeOptions): Promise<Decoded[]> {
  const { kernel } = cache;
  const results = starts.map((): Decoded => ({ tokenIds: [], finishReason: "length" }));
  let live = starts.map(({ node, logits }, index) => ({ node, logits, index }));
  const leave = ({ node, index }: (typeof live)[number]): void => {
    if (node !== starts[index]!.node) cache.release(node);
  };

  const logitRoom = new Float32Array(sum(starts.map(({ logits }) => logits.length)));

  while (live.length > 0) {
    options.signal?.throwIfAborted();
    const next: { node: TreeNode; index: number; logProbability: number }[] = [];
    for (const { node, logits, index } of live) {
      const { random, maxNewTokens, temperature = options.rule.temperature } = starts[index]!;
      const result = results[index]!;
      const id = sampleToken(logits, { ...options.rule, temperature }, random, kernel);
      if (options.stopIds.has(id)) {
        result.finishReason = "stop";
        options.onStop?.(id, index, logits);
        continue;
      }
      result.tokenIds.push(id);
      await options.onToken?.(id, index);
      if (await options.until?.(result.tokenIds, index)) continue;
      if (result.tokenIds.length >= maxNewTokens && !options.onRead) continue;
      const logProbability = options.onRead ? tokenLogProbability(logits, id, kernel) : NaN;
      next.push({ node: { parent: node, input: { ids: Int32Array.of(id) } }, index, logProbability });
    }
    const states = await cache.extend(
      next.map(({ node }) => node),
      { logits: true, logitRoom },
    );
    live.forEach(leave);
    live = [];
    for (const [i, { node, index, logProbability }] of next.entries()) {
      const { inner, logits } = states[i]!;
      options.onRead?.({ inner, logProbability }, index);
      if (results[index]!.tokenIds.length < starts[index]!.maxNewTokens) live.push({ node, logits: logits!, index });
      else cache.release(node);
    }
  }
  return results;
}

import type { Decoded } from "./decode.js";
import { likeliest, logTotal } from "./sampling.js";
import type { TreeCache } from "./tree-cache.js";
import type { TreeNode } from "./tree.js";

export interface BeamOptions {
  width: number;
  maxNewTokens: number;
  /** α in score / length^α, by which the finished beams are compared. */
  lengthPenalty: number;
  /** The teaching script's search, which adds raw logits and throws finished beams away. */
  literal?: boolean;
  stopIds: ReadonlySet<number>;
  signal?: AbortSignal;
}

interface Beam {
  /** Holds the beam's last token, or is the start. */
  node: TreeNode;
  logits: Float32Array;
  tokenIds: number[];
  score: number;
}

interface Extension {
  parent: Beam;
  id: number;
  score: number;
}

/** The likeliest text after each start. One pass per token serves all beams, and the starts stay in the cache. */
export async function beamSearch(
  cache: Pick<TreeCache, "extend" | "release" | "kernel">,
  starts: readonly Pick<Beam, "node" | "logits">[],
  options: BeamOptions,
): Promise<Decoded[]> {
  const searches = starts.map((start) => new Search(start, options));
  while (searches.some(({ live }) => live.length > 0)) {
    options.signal?.throwIfAborted();
    const grown = searches.map((search) =>
      search.advance(cache.kernel).map(({ parent, id, score }) => ({
        node: { parent: parent.node, input: { ids: Int32Array.of(id) } },
        tokenIds: [...parent.tokenIds, id],
        score,
      })),
    );
    const states = await cache.extend(
      grown.flat().map(({ node }) => node),
      { logits: true },
    );
    searches.forEach((search, index) => {
      for (const { node, tokenIds } of search.live) if (tokenIds.length > 0) cache.release(node);
      search.live = grown[index]!.map((beam) => ({ ...beam, logits: states.shift()!.logits! }));
    });
  }
  return searches.map(({ best }) => best.decoded);
}

class Search {
  live: Beam[];
  best: { decoded: Decoded; merit: number } = { decoded: { tokenIds: [], finishReason: "stop" }, merit: -Infinity };

  constructor(
    { node, logits }: Pick<Beam, "node" | "logits">,
    private readonly options: BeamOptions,
  ) {
    this.live = [{ node, logits, tokenIds: [], score: 0 }];
  }

  /** Takes one step, and returns the extensions that stay live. */
  advance(kernel: TreeCache["kernel"]): Extension[] {
    const { width, maxNewTokens, lengthPenalty, literal, stopIds } = this.options;
    const all = this.live.flatMap((parent) => {
      const { logits, score } = parent;
      const total = logTotal(logits, kernel);
      return likeliest(logits, width).map((id) => ({ parent, id, score: score + logits[id]! - (literal ? 0 : total) }));
    });
    // The sort is stable, so ties go to the earlier beam and then the lower id.
    all.sort((a, b) => b.score - a.score);
    const unfinished = all.filter(({ id }) => !stopIds.has(id));
    const kept = (literal && unfinished.length > 0 ? unfinished : all).slice(0, width);

    const live: Extension[] = [];
    for (const extension of kept) {
      const { parent, id, score } = extension;
      const length = parent.tokenIds.length + 1;
      const merit = score / length ** lengthPenalty;
      if (!stopIds.has(id) && length < maxNewTokens) live.push(extension);
      else if (merit > this.best.merit) {
        const decoded: Decoded = stopIds.has(id)
          ? { tokenIds: parent.tokenIds, finishReason: "stop" }
          : { tokenIds: [...parent.tokenIds, id], finishReason: "length" };
        this.best = { decoded, merit };
      }
    }
    // A sum of log-probabilities only falls.
    return lengthPenalty === 0 && this.best.merit >= (live[0]?.score ?? 0) ? [] : live;
  }
}

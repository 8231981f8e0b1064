import { addedTokens, type Part, partition, sharedLength } from "../inference/tree.js";
import { SHARED_TREE_TOKENS } from "../reward/batches.js";

/** A shorter prefix, such as a template's opening, is cheap to compute again. */
const PREFIX_WORTH_A_LARGE_TREE = 64;

/**
 * The tree to score next: the first sequence, so that none waits for ever, and those that share the most with it.
 * It grows large only for the sake of a long prefix, since a large tree is no faster and holds up every reply in it.
 */
export function nextTree(sequences: readonly Int32Array[], maxTokens: number, sharesPrefixes = true): Part {
  const oldest = sequences[0]!;
  // In sorted order, a sequence shares no more with any other on one side than with its neighbour there.
  const order = partition(sequences, Infinity)[0]!.members;
  const at = (place: number): Int32Array | undefined => sequences[order[place] ?? -1];
  const start = order.indexOf(0);
  const tree = { members: [0], tokens: oldest.length };
  const sides = [-1, 1].map((step) => ({ step, edge: start }));

  for (;;) {
    const offers = sides.flatMap((side) => {
      const ids = at(side.edge + side.step);
      if (!ids) return [];
      const shared = sharesPrefixes ? sharedLength(ids, oldest) : 0;
      const added = addedTokens(ids, at(side.edge)!, sharesPrefixes);
      const room = shared >= PREFIX_WORTH_A_LARGE_TREE ? maxTokens : Math.min(maxTokens, SHARED_TREE_TOKENS);
      return added === 0 || tree.tokens + added <= room ? [{ side, shared, added }] : [];
    });
    const [best] = offers.sort((a, b) => b.shared - a.shared);
    if (!best) return tree;
    best.side.edge += best.side.step;
    tree.members.push(order[best.side.edge]!);
    tree.tokens += best.added;
  }
}

import { largest, range } from "../base/numbers.js";
import { Random } from "../base/random.js";
import { type Part, partition } from "../inference/tree.js";
import type { TokenGroup } from "./encoded-groups.js";

/** Small prompts share a tree up to this size. Larger trees would cost memory and gain no speed. */
export const SHARED_TREE_TOKENS = 512;

/** A prompt is never divided between steps, so a batch takes whole prompts until their sizes add up to `batchSize`. */
export class Batches<Prompt> {
  readonly count: number = 0;
  /** The first step of each epoch. Only one epoch's batches are held at a time. */
  private readonly starts: number[] = [];
  private held?: { epoch: number; batches: Prompt[][] };

  constructor(
    private readonly prompts: readonly Prompt[],
    private readonly settings: { batchSize: number; epochs: number; seed: number },
    private readonly sizeOf: (prompt: Prompt) => number,
  ) {
    for (const epoch of range(settings.epochs)) {
      this.starts.push(this.count);
      this.count += this.deal(epoch).length;
    }
  }

  at(step: number): Prompt[] {
    const epoch = this.starts.findLastIndex((start) => start <= step);
    if (this.held?.epoch !== epoch) this.held = { epoch, batches: this.deal(epoch) };
    return this.held.batches[step - this.starts[epoch]!]!;
  }

  private deal(epoch: number): Prompt[][] {
    const { batchSize, seed } = this.settings;
    const batches: Prompt[][] = [];
    let size = batchSize;
    for (const prompt of new Random(seed, "epoch", epoch).shuffled(this.prompts)) {
      if (size >= batchSize) {
        batches.push([]);
        size = 0;
      }
      batches.at(-1)!.push(prompt);
      size += this.sizeOf(prompt);
    }
    return batches;
  }
}

/** Whole prompts and the trees that hold their examples. There is one tree, unless a prompt is too large for one. */
interface Pack<Group> {
  groups: Group[];
  trees: Part[];
}

export function packBatch<Group extends TokenGroup>(
  batch: readonly Group[],
  maxTreeTokens: number,
  sharesPrefixes: boolean,
): Pack<Group>[] {
  const pack = (groups: Group[], maxTokens: number): Pack<Group> => ({
    groups,
    trees: partition(
      groups.flatMap(({ examples }) => examples.map(({ ids }) => ids)),
      maxTokens,
      sharesPrefixes,
    ),
  });
  const packs: Pack<Group>[] = [];
  for (const group of batch) {
    const last = packs.at(-1);
    const joined = last && pack([...last.groups, group], Infinity);
    if (joined && joined.trees[0]!.tokens <= Math.min(SHARED_TREE_TOKENS, maxTreeTokens))
      packs[packs.length - 1] = joined;
    else packs.push(pack([group], maxTreeTokens));
  }
  return packs;
}

/** No tree that `packBatch` makes of these prompts has more tokens. */
export function largestTree(groups: readonly TokenGroup[], maxTreeTokens: number, sharesPrefixes: boolean): number {
  const alone = groups.flatMap((group) =>
    packBatch([group], maxTreeTokens, sharesPrefixes)[0]!.trees.map(({ tokens }) => tokens),
  );
  return Math.max(largest(alone), Math.min(SHARED_TREE_TOKENS, maxTreeTokens));
}

// Many prompts as one tree in a cache, and given replies as branches after them.
import { chunks, sum } from "../../base/numbers.js";
import { RunError } from "../../base/errors.js";
import { PREFILL_TOKENS } from "../../inference/prefill.js";
import type { NodeState, TreeCache } from "../../inference/tree-cache.js";
import { type Input, inputLength, mergeSequences, type TreeNode } from "../../inference/tree.js";
import { logSumExp } from "../../stats/logistic.js";

/** The most prompts in the cache at once. It is fixed, so that no result depends on the memory that is free. */
export const WAVE_PROMPTS = 16;
/** The most rows of logits in one pass. */
export const LOGIT_ROWS = 64;

/**
 * Nodes that leave the cache together, newest first. That puts its free pages back in the order they had. Attention
 * rounds differently as cells lie differently, so otherwise a result would depend on the queries before it.
 */
export class Scratch implements Disposable {
  private readonly nodes: TreeNode[] = [];

  constructor(private readonly cache: TreeCache) {}

  get kernel(): TreeCache["kernel"] {
    return this.cache.kernel;
  }

  extend(nodes: readonly TreeNode[], options?: { logits?: boolean }): Promise<NodeState[]> {
    this.nodes.push(...nodes);
    return this.cache.extend(nodes, options);
  }

  /** Does nothing: every node stays until the scratch is disposed of. */
  release(): void {}

  [Symbol.dispose](): void {
    for (const node of this.nodes.reverse()) this.cache.release(node);
  }
}

/** The places of `sequences`, in groups that keep shared starts together. */
export function inWaves(sequences: readonly (readonly Input[])[]): number[][] {
  const { nodes, ends } = mergeSequences(sequences);
  const depthFirst = new Map(nodes.map((node, place) => [node, place]));
  const order = [...ends.keys()].sort((a, b) => depthFirst.get(ends[a]!)! - depthFirst.get(ends[b]!)!);
  return chunks(order, WAVE_PROMPTS);
}

/** Computes the merged tree of `sequences` below `root`, without logits. Gives the node at which each of them ends. */
export async function prefillTree(
  scratch: Scratch,
  sequences: readonly (readonly Input[])[],
  { root, hiddenSize, signal }: { root?: TreeNode; hiddenSize: number; signal?: AbortSignal },
): Promise<TreeNode[]> {
  const { nodes, ends } = mergeSequences(sequences.map((inputs) => inputs.flatMap(inPieces)));
  const rooted = new Map<TreeNode, TreeNode>();
  for (const node of nodes)
    rooted.set(node, { parent: node.parent ? rooted.get(node.parent) : root, input: node.input });
  for (const pass of inPasses([...rooted.values()], hiddenSize)) {
    signal?.throwIfAborted();
    await scratch.extend(pass);
  }
  return ends.map((end) => rooted.get(end)!);
}

function inPieces(input: Input): Input[] {
  return "ids" in input
    ? chunks([...input.ids], PREFILL_TOKENS).map((ids) => ({ ids: Int32Array.from(ids) }))
    : [input];
}

function inPasses(nodes: readonly TreeNode[], hiddenSize: number): TreeNode[][] {
  const passes: TreeNode[][] = [];
  let tokens = Infinity;
  for (const node of nodes) {
    const length = inputLength(node.input, hiddenSize);
    if (tokens + length > PREFILL_TOKENS) {
      passes.push([]);
      tokens = 0;
    }
    tokens += length;
    passes.at(-1)!.push(node);
  }
  return passes;
}

export const totalLength = (inputs: readonly Input[], hiddenSize: number): number =>
  sum(inputs.map((input) => inputLength(input, hiddenSize)));

/** A position whose logits are read: a prompt's last token, or a token of a reply. */
interface Step extends TreeNode {
  /** By token that may follow, its log-probability here. */
  next: Map<number, number>;
  children: Map<number, Step>;
}

export interface ScoredTip {
  node: TreeNode;
  logits: Float32Array;
  /** By reply and token. */
  logProbabilities: number[][];
}

/**
 * Adds each prompt's last token, and after it the replies with their equal starts merged. Logits are computed at these
 * positions only.
 */
export async function scoreReplies(
  scratch: Scratch,
  prompts: readonly { parent: TreeNode; lastId: number }[],
  replies: readonly Int32Array[],
  signal?: AbortSignal,
): Promise<ScoredTip[]> {
  const steps: Step[] = [];
  const add = (parent: TreeNode, id: number): Step =>
    steps[steps.push({ parent, input: { ids: Int32Array.of(id) }, next: new Map(), children: new Map() }) - 1]!;
  const branches = prompts.map(({ parent, lastId }) => {
    const tip = add(parent, lastId);
    const paths = replies.map((ids) => {
      const path = [tip];
      for (const id of ids.subarray(0, -1)) {
        const { children } = path.at(-1)!;
        if (!children.has(id)) children.set(id, add(path.at(-1)!, id));
        path.push(children.get(id)!);
      }
      path.forEach((step, at) => step.next.set(ids[at]!, NaN));
      return path;
    });
    return { tip, paths };
  });

  const tipLogits = new Map<Step, Float32Array | undefined>(branches.map(({ tip }) => [tip, undefined]));
  for (const pass of chunks(steps, LOGIT_ROWS)) {
    signal?.throwIfAborted();
    for (const [row, { logits }] of (await scratch.extend(pass, { logits: true })).entries()) {
      const step = pass[row]!;
      // A copy, since the row would keep all its pass's logits in memory.
      if (tipLogits.has(step)) tipLogits.set(step, logits!.slice());
      const logTotal = step.next.size > 0 ? logSumExp(logits!) : 0;
      if (Number.isNaN(logTotal)) throw new RunError("The model's logits are not finite. Its weights are damaged.");
      for (const id of step.next.keys()) step.next.set(id, logits![id]! - logTotal);
    }
  }
  return branches.map(({ tip, paths }) => ({
    node: tip,
    logits: tipLogits.get(tip)!,
    logProbabilities: paths.map((path, reply) => path.map((step, at) => step.next.get(replies[reply]![at]!)!)),
  }));
}

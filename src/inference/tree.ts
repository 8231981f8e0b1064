import type { Sequence } from "../models/architectures/encoder.js";

/**
 * A run of token ids, or of vectors that take the place of their embeddings. Inputs with equal keys are equal, and one
 * with a key shares its node with no other.
 */
export type Input = (Sequence | { vectors: Float32Array }) & { key?: string };

/** An input continues its parent's, and sees only what its ancestors hold. A node never changes. */
export interface TreeNode {
  readonly parent?: TreeNode;
  readonly input: Input;
}

export function inputLength(input: Input, hiddenSize: number): number {
  return "ids" in input ? input.ids.length : input.vectors.length / hiddenSize;
}

export function sharedLength(a: Int32Array, b: Int32Array): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

interface Branch {
  parent?: Branch;
  input: Input;
  /** By first token id, or by the key of the vectors. */
  children: Map<unknown, Branch>;
}

/**
 * Merges the equal prefixes of whole sequences, so that sharing never changes a token.
 * `nodes` is in depth-first order, and `ends[i]` is the node at whose end sequence i ends.
 */
export function mergeSequences(sequences: readonly (readonly Input[])[]): { nodes: TreeNode[]; ends: TreeNode[] } {
  const roots = new Map<unknown, Branch>();
  const ends = sequences.map((sequence) => {
    let end: Branch | undefined;
    for (const input of sequence) end = follow(roots, end, input);
    if (!end) throw new RangeError("A sequence is empty.");
    return end;
  });

  const nodes: Branch[] = [];
  for (const stack = [...roots.values()].reverse(); stack.length > 0;) {
    const node = stack.pop()!;
    nodes.push(node);
    for (const child of [...node.children.values()].reverse()) stack.push(child);
  }
  return { nodes, ends };
}

/** The same for an encoder, whose every state depends on the whole sequence. Only equal sequences share a node. */
export function separateSequences(sequences: readonly Sequence[]): { nodes: TreeNode[]; ends: TreeNode[] } {
  const nodes = new Map<string, TreeNode>();
  const ends = sequences.map((input) => {
    const key = `${input.second} ${input.ids.join()}`;
    return nodes.get(key) ?? nodes.set(key, { input }).get(key)!;
  });
  return { nodes: [...nodes.values()], ends };
}

/** The tokens that `ids` adds to a tree in which `neighbour` shares the most with it. */
export function addedTokens(ids: Int32Array, neighbour: Int32Array, sharesPrefixes: boolean): number {
  const shared = sharedLength(ids, neighbour);
  return sharesPrefixes || (shared === ids.length && shared === neighbour.length) ? ids.length - shared : ids.length;
}

/** Walks from `start` along `input`, adding and splitting nodes as needed. */
function follow(roots: Branch["children"], start: Branch | undefined, input: Input): Branch | undefined {
  const attach = (parent: Branch | undefined, key: unknown, content: Input): Branch => {
    const branch = { parent, input: content, children: new Map<unknown, Branch>() };
    (parent?.children ?? roots).set(key, branch);
    return branch;
  };
  if (!("ids" in input) || input.key) {
    const key = input.key ?? ("vectors" in input && input.vectors);
    return (start?.children ?? roots).get(key) ?? attach(start, key, input);
  }
  let at = start;
  for (let rest = input.ids; rest.length > 0;) {
    const child = (at?.children ?? roots).get(rest[0]);
    if (!child) return attach(at, rest[0], { ids: rest });
    const { ids } = child.input as { ids: Int32Array };
    const shared = sharedLength(ids, rest);
    if (shared < ids.length) {
      // The child keeps its end, since an earlier sequence may stop there.
      const head = attach(at, rest[0], { ids: ids.subarray(0, shared) });
      head.children.set(ids[shared], Object.assign(child, { parent: head, input: { ids: ids.subarray(shared) } }));
    }
    at = shared < ids.length ? child.parent : child;
    rest = rest.subarray(shared);
  }
  return at;
}

function compareIds(a: Int32Array, b: Int32Array): number {
  const shared = sharedLength(a, b);
  return (a[shared] ?? -1) - (b[shared] ?? -1);
}

export interface Part {
  /** Indices of the sequences. */
  members: number[];
  /** The size of their merged tree. */
  tokens: number;
}

/** Deals sequences into trees of at most `maxTokens`, keeping shared prefixes together. A longer one stands alone. */
export function partition(sequences: readonly Int32Array[], maxTokens: number, sharesPrefixes = true): Part[] {
  const order = sequences.map((_, index) => index).sort((a, b) => compareIds(sequences[a]!, sequences[b]!));
  const parts: Part[] = [];
  for (const index of order) {
    const ids = sequences[index]!;
    const part = parts.at(-1);
    const added = part ? addedTokens(ids, sequences[part.members.at(-1)!]!, sharesPrefixes) : Infinity;
    if (part && (added === 0 || part.tokens + added <= maxTokens)) {
      part.members.push(index);
      part.tokens += added;
    } else parts.push({ members: [index], tokens: ids.length });
  }
  return parts;
}

import { createHash } from "node:crypto";
import { InputError } from "../../base/errors.js";
import { joinRows, splitRows } from "../../base/matrix.js";
import { sum } from "../../base/numbers.js";
import type { Call } from "../../base/progress.js";
import type { Need } from "../../models/memory.js";
import { readCollection } from "../files/read.js";
import { chainOf } from "../labels.js";
import { AGENTS, type Chain, type LatentQuestion } from "../types.js";

/** What a typed array's view, and the lists that point at it, cost beside its values. */
const VECTOR_OVERHEAD_BYTES = 256;

/** A labelled node. */
export interface Example {
  chain: Chain;
  label: number;
  heuristic: number;
  /** A leaf's graded answers. Empty in files that kept none. */
  answers: { answer: string | null; isCorrect: boolean }[];
}

/** What training and evaluation keep of one collected question. */
export interface Tree {
  /** A hash of the question's text. Collections made with other seeds give several trees one key. */
  key: string;
  /** The labelled nodes, by agent. */
  levels: Example[][];
}

/** Texts that differ only in white space or in Unicode form are one question. */
export function questionKey(text: string): string {
  const plain = text.normalize("NFC").replace(/\s+/g, " ").trim();
  return createHash("sha256").update(plain).digest("hex").slice(0, 16);
}

export const leavesOf = ({ levels }: Tree): Example[] => levels.at(-1)!;
export const examplesOf = (trees: readonly Tree[]): Example[] => trees.flatMap(({ levels }) => levels.flat());
export const keysOf = (trees: readonly Tree[]): string[] => [...new Set(trees.map(({ key }) => key))].sort();
export const labelsDiffer = (level: readonly Example[]): boolean => level.some((e) => e.label !== level[0]!.label);

/** The steps of every node in the examples' chains, each node once. */
export function nodesOf(trees: readonly Tree[]): Chain {
  return [...new Set(examplesOf(trees).flatMap(({ chain }) => chain))];
}

/** A node with no label is no example, though it may be part of one's chain. */
export function toTree({ question, nodes }: LatentQuestion): Tree {
  // Copies, because a view would keep all of its file in memory.
  const own = nodes.map((node) => ({ ...node, latents: splitRows(joinRows(node.latents), node.latents[0]!.length) }));
  const levels = AGENTS.map((): Example[] => []);
  for (const node of own) {
    if (node.label === null) continue;
    const answers = node.rollouts.flatMap(({ extractedAnswer: answer, isCorrect }) =>
      isCorrect === null ? [] : [{ answer, isCorrect }],
    );
    levels[node.agent]!.push({ chain: chainOf(own, node), label: node.label, heuristic: node.score, answers });
  }
  return { key: questionKey(question), levels };
}

/** The questions that have a labelled node. There is at least one. */
export async function* readTrees(paths: readonly string[], call: Call): AsyncGenerator<Tree> {
  let found = false;
  for await (const question of readCollection(paths, call)) {
    if (question.nodes.every(({ label }) => label === null)) continue;
    found = true;
    yield toTree(question);
  }
  if (found) return;
  const remedy = "Collect with `rewardtree collect latent --collect-prm-data` and a latent method.";
  throw new InputError("no node has both latent vectors and a label", remedy, { file: paths.join(", ") });
}

/** Once the trees outgrow `limit` bytes they are only counted, so that the refusal can name the whole need. */
export async function holdTrees(source: AsyncIterable<Tree>, limit: number): Promise<{ trees: Tree[]; need: Need }> {
  const trees: Tree[] = [];
  let bytes = 0;
  for await (const tree of source) {
    bytes += sum(nodesOf([tree]).map((node) => node.length * (node[0]!.byteLength + VECTOR_OVERHEAD_BYTES)));
    if (bytes <= limit) trees.push(tree);
    else trees.length = 0;
  }
  return { trees, need: { what: "latent vectors", bytes, remedy: "Give fewer questions." } };
}

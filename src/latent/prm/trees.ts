import { createHash } from "node:crypto";
import { InputError } from "../../base/errors.js";
import { joinRows, splitRows } from "../../base/matrix.js";
import { sum } from "../../base/numbers.js";
import type { Call } from "../../base/progress.js";
import { kindOfGold } from "../../grading/answers.js";
import type { Need } from "../../models/memory.js";
import { readCollection } from "../files/read.js";
import { chainOf, lineage } from "../labels.js";
import type { Question } from "../thinker.js";
import { AGENTS, type Chain, type LatentQuestion, type Rollout } from "../types.js";

/** What a typed array's view, and the lists that point at it, cost beside its values. */
const VECTOR_OVERHEAD_BYTES = 256;

export interface GradedAnswer extends Pick<Rollout, "state" | "meanLogProbability" | "tokens"> {
  answer: string | null;
  isCorrect: boolean;
}

/** A labelled node. A plain sample is a leaf with no chain. */
export interface Example {
  chain: Chain;
  /** The ids of the nodes from the root down to this one. */
  path: number[];
  /** The judger's first state, if the file has it. */
  state?: Float32Array;
  label: number;
  heuristic: number;
  /** A leaf's graded answers. Empty in files that kept none. */
  answers: GradedAnswer[];
}

/** What the agents' prompts are made from. */
export type Asked = Omit<Question, "index">;

/** What training and evaluation keep of one collected question. */
export interface Tree {
  /** A hash of the question's text. Collections made with other seeds give several trees one key. */
  key: string;
  asked: Asked;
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
export const chainsOf = (tree: Tree): Chain[] => examplesOf([tree]).map(({ chain }) => chain);
export const keysOf = (trees: readonly Tree[]): string[] => [...new Set(trees.map(({ key }) => key))].sort();
export const labelsDiffer = (level: readonly { label: number }[]): boolean =>
  level.some((e) => e.label !== level[0]!.label);

/** The steps of every node in the examples' chains, each node once. */
export function nodesOf(trees: readonly Tree[]): Chain {
  return [...new Set(examplesOf(trees).flatMap(({ chain }) => chain))];
}

export const answersOf = (tree: Tree): GradedAnswer[] => leavesOf(tree).flatMap(({ answers }) => answers);
export const isPlain = (tree: Tree): boolean => leavesOf(tree)[0]?.chain.length === 0;

export function statesOf(tree: Tree): Float32Array[] {
  return [...leavesOf(tree), ...answersOf(tree)].flatMap(({ state }) => (state ? [state] : []));
}

function gradedAnswers(rollouts: readonly Rollout[]): GradedAnswer[] {
  return rollouts.flatMap(({ extractedAnswer: answer, isCorrect, state, meanLogProbability, tokens }) =>
    isCorrect === null ? [] : [{ answer, isCorrect, state: state?.slice(), meanLogProbability, tokens }],
  );
}

/** A node with no label is no example, though it may be part of one's chain. */
export function toTree({ question, goldAnswer, nodes, rollouts = [] }: LatentQuestion): Tree {
  // Copies, because a view would keep all of its file in memory.
  const own = nodes.map((node) => ({ ...node, latents: splitRows(joinRows(node.latents), node.latents[0]!.length) }));
  const levels = AGENTS.map((): Example[] => []);
  for (const node of own) {
    if (node.label === null) continue;
    levels[node.agent]!.push({
      chain: chainOf(own, node),
      path: lineage(own, node).map(({ id }) => id),
      state: node.judgerState?.slice(),
      label: node.label,
      heuristic: node.score,
      answers: gradedAnswers(node.rollouts),
    });
  }
  for (const answer of nodes.length === 0 ? gradedAnswers(rollouts) : []) {
    if (!answer.state) continue;
    levels.at(-1)!.push({ chain: [], path: [], label: Number(answer.isCorrect), heuristic: 0, answers: [answer] });
  }
  return { key: questionKey(question), asked: { question, kind: kindOfGold(goldAnswer) }, levels };
}

/** The questions that have a labelled node, or graded plain samples with their states. There is at least one. */
export async function* readTrees(paths: readonly string[], call: Call): AsyncGenerator<Tree> {
  let found = false;
  for await (const question of readCollection(paths, call)) {
    const tree = toTree(question);
    if (examplesOf([tree]).length === 0) continue;
    found = true;
    yield tree;
  }
  if (found) return;
  const remedy = "Collect with `rewardtree collect latent --collect-prm-data`, in a new folder.";
  const cause = "no node has both latent vectors and a label, and no graded answer has its state";
  throw new InputError(cause, remedy, { file: paths.join(", ") });
}

/** Once the trees outgrow `limit` bytes they are only counted, so that the refusal can name the whole need. */
export async function holdTrees(source: AsyncIterable<Tree>, limit: number): Promise<{ trees: Tree[]; need: Need }> {
  const trees: Tree[] = [];
  let bytes = 0;
  for await (const tree of source) {
    const vectors = [...nodesOf([tree]).flat(), ...statesOf(tree)];
    bytes += sum(vectors.map(({ byteLength }) => byteLength + VECTOR_OVERHEAD_BYTES));
    if (bytes <= limit) trees.push(tree);
    else trees.length = 0;
  }
  return { trees, need: { what: "latent vectors", bytes, remedy: "Give fewer questions." } };
}

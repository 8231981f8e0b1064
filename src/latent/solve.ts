import type { Call } from "../base/progress.js";
import { chainOf, tally } from "./labels.js";
import type { LatentModel } from "./latent-model.js";
import type { Prm } from "./prm/load.js";
import { growTree, type Search, type Selection } from "./search.js";
import type { Question } from "./thinker.js";

/** One decoded answer. */
interface Candidate {
  text: string;
  /** Normalised. Null if the text has none. */
  answer: string | null;
  truncated: boolean;
  /** The PRM's probability that the leaf leads to a right answer, or else the heuristic score. */
  score: number;
}

export interface Solution {
  /** By the candidates' vote, which a PRM weights. Null if none has an answer. */
  answer: string | null;
  /** The best candidate that gives it. */
  text: string;
  /** Best first. */
  candidates: Candidate[];
  /** How many nodes were thought. */
  nodes: number;
}

/** With a guide, only the `keep[agent]` nodes of each level that its PRM likes best go on. Otherwise all do. */
export async function solveQuestion(
  model: LatentModel,
  question: Question,
  settings: Search,
  guide: { prm: Pick<Prm, "score">; keep: readonly number[] } | undefined,
  call: Call,
): Promise<Solution> {
  const scores = new Map<number, number>();
  const select: Selection = async (level, tree) => {
    if (!guide) return [...level];
    const found = await guide.prm.score(level.map((node) => chainOf(tree, node)));
    level.forEach(({ id }, i) => scores.set(id, found[i]!));
    return level.toSorted((a, b) => scores.get(b.id)! - scores.get(a.id)!).slice(0, guide.keep[level[0]!.agent]);
  };
  const tree = await growTree(model, question, settings, select, call);

  const candidates = tree.flatMap(({ id, score, rollouts }) =>
    rollouts.map(({ decodedAnswer: text, extractedAnswer: answer, truncated }) => ({
      text,
      answer,
      truncated,
      score: scores.get(id) ?? score,
    })),
  );
  const votes = tally(candidates.map(({ answer, score }) => ({ answer, weight: score })));
  const answer = (guide ? votes.toSorted((a, b) => b.weight - a.weight) : votes)[0]?.answer ?? null;
  candidates.sort((a, b) => b.score - a.score);
  const { text } = candidates.find((candidate) => candidate.answer === answer)!;
  return { answer, text, candidates, nodes: tree.length };
}

import { largest, mean } from "../../base/numbers.js";
import { tally } from "../labels.js";
import type { Example } from "./trees.js";

type Leaf = Pick<Example, "label" | "answers">;

/** The mean outcome of the options that share the highest merit. */
function bestOf(merits: readonly number[], outcomes: readonly number[]): number {
  const top = largest(merits);
  return mean(outcomes.filter((_, i) => merits[i] === top));
}

/** What choosing the leaf with the highest score earns: its share of right answers. */
export function pickBest(leaves: readonly Leaf[], scores: readonly number[]): number {
  return bestOf(
    scores,
    leaves.map(({ label }) => label),
  );
}

/** The numbers of planners, critics and refiners that `solve` keeps. With fewer, its lead over the vote is lost. */
export const DEFAULT_KEEP = [4, 8, 8];

/** The `count` nodes of the highest merit, best first. Ties go to the earlier node. */
export function keepBest<Node>(nodes: readonly Node[], merits: readonly number[], count: number): Node[] {
  const order = [...nodes.keys()].sort((a, b) => merits[b]! - merits[a]!);
  return order.slice(0, count).map((i) => nodes[i]!);
}

/** The leaves that are left when each level keeps its best nodes among the children of those that were kept. */
export function survivors<Node extends Pick<Example, "path">>(
  levels: readonly (readonly Node[])[],
  keep: readonly number[],
  merit: (node: Node) => number,
): Node[] {
  const dropped = new Set<number>();
  let kept: Node[] = [];
  for (const [agent, level] of levels.entries()) {
    const grown = level.filter(({ path }) => !path.some((id) => dropped.has(id)));
    kept = keepBest(grown, grown.map(merit), keep[agent]!);
    for (const node of grown) if (!kept.includes(node)) dropped.add(node.path.at(-1)!);
  }
  return kept;
}

/** Whether a vote can be rebuilt: every leaf kept its answers, and none was graded right without one. */
export function canVote(leaves: readonly Leaf[]): boolean {
  return leaves.every(({ answers }) => answers.length > 0 && answers.every((a) => a.answer !== null || !a.isCorrect));
}

/** What a vote earns when each answer counts with its leaf's weight. A missing answer has no vote. */
export function vote(leaves: readonly Leaf[], weights: readonly number[]): number {
  const ballots = leaves.flatMap(({ answers }, i) => answers.map((answer) => ({ ...answer, weight: weights[i]! })));
  const totals = tally(ballots);
  if (totals.length === 0) return 0;
  return bestOf(
    totals.map(({ weight }) => weight),
    totals.map(({ answer }) => mean(ballots.filter((b) => b.answer === answer).map((b) => Number(b.isCorrect)))),
  );
}

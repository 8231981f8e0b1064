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

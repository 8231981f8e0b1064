import { largest, mean } from "../../base/numbers.js";
import { tally } from "../labels.js";
import type { LatentNode, LatentQuestion } from "../types.js";

/** What can be amiss in another tool's file, and what the reader is told. */
export const REPAIRS = {
  orphans: "some paths have a parent that was not saved, as after merging, so they are left out",
  ungraded: "some paths have a label though no answer below them was graded, so they count as unlabelled",
  sharedVerdict: "all the leaves of a question carry its one verdict, so their labels cannot teach ranking",
  finalAnswer: "some final answers are not the majority of the leaves' answers, so the majority is used",
};
export type Repair = keyof typeof REPAIRS;

/** Without its parent, nothing says what a node had read. `nodes` has parents first. */
export function dropOrphans(nodes: readonly LatentNode[], repairs: Set<Repair>): LatentNode[] {
  const present = new Set<number | null>(nodes.map(({ id }) => id));
  return nodes.filter(({ id, agent, parentId }) => {
    if (agent === 0 || present.has(parentId)) return true;
    present.delete(id);
    repairs.add("orphans");
    return false;
  });
}

/** A stored label stands only if grades bear it out. The labels above one that changes are averaged again. */
function relabel(nodes: readonly LatentNode[], all: readonly LatentNode[], repairs: Set<Repair>): void {
  const hasGrades = all.some(({ rollouts }) => rollouts.length > 0);
  const lastAgent = largest(all.map(({ agent }) => agent));
  const below = new Map<number | null, { labels: number[]; changed: boolean }>();
  for (const node of nodes.toReversed()) {
    const children = below.get(node.id);
    const grades = node.rollouts.flatMap(({ isCorrect }) => (isCorrect === null ? [] : [Number(isCorrect)]));
    const known = [...grades, ...(children?.labels ?? [])];
    const stored = node.label;
    if (known.length > 0) node.label = children && !children.changed && stored !== null ? stored : mean(known);
    else if (hasGrades || node.agent < lastAgent) node.label = null;
    if (stored !== null && node.label === null) repairs.add("ungraded");

    if (children) node.status = "expanded";
    else if (node.rollouts.length > 0 || node.label !== null) node.status = "graded";
    const siblings = below.get(node.parentId) ?? { labels: [], changed: false };
    if (node.label !== null) siblings.labels.push(node.label);
    siblings.changed ||= node.label !== stored;
    below.set(node.parentId, siblings);
  }
  const leafLabels = nodes.filter(({ status }) => status === "graded").map(({ label }) => label);
  if (!hasGrades && leafLabels.length > 1 && new Set(leafLabels).size === 1) repairs.add("sharedVerdict");
}

/** The stored answer may have been picked for matching the gold. */
function majority(all: readonly LatentNode[]): Pick<LatentQuestion, "finalAnswer" | "isCorrect"> | undefined {
  const ballots = all.flatMap(({ rollouts, score }) =>
    rollouts.map(({ extractedAnswer, isCorrect }) => ({ answer: extractedAnswer, weight: score, isCorrect })),
  );
  const [winner] = tally(ballots);
  const isCorrect = ballots.some(({ answer, isCorrect }) => answer === winner?.answer && isCorrect);
  return winner && { finalAnswer: winner.answer, isCorrect };
}

function renumber(nodes: readonly LatentNode[]): LatentNode[] {
  const ids = new Map<number | null, number>(nodes.map(({ id }, index) => [id, index]));
  return nodes.map(({ mergedInto, ...node }, id) => ({
    ...node,
    id,
    parentId: ids.get(node.parentId) ?? null,
    ...(mergedInto !== undefined && ids.has(mergedInto) && { mergedInto: ids.get(mergedInto) }),
  }));
}

/** Gives another tool's question the meaning of ours. `all` is its nodes with the orphans. */
export function mendForeign(
  question: LatentQuestion,
  all: readonly LatentNode[],
  repairs: Set<Repair>,
): LatentQuestion {
  relabel(question.nodes, all, repairs);
  const voted = majority(all);
  if (voted && voted.finalAnswer !== question.finalAnswer) repairs.add("finalAnswer");
  return { ...question, ...voted, nodes: renumber(question.nodes) };
}

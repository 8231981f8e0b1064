import { sum } from "../../base/numbers.js";
import { type Interval, wilsonInterval } from "../../stats/intervals.js";
import { isCritical, isFailure } from "./critical-paths.js";
import { type Effect, ExplainedVariance, pathSquares, plannerSquares } from "./label-variance.js";
import { isLeaf, isMixed, rolloutsOf } from "../labels.js";
import type { LatentQuestion } from "../types.js";

/** Over all nodes that have a label. */
interface LabelStatistics {
  numScored: number;
  numTotal: number;
  min: number | null;
  max: number | null;
  mean: number | null;
  median: number | null;
  /** Of the population. */
  std: number | null;
  quartiles: { q25: number; q50: number; q75: number } | null;
  /** How many labels are nearest to 0, 0.1, … 1. */
  histogram: number[];
}

/** A share is null where there is nothing to take it of. */
export interface CollectionStatistics {
  totalQuestions: number;
  /** Nodes, with or without a label. */
  totalPaths: number;
  correctQuestions: number;
  /** Of the questions' majority answers. */
  accuracy: number | null;
  interval: Interval | null;
  avgPathsPerQuestion: number | null;
  /** Leaves with a label. Each graded answer of the `baseline` method counts as one. */
  gradedLeaves: number;
  leafAccuracy: number | null;
  /** Of the decoded answers. */
  truncatedShare: number | null;
  noAnswerShare: number | null;
  mixedQuestions: number;
  /** Of the questions that have a tree. */
  mixedLabelShare: number | null;
  labels: LabelStatistics;
  criticalNodes: number;
  failureNodes: number;
  plannerEffect: Effect | null;
  /** The rest of the leaves' variance is sampling. It takes several answers per leaf to tell the two apart. */
  pathEffect: Effect | null;
}

const ratio = (part: number, whole: number): number | null => (whole > 0 ? part / whole : null);

/** Adds up questions one by one. Its memory does not grow with their number. */
export class CollectionTally {
  readonly #questions = { all: 0, correct: 0, withTree: 0, mixed: 0 };
  readonly #answers = { all: 0, truncated: 0, missing: 0 };
  readonly #leaves = { graded: 0, right: 0 };
  readonly #labelCounts = new Map<number, number>();
  readonly #planners = new ExplainedVariance();
  readonly #paths = new ExplainedVariance();
  #nodes = 0;

  add(question: LatentQuestion): void {
    const { nodes, rollouts = [] } = question;
    this.#questions.all++;
    if (question.isCorrect) this.#questions.correct++;
    if (nodes.length > 0) this.#questions.withTree++;
    if (isMixed(question)) this.#questions.mixed++;

    for (const { truncated, extractedAnswer } of rolloutsOf(question)) {
      this.#answers.all++;
      if (truncated) this.#answers.truncated++;
      if (extractedAnswer === null) this.#answers.missing++;
    }
    for (const grade of [...nodes.filter(isLeaf).map(({ label }) => label), ...rollouts.map((r) => r.isCorrect)]) {
      if (grade === null) continue;
      this.#leaves.graded++;
      this.#leaves.right += Number(grade);
    }

    this.#nodes += nodes.length;
    for (const { label } of nodes) {
      if (label !== null) this.#labelCounts.set(label, (this.#labelCounts.get(label) ?? 0) + 1);
    }
    if (isMixed(question)) this.#planners.add(plannerSquares(nodes));
    this.#paths.add(pathSquares(nodes));
  }

  /** Whether enough texts have been seen to tell that none will hold an answer. A caller's grader may need none. */
  get isFruitless(): boolean {
    const { all, missing } = this.#answers;
    return this.#questions.all >= 5 && all >= 20 && missing === all && this.#leaves.right === 0;
  }

  result(): CollectionStatistics {
    const [questions, answers, leaves] = [this.#questions, this.#answers, this.#leaves];
    const accuracy = ratio(questions.correct, questions.all);
    const labels = [...this.#labelCounts].sort(([a], [b]) => a - b);
    return {
      totalQuestions: questions.all,
      totalPaths: this.#nodes,
      correctQuestions: questions.correct,
      accuracy,
      interval: accuracy === null ? null : wilsonInterval(accuracy, questions.all),
      avgPathsPerQuestion: ratio(this.#nodes, questions.all),
      gradedLeaves: leaves.graded,
      leafAccuracy: ratio(leaves.right, leaves.graded),
      truncatedShare: ratio(answers.truncated, answers.all),
      noAnswerShare: ratio(answers.missing, answers.all),
      mixedQuestions: questions.mixed,
      mixedLabelShare: ratio(questions.mixed, questions.withTree),
      labels: labelStatistics(labels, this.#nodes),
      criticalNodes: countWhere(labels, isCritical),
      failureNodes: countWhere(labels, isFailure),
      plannerEffect: this.#planners.result(),
      pathEffect: this.#paths.result(),
    };
  }
}

/** By rising label. */
type LabelCounts = readonly (readonly [label: number, count: number])[];

function countWhere(labels: LabelCounts, holds: (label: number) => boolean): number {
  return sum(labels.map(([label, count]) => (holds(label) ? count : 0)));
}

function labelStatistics(labels: LabelCounts, numTotal: number): LabelStatistics {
  const numScored = countWhere(labels, () => true);
  const histogram = Array.from({ length: 11 }, (_, tenth) => countWhere(labels, (x) => Math.round(10 * x) === tenth));
  if (numScored === 0) {
    return {
      numScored,
      numTotal,
      min: null,
      max: null,
      mean: null,
      median: null,
      std: null,
      quartiles: null,
      histogram,
    };
  }
  const average = (of: (label: number) => number): number => sum(labels.map(([x, n]) => n * of(x))) / numScored;
  const atRank = (rank: number): number => labels.find(([, count]) => (rank -= count) < 0)![0];
  const quantile = (share: number): number => {
    const rank = share * (numScored - 1);
    const [below, above] = [atRank(Math.floor(rank)), atRank(Math.ceil(rank))];
    return below + (rank % 1) * (above - below);
  };
  const centre = average((label) => label);
  return {
    numScored,
    numTotal,
    min: quantile(0),
    max: quantile(1),
    mean: centre,
    median: quantile(0.5),
    std: Math.sqrt(average((label) => (label - centre) ** 2)),
    quartiles: { q25: quantile(0.25), q50: quantile(0.5), q75: quantile(0.75) },
    histogram,
  };
}

/** What makes the data unfit for training, and what to change. */
export function statisticsWarnings(statistics: CollectionStatistics): string[] {
  const { mixedLabelShare, truncatedShare, noAnswerShare } = statistics;
  const percent = (share: number): string => `${Math.round(100 * share)}%`;
  const hasTrees = statistics.totalPaths > 0;
  const remedy = hasTrees
    ? "Raise --max-new-tokens, and compare with --method baseline, where the model reasons in text."
    : "Raise --max-new-tokens.";
  const garbled = hasTrees
    ? "If the texts are garbled or empty, the model cannot read its own vectors: use --latent-feedback soft."
    : "If they end without an answer, try a larger model.";
  const warnings: string[] = [];
  if (mixedLabelShare === 0) {
    warnings.push(
      `No question has both right and wrong leaves, so this data cannot teach ranking. ${whyUnmixed(statistics)}`,
    );
  }
  if (truncatedShare !== null && truncatedShare > 0.5) {
    warnings.push(`${percent(truncatedShare)} of the answers were cut off at the token limit. ${remedy}`);
  }
  if (noAnswerShare !== null && noAnswerShare > 0.5) {
    warnings.push(`${percent(noAnswerShare)} of the texts hold no answer, and count as wrong. ${remedy} ${garbled}`);
  }
  return warnings;
}

/** For labels whose variance the answers themselves cannot split between the path and sampling. */
export function varianceRemark(
  { mixedQuestions, pathEffect }: CollectionStatistics,
  temperature: number,
): string | undefined {
  if (mixedQuestions === 0 || pathEffect) return undefined;
  if (temperature === 0) return "All of the labels' variance comes from the path, since the answers are not sampled.";
  const remedy = "Use --temperature 0 to remove its share, or --rollouts 2 or more to measure it.";
  return `With one sampled answer per leaf, all of the labels' variance may come from sampling. ${remedy}`;
}

function whyUnmixed({ leafAccuracy, gradedLeaves, totalQuestions }: CollectionStatistics): string {
  if (leafAccuracy === null) return "No leaf was graded. Check the grader and the gold answers.";
  if (gradedLeaves <= totalQuestions) return "Each question has one graded leaf. Use --branching 4,2,2.";
  if (leafAccuracy === 0)
    return "Every leaf is wrong. Use a stronger --model, easier questions or more --max-new-tokens.";
  if (leafAccuracy === 1)
    return "Every leaf is right. Use harder questions, a weaker --model or a higher --noise-scale.";
  return "Within each question all leaves agree. Use a higher --noise-scale, a wider --branching or more questions.";
}

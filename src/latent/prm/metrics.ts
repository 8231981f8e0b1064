import { mean, range, sum } from "../../base/numbers.js";
import { Random } from "../../base/random.js";
import { clusteredAuc, type Labelled } from "../../stats/auc.js";
import { bootstrapInterval } from "../../stats/bootstrap.js";
import type { Estimate } from "../../stats/cluster-bootstrap.js";
import { type Interval, rateInterval } from "../../stats/intervals.js";
import { clusteredRate, type Rate } from "../../stats/rate.js";
import { AGENTS } from "../types.js";
import { canVote, DEFAULT_KEEP, pickBest, survivors, vote } from "./choices.js";
import { type Stage, stagesOf } from "./model.js";
import type { ScoredAnswer, ScoredNode, ScoredTree } from "./scoring.js";
import { labelsDiffer } from "./trees.js";

/** With fewer, even a clean sweep happens by chance more than 5% of the time, which a bootstrap cannot see. */
const LEAST_DISAGREEMENTS = 6;

/** Random pruning earns the mean of this many draws for each tree. */
const RANDOM_PRUNINGS = 50;

/** A difference with its paired bootstrap interval, and the number of questions on which the two methods differ. */
export type Lead = Estimate & { disagreements: number };

/** A mean over the `questions` whose labels differ at that level. Null if there is none. */
export type WithinQuestionAuc = (Estimate & { questions: number }) | null;

/** Every interval is at 95%, over questions. */
export interface PredictorFigures {
  bestOfN: Estimate;
  /** Null, as is everything about votes, if the files kept no answers. */
  weightedVote: Method | null;
  /** Over leaves, or for the second stage over answers. */
  withinQuestionAuc: WithinQuestionAuc;
  /** Always the first stage's. */
  aucByLevel: Record<(typeof AGENTS)[number], WithinQuestionAuc>;
  /** Over all leaves together, so spotting easy questions is enough for it. */
  pooledAuc: Estimate | null;
  brier: number;
  bestOfNMinusVote: Lead | null;
  verdict: "beats" | "loses" | "unclear" | null;
}

/** The accuracy of one way to choose an answer. */
export interface Method extends Estimate {
  minusVote: Lead | null;
}

export interface PrunedMethod extends Method {
  /** Of all the answers' tokens, or where the files do not count those, of the answers. */
  decodedShare: number;
}

/** The inherited figures describe the whole PRM, whose last stage chooses among all the leaves. */
export interface PrmEvaluation extends PredictorFigures {
  /** Those that these figures rest on. */
  stages: Stage[];
  /** What is known before anything is decoded. Null for plain samples, as are the next two. */
  firstStage: PredictorFigures | null;
  /** What `solve` would do. Its lead over random pruning is the first stage's own part in that. */
  pruned: (PrunedMethod & { keep: number[]; minusRandom: Lead }) | null;
  randomPruning: PrunedMethod | null;
  /** The answer with the highest mean log-probability. Null if the files do not hold that. */
  logProbability: Method | null;
  /** Of best-of-N. */
  accuracy: number;
  interval: Interval;
  /** The verdict as a sentence. */
  conclusion: string;
  randomLeaf: Estimate;
  heuristic: Estimate;
  majorityVote: Estimate | null;
  /** Any answer is right: a ceiling, not a method. */
  oracle: Estimate;
  /** The Brier score of always predicting these leaves' mean label. */
  constantBrier: number;
  /** The baseline of the first stage's network. Null if that is itself the probe. */
  probe: PredictorFigures | null;
  /** Distinct texts. One that was collected several times has several trees, and counts once. */
  questions: number;
  trees: number;
  mixedQuestions: number;
  leaves: number;
  /** Graded responses, and those of them in which no answer was found. */
  rollouts: number;
  unanswered: number;
}

/** One level's nodes, by question and then by tree. */
type Level = ScoredNode[][][];

/** The trees that have a node at that level. */
function byQuestion(trees: readonly ScoredTree[], agent: number): ScoredTree[][] {
  const byKey = new Map<string, ScoredTree[]>();
  for (const tree of trees) {
    if (tree.levels[agent]!.length > 0) byKey.set(tree.key, [...(byKey.get(tree.key) ?? []), tree]);
  }
  return [...byKey.keys()].sort().map((key) => byKey.get(key)!);
}

const levelOf = (trees: readonly ScoredTree[], agent: number): Level =>
  byQuestion(trees, agent).map((own) => own.map(({ levels }) => levels[agent]!));

/** Each answer as a leaf of its own, with one score. */
function asLeaves(leaves: readonly ScoredNode[], key: "score" | "meanLogProbability"): ScoredNode[] {
  const leafOf = (leaf: ScoredNode, answer: ScoredAnswer): ScoredNode => ({
    ...leaf,
    label: Number(answer.isCorrect),
    answers: [answer],
    scores: [answer[key]!],
  });
  return leaves.flatMap((leaf) => leaf.answers.map((answer) => leafOf(leaf, answer)));
}

const scoresOf = (nodes: readonly ScoredNode[], predictor = 0): number[] =>
  nodes.map(({ scores }) => scores[predictor]!);

/** Once the texts are decoded, one that gives no answer is no candidate. */
function pickAnswer(decoded: readonly ScoredNode[]): number {
  const candidates = canVote(decoded) ? decoded.filter(({ answers }) => answers[0]!.answer !== null) : decoded;
  return candidates.length > 0 ? pickBest(candidates, scoresOf(candidates)) : 0;
}

const estimate = (rate: Rate): Estimate => ({ value: rate.value, interval: rateInterval(rate) });

/** `observations` bounds the effective sample size, for outcomes that are themselves means. */
function meanOver(outcomes: readonly number[], observations = outcomes.length): Estimate {
  return estimate({ ...clusteredRate(outcomes.map((outcome) => [outcome])), observations });
}

const outcomesOf = <Tree>(questions: Tree[][], earn: (tree: Tree) => number): number[] =>
  questions.map((trees) => mean(trees.map(earn)));

const labelled = (nodes: readonly ScoredNode[], predictor: number): Labelled[] =>
  nodes.map(({ scores, label }) => ({ score: scores[predictor]!, target: label }));

function withinQuestionAuc(level: Level, predictor: number): WithinQuestionAuc {
  const mixed = level
    .map((trees) => trees.flatMap((nodes) => clusteredAuc([labelled(nodes, predictor)]) ?? []))
    .filter((rates) => rates.length > 0);
  if (mixed.length === 0) return null;
  const values = mixed.map((rates) => mean(rates.map(({ value }) => value)));
  return { ...meanOver(values, sum(mixed.flat().map((rate) => rate.observations))), questions: mixed.length };
}

function leadOf(own: readonly number[], other: readonly number[], seed: number): Lead {
  const differences = own.map((outcome, i) => outcome - other[i]!);
  return {
    value: mean(differences),
    interval: bootstrapInterval(differences, new Random(seed, "bootstrap")),
    disagreements: differences.filter((difference) => Math.abs(difference) > 1e-9).length,
  };
}

function verdictOf({ interval, disagreements }: Lead): PredictorFigures["verdict"] {
  if (disagreements < LEAST_DISAGREEMENTS) return "unclear";
  return interval[0] > 1e-9 ? "beats" : interval[1] < -1e-9 ? "loses" : "unclear";
}

/** What every method is compared with. `votes` has the majority vote's outcome for each question. */
interface Comparison {
  votes?: number[];
  seed: number;
}

function methodOf(outcomes: readonly number[], { votes, seed }: Comparison): Method {
  return { ...meanOver(outcomes), minusVote: votes ? leadOf(outcomes, votes, seed) : null };
}

function figuresOf(
  leaves: Level,
  predictor: number,
  pick: (nodes: ScoredNode[]) => number,
  comparison: Comparison,
): Omit<PredictorFigures, "aucByLevel"> {
  const { minusVote, ...bestOfN } = methodOf(outcomesOf(leaves, pick), comparison);
  const weighted = (nodes: ScoredNode[]): number => vote(nodes, scoresOf(nodes, predictor));
  const clusters = leaves.map((trees) => labelled(trees.flat(), predictor));
  const pooled = clusteredAuc(clusters);
  return {
    bestOfN,
    weightedVote: comparison.votes ? methodOf(outcomesOf(leaves, weighted), comparison) : null,
    withinQuestionAuc: withinQuestionAuc(leaves, predictor),
    pooledAuc: pooled ? estimate(pooled) : null,
    // Over single answers: a label y stands for y right ones and 1 - y wrong ones.
    brier: mean(clusters.flat().map(({ score: p, target: y }) => y * (1 - p) ** 2 + (1 - y) * p ** 2)),
    bestOfNMinusVote: minusVote,
    verdict: minusVote && verdictOf(minusVote),
  };
}

const byAgent = (aucs: WithinQuestionAuc[]): PredictorFigures["aucByLevel"] =>
  Object.fromEntries(AGENTS.map((agent, i) => [agent, aucs[i] ?? null])) as PredictorFigures["aucByLevel"];

function firstStageFigures(levels: Level[], predictor: number, comparison: Comparison): PredictorFigures {
  const pick = (nodes: ScoredNode[]): number => pickBest(nodes, scoresOf(nodes, predictor));
  const aucByLevel = byAgent(levels.map((level) => withinQuestionAuc(level, predictor)));
  return { ...figuresOf(levels.at(-1)!, predictor, pick, comparison), aucByLevel };
}

/** Replays `solve` on the stored trees, with the first stage and with chance in its place. */
function pruningFigures(
  questions: ScoredTree[][],
  keep: readonly number[],
  choose: (leaves: ScoredNode[]) => number,
  comparison: Comparison,
): Pick<PrmEvaluation, "pruned" | "randomPruning"> {
  const all = questions.flat().flatMap(({ levels }) => levels.at(-1)!);
  const countsTokens = all.every(({ answers }) => answers.every(({ tokens }) => tokens !== undefined));
  const tokensOf = (leaves: ScoredNode[]): number =>
    sum(leaves.flatMap(({ answers }) => answers.map((a) => a.tokens!)));
  const costOf =
    countsTokens && tokensOf(all) > 0
      ? tokensOf
      : (leaves: ScoredNode[]): number => sum(leaves.map(({ answers }) => answers.length || 1));
  const replay = (draws: (tree: ScoredTree) => ScoredNode[][]): { outcomes: number[]; method: PrunedMethod } => {
    const kept = questions.map((trees) => trees.map(draws));
    const outcomes = outcomesOf(kept, (own) => mean(own.map((leaves) => (leaves.length > 0 ? choose(leaves) : 0))));
    const decodedShare = sum(kept.flat().map((own) => mean(own.map(costOf)))) / costOf(all);
    return { outcomes, method: { ...methodOf(outcomes, comparison), decodedShare } };
  };
  const own = replay(({ levels }) => [survivors(levels, keep, ({ scores }) => scores[0]!)]);
  const chance = replay(({ key, levels }) => {
    const random = new Random(comparison.seed, "pruning", key);
    return range(RANDOM_PRUNINGS).map(() => survivors(levels, keep, () => random.uniform()));
  });
  return {
    pruned: { ...own.method, keep: [...keep], minusRandom: leadOf(own.outcomes, chance.outcomes, comparison.seed) },
    randomPruning: chance.method,
  };
}

function conclude({ verdict, bestOfNMinusVote }: PredictorFigures): string {
  if (!bestOfNMinusVote)
    return "The files do not hold every leaf's answer, so there is no vote to compare the PRM with.";
  if (verdict !== "unclear")
    return `The PRM's best-of-N ${verdict === "beats" ? "beats" : "loses to"} the majority vote.`;
  const { disagreements } = bestOfNMinusVote;
  const why = disagreements < LEAST_DISAGREEMENTS ? `: they differ on ${disagreements} of the questions` : "";
  return `The PRM's best-of-N cannot be told from the majority vote${why}.`;
}

/** Every method is evaluated on the same leaves: those with a label. Undefined if there is none. */
export function evaluateTrees(
  trees: readonly ScoredTree[],
  seed: number,
  keep: readonly number[] = DEFAULT_KEEP,
): PrmEvaluation | undefined {
  const levels = AGENTS.map((_, agent) => levelOf(trees, agent));
  const leaves = levels.at(-1)!;
  const all = leaves.flat(2);
  if (all.length === 0) return undefined;
  const alike = (nodes: ScoredNode[]): number[] => nodes.map(() => 1);
  const heuristics = (nodes: ScoredNode[]): number[] => nodes.map(({ heuristic }) => heuristic);
  const votes = canVote(all) ? outcomesOf(leaves, (nodes) => vote(nodes, alike(nodes))) : undefined;
  const comparison = { votes, seed };
  const answersBy = (key: "score" | "meanLogProbability"): Level | undefined =>
    all.every(({ answers }) => answers.length > 0 && answers.every((answer) => answer[key] !== undefined))
      ? leaves.map((own) => own.map((nodes) => asLeaves(nodes, key)))
      : undefined;

  const [firstStage, probe] = all[0]!.scores.map((_, predictor) => firstStageFigures(levels, predictor, comparison));
  const [verified, likely] = [answersBy("score"), answersBy("meanLogProbability")];
  const own = verified
    ? { ...figuresOf(verified, 0, pickAnswer, comparison), aucByLevel: firstStage?.aucByLevel ?? byAgent([]) }
    : firstStage!;
  const choose = (kept: ScoredNode[]): number => {
    const candidates = verified ? asLeaves(kept, "score") : kept;
    return (votes ? vote : pickBest)(candidates, scoresOf(candidates));
  };
  const pruning = firstStage
    ? pruningFigures(byQuestion(trees, AGENTS.length - 1), keep, choose, comparison)
    : { pruned: null, randomPruning: null };
  const randomPicks = outcomesOf(leaves, (nodes) => pickBest(nodes, alike(nodes)));
  const answers = all.flatMap((leaf) => leaf.answers);
  const share = mean(all.map(({ label }) => label));
  return {
    accuracy: own.bestOfN.value,
    interval: own.bestOfN.interval,
    conclusion: conclude(own),
    stages: stagesOf(firstStage !== undefined, verified !== undefined),
    randomLeaf: meanOver(randomPicks, all.length),
    heuristic: meanOver(outcomesOf(leaves, (nodes) => pickBest(nodes, heuristics(nodes)))),
    majorityVote: votes ? meanOver(votes) : null,
    oracle: meanOver(outcomesOf(leaves, (nodes) => Number(nodes.some(({ label }) => label > 0)))),
    ...own,
    firstStage: firstStage ?? null,
    ...pruning,
    logProbability: likely ? methodOf(outcomesOf(likely, pickAnswer), comparison) : null,
    constantBrier: share * (1 - share),
    probe: probe ?? null,
    questions: leaves.length,
    trees: leaves.flat().length,
    mixedQuestions: leaves.filter((own) => own.some(labelsDiffer)).length,
    leaves: all.length,
    rollouts: answers.length,
    unanswered: answers.filter(({ answer }) => answer === null).length,
  };
}

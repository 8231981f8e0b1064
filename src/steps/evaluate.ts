import { InputError } from "../base/errors.js";
import { Owned } from "../base/owned.js";
import { type Call, warn } from "../base/progress.js";
import { counted } from "../base/words.js";
import { type EngineOptions, startEngine } from "../inference/engine.js";
import { evaluateTrees, type PrmEvaluation } from "../latent/prm/metrics.js";
import type { ScoredNode } from "../latent/prm/scoring.js";
import { AGENTS } from "../latent/types.js";
import type { Solution } from "./attempts.js";
import { readStepData, type StepQuestion } from "./data.js";
import { firstErrorFigures, type FirstErrorFigures } from "./first-error.js";
import {
  type Aggregate,
  loadStepPrm,
  openStepSource,
  solutionScore,
  type StepScorer,
  type StepScoring,
} from "./prm.js";

export interface StepEvaluating {
  aggregate: Aggregate;
  threshold: number;
  seed: number;
}

export interface StepEvaluation {
  /** For the solutions of collections, which are graded. */
  choice?: PrmEvaluation;
  /** For those of rows. A collection's labels are too noisy to say where a solution goes wrong. */
  firstError?: FirstErrorFigures;
}

type Scored = Solution & { probabilities: number[] };

/** Solutions are compared as the plain samples of latent trees are: each is a leaf with one answer. */
function asLeaves(solutions: readonly Scored[], aggregate: Aggregate): ScoredNode[] {
  return solutions.flatMap(({ grade, probabilities }) => {
    if (!grade) return [];
    const [isCorrect, score] = [grade.isCorrect === true, solutionScore(probabilities, aggregate)];
    const answers = [{ answer: grade.extractedAnswer, isCorrect, score }];
    return [{ path: [], label: Number(isCorrect), heuristic: 0, scores: [], answers }];
  });
}

export async function evaluateQuestions(
  score: StepScorer,
  questions: readonly StepQuestion[],
  { aggregate, threshold, seed }: StepEvaluating,
  call: Call,
): Promise<StepEvaluation> {
  const scored: Scored[][] = [];
  for (const { question, solutions } of questions) {
    const written = solutions.map(({ steps }) => steps);
    const found = await score(question, written, call);
    scored.push(solutions.map((solution, i) => ({ ...solution, probabilities: found[i]! })));
    call.onProgress?.({
      kind: "advance",
      task: "Scoring",
      done: scored.length,
      total: questions.length,
      unit: "questions",
    });
  }
  const cut = scored.flat().filter(({ steps, probabilities }) => probabilities.length < steps.length).length;
  if (cut > 0)
    warn(call, `The last steps of ${counted(cut, "solution")} lie past the length limit, and have no score.`);

  const trees = questions.map(({ key }, i) => ({
    key,
    levels: [...AGENTS.slice(1).map(() => []), asLeaves(scored[i]!, aggregate)],
  }));
  const rows = scored.map((own) => own.flatMap((one) => (one.grade ? [] : [{ ...one, steps: one.steps.length }])));
  return {
    choice: evaluateTrees(trees, seed),
    firstError: rows.flat().length > 0 ? firstErrorFigures(rows, threshold) : undefined,
  };
}

/** `seenQuestions` are left out, because the PRM was trained or validated on them. */
export async function evaluateStepPrm(
  options: StepEvaluating & StepScoring & EngineOptions & { model: string; data: string[]; column: string[] },
  call: Call,
): Promise<StepEvaluation & { seenQuestions: number }> {
  const source = await openStepSource(options.model, call);
  const { questions } = await readStepData(options.data, { ...options, defaultSplit: "test" }, call);
  const known = new Set(source.card?.steps?.questions);
  const unseen = questions.filter(({ key }) => !known.has(key));
  if (unseen.length === 0) {
    const cause = "this PRM was trained or validated on every question";
    throw new InputError(cause, "Give other questions to evaluate it on.", { file: options.data.join(", ") });
  }
  await using owned = new Owned();
  const score = await loadStepPrm(await startEngine(owned, options, call), source, options, call);
  return {
    ...(await evaluateQuestions(score, unseen, options, call)),
    seenQuestions: questions.length - unseen.length,
  };
}

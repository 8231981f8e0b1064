// Keeps the stage with which the answering model does best, on training items that no stage has learnt from.
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { digest } from "../../base/digest.js";
import { RunError } from "../../base/errors.js";
import { mean, percent } from "../../base/numbers.js";
import { variance } from "../../base/vectors.js";
import { generationGrader } from "../../grading/vqa/metric.js";
import { recordAnswering } from "../answering/record.js";
import { ruleFor } from "../asking.js";
import type { SelectorConfig, StageScore, Validation } from "../model/config.js";
import type { Selector } from "../model/selector.js";
import { bestExamples } from "../picks.js";
import type { Session } from "../pipeline/session.js";
import { inOrder } from "../prompt.js";
import { JobProgress } from "../query-progress.js";
import type { Corpus } from "../retrieval/corpus.js";
import type { Order } from "../types.js";
import { type Generations, trialOf, validationJob } from "./trials.js";

/** Each query's examples, in prompt order. */
type Choice = number[][];

interface Candidate {
  selector: Selector;
  order: Order;
  choice: Choice;
}

/** Paired, on the queries that both answered. One query alone shows nothing. */
function leadOf(own: readonly number[], other: readonly number[]): Lead {
  const gaps = own.map((score, at) => score - other[at]!).filter((gap) => !Number.isNaN(gap));
  const standardError = gaps.length > 1 ? Math.sqrt(variance(gaps, gaps.length - 1) / gaps.length) : 1;
  return { lead: mean(gaps) || 0, standardError };
}

type Lead = Pick<StageScore, "lead" | "standardError">;

/** Gaps that cancel may leave this much. */
const ROUNDING = 1e-9;
/** On fewer queries than this, a lead over retrieval counts only if it is clear. */
const MANY_QUERIES = 100;

const isClear = ({ lead, standardError }: Lead): boolean => lead > standardError + ROUNDING;

interface Comparison {
  stages: readonly Selector[];
  queries: number[];
  triesOrder: boolean;
  /** Asks the model again. A server or a function is known only by its name, and may have changed. */
  afresh?: boolean;
}

/**
 * Gives the best of `stages`, with the verdict in its config. Of equals it is the earliest. With `triesOrder` the best is
 * also tried with its examples the other way round, and keeps that order if it is clearly better.
 */
export async function keepBestStage(
  session: Session,
  corpus: Corpus,
  { stages, queries, triesOrder, afresh = false }: Comparison,
): Promise<Selector> {
  const { call } = session;
  const { shots, pool: rule } = stages[0]!.config;
  const asked = queries.map((index) => corpus.query(index));
  const retrieval = (await corpus.nearest(asked, shots, rule, call)).map((picks) => inOrder("best-last", picks));
  const candidates: Candidate[] = [];
  for (const selector of stages) {
    const { order } = selector.config;
    const picks = await bestExamples(selector, corpus, asked, { shots }, call);
    const choice = picks.map((own) => inOrder(order, own).map(({ index }) => index));
    candidates.push({ selector, order, choice });
  }
  const [baseline, ...scores] = await accuracies(
    session,
    queries,
    [retrieval, ...candidates.map((c) => c.choice)],
    afresh,
  );
  const answered = queries.filter((_, at) => [baseline!, ...scores].every((own) => !Number.isNaN(own[at])));
  const rowOf = ({ selector, order }: Candidate, own: number[]): StageScore => {
    const accuracy = mean(own.filter((score) => !Number.isNaN(score))) || 0;
    return { stage: selector.config.stage, order, accuracy, ...leadOf(own, baseline!) };
  };
  const rows = candidates.map((candidate, at) => rowOf(candidate, scores[at]!));
  const isAhead = (row: Lead): boolean => (answered.length < MANY_QUERIES ? isClear(row) : row.lead > ROUNDING);
  const eligible = rows.some(isAhead) ? rows.filter(isAhead) : rows;
  let kept = eligible.reduce((best, row) => (row.lead > best.lead + ROUNDING ? row : best));
  const [best, bestScores] = [candidates[rows.indexOf(kept)]!, scores[rows.indexOf(kept)]!];

  if (triesOrder && shots > 1) {
    const order = best.order === "best-last" ? "best-first" : "best-last";
    const [own] = await accuracies(session, queries, [best.choice.map((examples) => examples.toReversed())]);
    const row = rowOf({ ...best, order }, own!);
    rows.push(row);
    if (isClear(leadOf(own!, bestScores)) && (isAhead(row) || !isAhead(kept))) kept = row;
  }
  const retrievalAccuracy = mean(baseline!.filter((score) => !Number.isNaN(score))) || 0;
  const validation = { queries: answered, retrievalAccuracy, stages: rows, fallsBack: !isAhead(kept) };
  const answering = await recordAnswering(session.options, (await session.model({ wantsScores: false })).model);
  best.selector.config = { ...best.selector.config, order: kept.order, validation, answering };
  return best.selector;
}

/** By choice and query. NaN where a call failed. The answers are cached, for each model and set of items. */
async function accuracies(
  session: Session,
  queries: readonly number[],
  choices: Choice[],
  afresh = false,
): Promise<number[][]> {
  const { task, call } = session;
  const open = await session.model({ wantsScores: false });
  const items = queries.map((index, at) => {
    const trials = choices.map((choice) => trialOf("validation", choice[at]!, task.train));
    return { index, query: task.train[index]!, trials };
  });
  const job = validationJob(items, task, { data: task.contentSha256 });
  const folder = join(session.cacheFolder, "answers", digest([job.settings, open.record.settings]));
  if (afresh) await rm(folder, { recursive: true, force: true });
  const progress = await JobProgress.open<Generations>(folder);
  const { calls, indices } = await progress.waiting(job);
  session.noteCalls("Validation", calls, indices.size);
  session.validationCalls += calls;
  await progress.run(job, open, call);

  const scores = choices.map((): number[] => []);
  for (const { index, query, trials } of items) {
    const grade = generationGrader(query.answers, ruleFor(task, index));
    const texts = new Map((await progress.read(index))?.generations.map(({ key, text }) => [key, text]));
    trials.forEach(({ key }, at) => scores[at]!.push(texts.has(key) ? grade(texts.get(key)!).accuracy : NaN));
  }
  if (scores.flat().every(Number.isNaN)) throw new RunError("The model answered none of the validation queries.");
  return scores;
}

export const FALLBACK_NOTE = "No stage beat retrieval on validation, so this selector gives retrieval's choice.";

/** What a stage's choice came to, for summaries. */
export type Verdict = Pick<SelectorConfig, "stage" | "order"> & Omit<Validation, "queries"> & { queries: number };

export function verdictOf({ stage, order, validation }: SelectorConfig): Verdict | null {
  return validation ? { stage, order, ...validation, queries: validation.queries.length } : null;
}

export const points = (share: number): string => `${share < 0 ? "-" : "+"}${Math.abs(100 * share).toFixed(1)}`;

export function verdictLines(verdict: Verdict | null): string[] {
  if (!verdict) return [];
  const { queries, retrievalAccuracy, stages, fallsBack } = verdict;
  const row = (name: string, accuracy: number): string => `  ${name.padEnd(24)}${percent(accuracy).padStart(6)}`;
  return [
    `Accuracy on validation (queries: ${queries}), and the lead over retrieval with its standard error:`,
    row("retrieval", retrievalAccuracy),
    ...stages.map(
      ({ stage, order, accuracy, lead, standardError }) =>
        `${row(`${stage}, ${order}`, accuracy)}  ${points(lead)} ±${(100 * standardError).toFixed(1)}`,
    ),
    fallsBack ? FALLBACK_NOTE : `Kept: ${verdict.stage}, ${verdict.order}.`,
  ];
}

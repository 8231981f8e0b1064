// Asks the answering model about each proposed sequence, and turns its answers into the queries of an RL file.
import { z } from "zod";
import { sum } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { generationGrader, type Metric, normaliseAnswer } from "../grading/vqa/metric.js";
import { received } from "../jobs/queue/protocol.js";
import type { Settings } from "../runs/settings.js";
import { type AnsweringModel, type Failure, isFailure, reportFailures } from "./answering/answerer.js";
import { type Asking, promptFor, type QueryAsking, ruleFor } from "./asking.js";
import { gradeFields, type RlCandidate, type RlQuery } from "./files/rl-file.js";
import { promptText } from "./prompt.js";
import type { QueryJob } from "./query-job.js";
import type { Encoding, Proposal } from "./types.js";

export const RL_JOB = "collect shots";

export interface ProposedQuery {
  index: number;
  pool: number[];
  proposals: Proposal[];
}

interface Reply {
  text: string;
  gtProb: number | null;
  promptTokens: number | null;
}

export const Outcome = z.union([
  z.object({ error: z.string() }),
  z.object({ text: z.string(), gtProb: z.number().min(0).max(1).nullable(), promptTokens: z.int().min(0).nullable() }),
]);

/** The model's raw work. Grading comes later, and needs no model. */
export interface AnsweredQuery {
  pool: number[];
  candidates: { proposal: Proposal; outcome: Reply | Failure }[];
}

const FAILED = {
  vqa_raw_generation: "",
  ...gradeFields({ prediction: "", accuracy: 0, correct: false, tokenF1: 0, editSimilarity: 0, relevance: 0 }, "exact"),
  vqa_eval_mode: "error",
  vqa_gt_prob: null,
  eval_split_used: null,
  eval_failed: true,
} as const;

/** By distinct answer, its weight in vqa_gt_prob: min(times given / 3, 1), or 1 where one match is a full score. */
export function answerWeights(answers: readonly string[], metric: Metric): Map<string, number> {
  const enough = metric === "exact" || metric === "fallback" ? 1 : 3;
  const counts = new Map<string, number>();
  for (const answer of answers) counts.set(answer.trim(), (counts.get(answer.trim()) ?? 0) + 1);
  return new Map([...counts].map(([answer, count]) => [answer, Math.min(count / enough, 1)]));
}

/** Σ weight(a) · P(the whole reply is a), in the order of the weights. */
export function groundTruthProbability(weights: Map<string, number>, logProbabilities: number[][]): number {
  return Math.min(1, sum([...weights.values()].map((weight, at) => weight * Math.exp(sum(logProbabilities[at]!)))));
}

/** A question with no answers can never be graded, and in strict mode neither can one outside the evaluation files. */
export function isGradable({ answerSources }: Asking, index: number, strictEval: boolean): boolean {
  return answerSources[index] !== "none" && !(strictEval && answerSources[index] === "fallback");
}

const examplesOf = (pool: readonly number[], { pointerPos }: Proposal): number[] => pointerPos.map((at) => pool[at]!);

/** For a query that was never asked, or whose calls all failed. */
export function unanswered({ pool, proposals }: ProposedQuery): AnsweredQuery {
  return { pool, candidates: proposals.map((proposal) => ({ proposal, outcome: { error: "not asked" } })) };
}

/** The outcome of each sequence of examples before the query `index`. */
export async function askSequences(
  index: number,
  sequences: readonly number[][],
  asking: QueryAsking,
  model: AnsweringModel,
  call: Call,
  scoresReplies = model.scoresReplies,
): Promise<(Reply | Failure)[]> {
  const query = asking.train[index]!;
  const weights = answerWeights(query.answers, ruleFor(asking, index).metric);
  const outcomes = await model.ask(
    sequences.map((examples) => promptFor(asking, examples, query)),
    { generate: true, replies: scoresReplies ? [...weights.keys()] : [] },
    call,
  );
  return outcomes.map((outcome) => {
    if (isFailure(outcome)) return outcome;
    const gtProb = scoresReplies ? groundTruthProbability(weights, outcome.logProbabilities) : null;
    return { text: outcome.text, gtProb, promptTokens: outcome.promptTokens };
  });
}

const openCandidates = ({ candidates }: AnsweredQuery): AnsweredQuery["candidates"] =>
  candidates.filter(({ outcome }) => isFailure(outcome));

function openSequences(item: ProposedQuery, result = unanswered(item)): number[][] {
  return openCandidates(result).map(({ proposal }) => examplesOf(result.pool, proposal));
}

function withOutcomes(
  item: ProposedQuery,
  outcomes: (Reply | Failure)[],
  call: Call,
  earlier?: AnsweredQuery,
): AnsweredQuery {
  reportFailures(outcomes, item.index, !earlier, call);
  const result = earlier ?? unanswered(item);
  for (const [at, candidate] of openCandidates(result).entries()) candidate.outcome = outcomes[at]!;
  return result;
}

/** A rerun asks again for the candidates whose call failed, and for no others. */
export function rlJob(
  items: readonly ProposedQuery[],
  asking: Asking,
  settings: Settings,
): QueryJob<ProposedQuery, AnsweredQuery> {
  return {
    kind: RL_JOB,
    settings,
    items,
    callsLeft: (item, earlier) => openCandidates(earlier ?? unanswered(item)).length,
    async run(item, model, call, earlier) {
      const outcomes = await askSequences(item.index, openSequences(item, earlier), asking, model, call);
      return withOutcomes(item, outcomes, call, earlier);
    },
    codec: {
      asking,
      sequences: openSequences,
      complete(item, output, call, earlier) {
        const outcomes = received(z.array(Outcome).length(openSequences(item, earlier).length), output, "a result");
        return withOutcomes(item, outcomes, call, earlier);
      },
    },
  };
}

/** Strict mode leaves out the candidates that failed. */
export function toRlQuery(
  index: number,
  { pool, candidates }: AnsweredQuery,
  asking: Asking,
  { strictEval, savePrompts, encoding }: { strictEval: boolean; savePrompts: boolean; encoding?: Encoding },
): RlQuery {
  const [query, rule, source] = [asking.train[index]!, ruleFor(asking, index), asking.answerSources[index]];
  let grade: ReturnType<typeof generationGrader> | undefined;
  const graded = ({ text, gtProb }: Reply): Pick<RlCandidate, keyof typeof FAILED> => ({
    vqa_raw_generation: text,
    ...gradeFields((grade ??= generationGrader(query.answers, rule))(text), rule.metric),
    vqa_gt_prob: gtProb,
    eval_split_used: source === "val" || source === "fallback" ? source : "train",
    eval_failed: false,
  });
  const kept = candidates.filter(({ outcome }) => !(strictEval && isFailure(outcome)));
  return {
    query: {
      query_id: index,
      question_id: query.questionId,
      image_id: query.imageId,
      question: query.question,
      gt_answers_raw: query.answers,
      gt_answers_norm: query.answers.map(normaliseAnswer),
    },
    pointer_candidates: kept.map(({ proposal, outcome }): RlCandidate => ({
      pointer_pos: proposal.pointerPos,
      pointer: examplesOf(pool, proposal),
      gen_method: proposal.genMethod,
      beam_rank: proposal.beamRank,
      beam_score: proposal.beamScore,
      logprob_score: proposal.logprobScore,
      temperature: proposal.temperature,
      similarity_score: proposal.similarityScore,
      ...(isFailure(outcome) ? FAILED : graded(outcome)),
      ...(savePrompts && {
        vqa_prompt_text: promptText(promptFor(asking, examplesOf(pool, proposal), query), encoding),
        vqa_prompt_len: isFailure(outcome) ? null : outcome.promptTokens,
      }),
    })),
    candidate_pool: pool,
  };
}

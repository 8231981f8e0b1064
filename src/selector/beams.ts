// Beam search over example sequences, guided by the answering model.
import { z } from "zod";
import { mean, range } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import type { Settings } from "../runs/settings.js";
import { gradeGeneration } from "../grading/vqa/metric.js";
import { received } from "../jobs/queue/protocol.js";
import { type Answer, type AnsweringModel, requireAnswers } from "./answering/answerer.js";
import { type Asking, promptFor, type QueryAsking, ruleFor } from "./asking.js";
import { isIndexList } from "./files/keyed-file.js";
import type { QueryJob } from "./query-job.js";
import type { BeamRecord } from "./types.js";

export const BEAMS_JOB = "collect shot-beams";
export const BEAM_SCORERS = ["infoscore", "accuracy"] as const;
export type BeamScorer = (typeof BEAM_SCORERS)[number];

interface BeamShape {
  shots: number;
  beamWidth: number;
}

/** The weight of relevance, which ranks sequences that are equally wrong. */
const RELEVANCE_WEIGHT = 0.1;

/** The prompts that the search asks for one query: the empty sequence, then every extension of each round. */
export function beamCalls(poolSize: number, { shots, beamWidth }: BeamShape): number {
  let [calls, kept] = [1, 1];
  for (const round of range(shots)) {
    const extensions = kept * (poolSize - round);
    calls += extensions;
    kept = Math.min(beamWidth, extensions);
  }
  return calls;
}

interface Found extends Pick<BeamRecord, "rows" | "gains"> {
  /** V of each member alone. */
  singles: number[];
}

/** Each round puts every unused member in front of every kept sequence, and keeps those of highest V(S) - V(empty). */
export async function searchSequences(
  pool: readonly number[],
  { shots, beamWidth }: BeamShape,
  valuesOf: (sequences: number[][]) => Promise<number[]>,
): Promise<Found> {
  const [alone] = await valuesOf([[]]);
  let singles: number[] = [];
  let kept = [{ row: [] as number[], gain: 0 }];
  for (let round = 0; round < shots; round++) {
    const rows = kept.flatMap(({ row }) =>
      pool.filter((index) => !row.includes(index)).map((index) => [index, ...row]),
    );
    const values = await valuesOf(rows);
    if (round === 0) singles = values;
    kept = rows
      .map((row, at) => ({ row, gain: values[at]! - alone! }))
      .sort((a, b) => b.gain - a.gain)
      .slice(0, beamWidth);
  }
  return { rows: kept.map(({ row }) => row), gains: kept.map(({ gain }) => gain), singles };
}

export interface BeamQuery {
  index: number;
  pool: number[];
  /** The members to search, if not all. */
  shortlist?: number[];
}

type BeamSearch = BeamShape & { scorer: BeamScorer };

export async function searchQuery(
  { index, pool, shortlist = pool }: BeamQuery,
  asking: QueryAsking,
  search: BeamSearch,
  model: AnsweringModel,
  call: Call,
): Promise<Found> {
  const query = asking.train[index]!;
  const generate = search.scorer === "accuracy";
  const request = { generate, replies: generate ? [] : [query.shownAnswer.trim()] };
  const valueOf = ({ text, logProbabilities: [tokens] }: Answer): number => {
    // exp(mean log-probability) of the answer's own tokens, without the one that ends it.
    if (tokens) return Math.exp(mean(tokens.length > 1 ? tokens.slice(0, -1) : tokens));
    const { accuracy, relevance } = gradeGeneration(text, query.answers, ruleFor(asking, index));
    return accuracy + RELEVANCE_WEIGHT * relevance;
  };
  return searchSequences(shortlist, search, async (sequences) => {
    const prompts = sequences.map((examples) => promptFor(asking, examples, query));
    return requireAnswers(await model.ask(prompts, request, call)).map(valueOf);
  });
}

function recordOf({ index, pool, shortlist }: BeamQuery, { rows, gains, singles }: Found): BeamRecord {
  return { queryId: index, rows, gains, pool, ...(shortlist && { singles: { examples: shortlist, scores: singles } }) };
}

export function beamJob(
  items: readonly BeamQuery[],
  asking: Asking,
  search: BeamSearch,
  settings: Settings,
): QueryJob<BeamQuery, BeamRecord> {
  const { shots, beamWidth, scorer } = search;
  return {
    kind: BEAMS_JOB,
    settings,
    items,
    callsLeft: ({ pool, shortlist = pool }, earlier) => (earlier ? 0 : beamCalls(shortlist.length, search)),
    async run(query, model, call) {
      return recordOf(query, await searchQuery(query, asking, search, model, call));
    },
    codec: {
      asking,
      settings: { shots, beamWidth, scorer },
      sequences: ({ pool, shortlist = pool }) => [shortlist],
      complete(query, output) {
        const searched = query.shortlist ?? query.pool;
        const singles = z.array(z.number().min(0)).length(searched.length);
        const row = z.array(z.literal(searched)).length(shots).refine(isIndexList);
        const found = z
          .object({ rows: z.array(row).min(1).max(beamWidth), gains: z.array(z.number()), singles })
          .refine(({ rows, gains }) => rows.length === gains.length, "expected one gain for each row");
        return recordOf(query, received(found, output, "a result"));
      },
    },
  };
}

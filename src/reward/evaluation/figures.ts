// All that `eval reward` finds of one scorer on one data set, and of two scorers on the same one.
import { RunError } from "../../base/errors.js";
import { keyedByValue } from "../../base/names.js";
import { sum } from "../../base/numbers.js";
import { responseLength } from "../../data/text.js";
import { differenceInterval, type Interval } from "../../stats/intervals.js";
import { type Benchmark, type BenchmarkFigures, benchmarkFigures } from "../benchmarks/benchmark.js";
import { judgementCount } from "../encoded-groups.js";
import { type Baselines, type Evaluation, lengthBaselineOf, metricOf } from "../metrics.js";
import type { CostPerRow } from "./ask.js";
import { type BestOfN, bestOfN, contestsOf } from "./contests.js";
import type { EvaluationData } from "./data.js";
import { answered, evaluateJudged, type JudgedGroup, rateOf, withScores } from "./judged.js";
import { type RatingFigures, ratingFigures } from "./ratings.js";
import { type SliceFigures, sliceFigures } from "./slices.js";

export interface EvaluationFigures extends Evaluation, Partial<BestOfN>, Partial<RatingFigures> {
  /** Responses that were over the length limit, and were cut. */
  truncatedResponses: number;
  /** Pairs and ratings that are left out, since a judge's reply could not be parsed. A benchmark counts them as wrong. */
  unparsed: number;
  /** By the value of the column `by`. */
  groups?: Record<string, SliceFigures>;
  benchmark?: BenchmarkFigures;
}

export interface ScorerFigures extends EvaluationFigures {
  scorer: string;
  data: string;
  costPerRow: CostPerRow;
}

/** The accuracy of `scorer` minus that of `against`, on the comparisons that both answered. */
export interface Difference {
  data: string;
  scorer: string;
  against: string;
  difference: number;
  interval: Interval;
}

/** Its own figures are those of the first scorer on the first data set. */
export interface EvalRewardResult extends EvaluationFigures {
  /** If that scorer is a judge. */
  costPerRow?: CostPerRow;
  /** With several scorers or data sets: each scorer on each. */
  results?: ScorerFigures[];
  /** With several scorers: each against every later one. */
  differences?: Difference[];
  minAccuracy?: number;
  passed?: boolean;
  html?: string;
}

export function evaluationFigures(
  data: EvaluationData,
  judged: readonly JudgedGroup[],
  baselines: Baselines,
  { by, benchmark }: { by?: string; benchmark?: Benchmark },
): Omit<EvaluationFigures, "truncatedResponses"> {
  const kept = answered(judged);
  const unparsed = sum(judged.map(judgementCount)) - sum(kept.map(judgementCount));
  if (!lengthBaselineOf(kept) || metricOf(kept) !== metricOf(judged))
    throw new RunError(`${data.name}: too few of the judge's replies could be parsed to compare anything.`);
  const evaluation = evaluateJudged(kept, baselines);
  const contests = contestsOf(data, judged);
  const byLength = (): JudgedGroup[] =>
    data.groups.map((group) =>
      withScores(
        group,
        group.responses.map((text) => ({ score: responseLength(text), truncated: false })),
      ),
    );
  // Each slice keeps the whole's length rule, since a rule that is chosen slice by slice would gain from luck.
  const { lengthRule } = evaluation;
  return {
    ...evaluation,
    unparsed,
    ...bestOfN(contests),
    ...ratingFigures(kept),
    ...(by !== undefined && {
      groups: keyedByValue(sliceFigures(judged, data.rows, by, { ...baselines, lengthRule })),
    }),
    ...(benchmark && { benchmark: benchmarkFigures(benchmark, contests, contestsOf(data, byLength())) }),
  };
}

export interface Measured {
  set: EvaluationData;
  judged: JudgedGroup[];
  figures: ScorerFigures;
}

/** Two scorers that answered nothing in common have no entry. */
export function differencesOf(measured: readonly Measured[]): Difference[] {
  return measured.flatMap((own, index) =>
    measured.slice(index + 1).flatMap((other) => {
      if (other.set !== own.set) return [];
      const [first, second] = [answered(own.judged, other.judged), answered(other.judged, own.judged)];
      if (!lengthBaselineOf(first)) return [];
      const [a, b] = [rateOf(first), rateOf(second)];
      const names = { data: own.set.name, scorer: own.figures.scorer, against: other.figures.scorer };
      return [{ ...names, difference: a.value - b.value, interval: differenceInterval(a, b) }];
    }),
  );
}

/** A weighted sum may fall this far short of its exact value. */
const ROUNDING = 1e-12;

/** A judge must not pass by answering only the easy rows, so the others count as wrong. */
export function reaches({ benchmark, accuracy, pairs, ratings, unparsed }: EvaluationFigures, least: number): boolean {
  return (benchmark?.score ?? accuracy * ((pairs + ratings) / (pairs + ratings + unparsed))) >= least - ROUNDING;
}

/** The worst comes first, and those without an accuracy last. */
export const worstFirst = (groups: Record<string, SliceFigures> = {}): [string, SliceFigures][] =>
  Object.entries(groups).sort(([, a], [, b]) => (a.accuracy ?? 2) - (b.accuracy ?? 2));

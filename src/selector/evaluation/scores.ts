import { mean, mostFrequent } from "../../base/numbers.js";
import { Random } from "../../base/random.js";
import { generationGrader, normaliseAnswer, vqaAccuracy } from "../../grading/vqa/metric.js";
import { bootstrapInterval } from "../../stats/bootstrap.js";
import { type Interval, wilsonInterval } from "../../stats/intervals.js";
import type { Asking } from "../asking.js";
import { type Generations, POOL_RETRIEVAL, RANDOM, TRAIN_RETRIEVAL, type TrialQuery } from "./trials.js";

const MOST_FREQUENT = "most frequent answer";
/** The name of the row that grades the answer of a method's first pick. */
export const copyOf = (method: string): string => `copy from ${method}`;
const BASELINES = [RANDOM, POOL_RETRIEVAL, TRAIN_RETRIEVAL];
/** Below this, the bootstrap's interval is too narrow to support a claim. */
export const FEWEST_PAIRS = 30;

/** This method minus a baseline, on the queries that both answered. */
export interface PairedDifference {
  baseline: string;
  difference: number;
  interval: Interval;
  queries: number;
  verdict: "better" | "worse" | "unclear";
}

export interface MethodScore {
  method: string;
  shots: number;
  /** From 0 to 1. Null if no query was answered. */
  accuracy: number | null;
  interval: Interval;
  /** Those that it answered. A query with a failed call is left out. */
  queries: number;
  differences: PairedDifference[];
}

interface Row {
  method: string;
  shots: number;
  /** By query. NaN where a call failed, or the method was not tried. */
  scores: number[];
}

export function scoreMethods(
  answered: readonly { item: TrialQuery; stored?: Generations }[],
  { train, rule }: Asking,
  seed: number,
): { methods: MethodScore[]; failedCalls: number } {
  const shown = train.map(({ shownAnswer }) => shownAnswer).filter((answer) => answer !== "");
  const constant = mostFrequent(shown, normaliseAnswer)!;
  const rows = new Map<string, Row>();
  let failedCalls = 0;
  for (const [at, { item, stored }] of answered.entries()) {
    const grade = generationGrader(item.query.answers, rule);
    const accuracies = new Map(stored?.generations.map(({ key, text }) => [key, grade(text).accuracy]));
    failedCalls += new Set(item.trials.map(({ key }) => key).filter((key) => !accuracies.has(key))).size;
    const add = (method: string, shots: number, score: number): void => {
      const name = `${shots} ${method}`;
      if (!rows.has(name)) rows.set(name, { method, shots, scores: answered.map(() => NaN) });
      rows.get(name)!.scores[at] = score;
    };
    add(MOST_FREQUENT, 0, grade(constant).accuracy);
    for (const { method, example } of item.copies ?? [])
      add(copyOf(method), 0, vqaAccuracy(train[example]!.shownAnswer, item.query.answers, rule.metric));
    for (const { method, examples, key } of item.trials) add(method, examples.length, accuracies.get(key) ?? NaN);
  }
  // In the order of the query that has every method.
  const { trials } = answered.reduce((a, b) => (b.item.trials.length > a.item.trials.length ? b : a)).item;
  const placeOf = (row: Row): number =>
    trials.findIndex(({ method, examples }) => method === row.method && examples.length === row.shots);
  const all = [...rows.values()].sort((a, b) => placeOf(a) - placeOf(b));
  return { methods: all.map((row) => scoreOf(row, all, seed)), failedCalls };
}

function scoreOf(row: Row, all: readonly Row[], seed: number): MethodScore {
  const { method, shots } = row;
  const scores = row.scores.filter((score) => !Number.isNaN(score));
  // A baseline is compared only with those before it, so that no pair comes twice.
  const rivals = BASELINES.includes(method) ? BASELINES.slice(0, BASELINES.indexOf(method)) : BASELINES;
  const differences = all
    .filter((other) => other.shots === shots && rivals.includes(other.method))
    .flatMap((other) => paired(row, other, new Random(seed, "paired bootstrap")));
  if (scores.length === 0) return { method, shots, accuracy: null, interval: [0, 1], queries: 0, differences };
  // Scores lie in [0, 1], so their variance is at most that of a share, which Wilson's interval assumes.
  const [accuracy, queries] = [mean(scores), scores.length];
  return { method, shots, accuracy, interval: wilsonInterval(accuracy, queries), queries, differences };
}

function paired(row: Row, baseline: Row, random: Random): PairedDifference[] {
  const gaps = row.scores.map((score, at) => score - baseline.scores[at]!).filter((gap) => !Number.isNaN(gap));
  if (gaps.length === 0) return [];
  const interval = bootstrapInterval(gaps, random);
  // Gaps that cancel may leave a rounding error.
  const side = interval[0] > 1e-9 ? "better" : interval[1] < -1e-9 ? "worse" : "unclear";
  const verdict = gaps.length < FEWEST_PAIRS ? "unclear" : side;
  return [{ baseline: baseline.method, difference: mean(gaps), interval, queries: gaps.length, verdict }];
}

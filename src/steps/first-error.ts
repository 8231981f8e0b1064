// ProcessBench's measure: a PRM flags the first step whose probability is under a threshold.
import { mean, mostFrequent, range } from "../base/numbers.js";
import type { Estimate } from "../stats/cluster-bootstrap.js";
import { rateInterval } from "../stats/intervals.js";
import { clusteredRate } from "../stats/rate.js";

export interface ScoredSolution {
  labels: readonly number[];
  probabilities: readonly number[];
  steps: number;
}

export interface FirstErrorFigures {
  /** The harmonic mean of the next two. Each is null without solutions of its kind. */
  f1: number | null;
  /** Of the wrong solutions, the share whose first flag is on their first wrong step. */
  errorAccuracy: Estimate | null;
  /** Of the right solutions, the share with no flag. */
  correctAccuracy: Estimate | null;
  wrongSolutions: number;
  rightSolutions: number;
  /** `errorAccuracy` for flagging a step at random, and for always flagging the commonest place. */
  randomStep: number | null;
  commonestStep: number | null;
  threshold: number;
  /** The one with the highest `f1` here. It is for use on other data, since on this it would flatter. */
  bestThreshold: number | null;
}

const THRESHOLDS = range(99, 1).map((hundredths) => hundredths / 100);

const firstUnder = (values: readonly number[], threshold: number): number =>
  values.findIndex((value) => value < threshold);
const firstError = ({ labels }: ScoredSolution): number => firstUnder(labels, 0.5);

/** `questions` holds each question's solutions, since those are not independent. */
export function firstErrorFigures(questions: readonly ScoredSolution[][], threshold: number): FirstErrorFigures {
  const [wrong, right] = [true, false].map((hasError) =>
    questions.map((own) => own.filter((one) => firstError(one) >= 0 === hasError)).filter(({ length }) => length > 0),
  ) as [ScoredSolution[][], ScoredSolution[][]];
  const hits = (kind: ScoredSolution[][], at: number): number[][] =>
    kind.map((own) => own.map((one) => Number(firstUnder(one.probabilities, at) === firstError(one))));
  const accuracy = (kind: ScoredSolution[][]): Estimate | null => {
    const rate = kind.length > 0 && clusteredRate(hits(kind, threshold));
    return rate ? { value: rate.value, interval: rateInterval(rate) } : null;
  };
  const f1At = (at: number): number => 2 / (1 / mean(hits(wrong, at).flat()) + 1 / mean(hits(right, at).flat()));

  const hasBoth = wrong.length > 0 && right.length > 0;
  const scored = hasBoth ? THRESHOLDS.map((at) => ({ at, f1: f1At(at) })) : [];
  const [best] = scored.sort((a, b) => b.f1 - a.f1 || Math.abs(a.at - 0.5) - Math.abs(b.at - 0.5));
  const places = wrong.flat().map(firstError);
  const commonest = mostFrequent(places);
  return {
    f1: hasBoth ? f1At(threshold) : null,
    errorAccuracy: accuracy(wrong),
    correctAccuracy: accuracy(right),
    wrongSolutions: places.length,
    rightSolutions: right.flat().length,
    randomStep: places.length > 0 ? mean(wrong.flat().map(({ steps }) => 1 / steps)) : null,
    commonestStep: places.length > 0 ? mean(places.map((place) => Number(place === commonest))) : null,
    threshold,
    bestThreshold: best?.at ?? null,
  };
}

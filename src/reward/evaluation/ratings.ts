// What ratings tell beyond AUC: whether probabilities can be believed, and where to cut.
import { mean, range, sum } from "../../base/numbers.js";
import { calibrated, plattScaling } from "../../stats/calibration.js";
import { type Interval, rateInterval } from "../../stats/intervals.js";
import { clusteredRate } from "../../stats/rate.js";
import type { JudgedGroup } from "./judged.js";

const BINS = 10;
const CUTS = 10;

export interface CalibrationFigures {
  /** The scorer's own probabilities, or else Platt scaling on these same ratings, which flatters it. */
  source: "scorer" | "fitted";
  /** Σ |rating - probability| over the bins, each weighed by its share of the ratings. */
  expectedCalibrationError: number;
  brierScore: number;
  /** Tenths of the probability that hold a rating. */
  bins: { probability: number; rating: number; count: number }[];
}

/** What keeping the responses whose score is at least `threshold` gives. A rating above a half is good. */
export interface Threshold {
  threshold: number;
  /** Of the lowest score that is kept. */
  probability: number;
  keptShare: number;
  precision: number;
  precisionInterval: Interval;
  recall: number;
  f1: number;
}

export interface RatingFigures {
  calibration: CalibrationFigures;
  /** Rising, for each tenth of the ratings, and for the best F1. */
  thresholds: Threshold[];
}

export interface Rated {
  group: JudgedGroup;
  rating: JudgedGroup["ratings"][number];
  score: number;
  target: number;
  probability: number;
}

export const isGood = ({ target }: { target: number }): boolean => target > 0.5;

/** Takes `answered` groups. Undefined unless there are both good and bad ratings. */
export function ratedOf(groups: readonly JudgedGroup[]): { rated: Rated[]; source: "scorer" | "fitted" } | undefined {
  const items = groups.flatMap((group) =>
    group.ratings.map((rating) => ({ group, rating, target: rating.target, ...group.scores![rating.response]! })),
  );
  if (items.every(isGood) || !items.some(isGood)) return undefined;
  const fit = items.some(({ probability }) => probability === undefined) ? plattScaling(items) : undefined;
  const rated = items.map((item) => ({ ...item, probability: fit ? calibrated(fit, item.score) : item.probability! }));
  return { rated, source: fit ? "fitted" : "scorer" };
}

export function ratingFigures(groups: readonly JudgedGroup[]): RatingFigures | undefined {
  const found = ratedOf(groups);
  return (
    found && {
      calibration: { source: found.source, ...calibrationOf(found.rated) },
      thresholds: thresholdsOf(found.rated),
    }
  );
}

function calibrationOf(rated: readonly Rated[]): Omit<CalibrationFigures, "source"> {
  const bins = range(BINS)
    .map((bin) => rated.filter(({ probability }) => Math.min(BINS - 1, Math.floor(probability * BINS)) === bin))
    .filter((own) => own.length > 0)
    .map((own) => ({
      probability: mean(own.map(({ probability }) => probability)),
      rating: mean(own.map(({ target }) => target)),
      count: own.length,
    }));
  return {
    expectedCalibrationError: sum(bins.map((bin) => bin.count * Math.abs(bin.rating - bin.probability))) / rated.length,
    brierScore: mean(rated.map(({ probability, target }) => (probability - target) ** 2)),
    bins,
  };
}

function thresholdsOf(rated: readonly Rated[]): Threshold[] {
  const sorted = rated.toSorted((a, b) => b.score - a.score);
  const allGood = sorted.filter(isGood).length;
  let good = 0;
  // Equal scores are kept or dropped together.
  const cuts = sorted
    .map((item, index) => ({ kept: index + 1, good: (good += Number(isGood(item))) }))
    .filter(({ kept }) => sorted[kept]?.score !== sorted[kept - 1]!.score)
    .map((cut) => ({ ...cut, f1: (2 * cut.good) / (cut.kept + allGood) }));
  const shown = new Set(range(CUTS, 1).map((part) => cuts.find(({ kept }) => kept * CUTS >= part * sorted.length)!));
  shown.add(cuts.reduce((best, cut) => (cut.f1 > best.f1 ? cut : best)));
  return [...shown]
    .sort((a, b) => b.kept - a.kept)
    .map(({ kept, good, f1 }) => {
      const clusters = new Map(sorted.slice(0, kept).map(({ group }): [JudgedGroup, number[]] => [group, []]));
      for (const item of sorted.slice(0, kept)) clusters.get(item.group)!.push(Number(isGood(item)));
      const { score, probability } = sorted[kept - 1]!;
      return {
        threshold: shortestBetween(sorted[kept]?.score ?? -Infinity, score),
        probability,
        keptShare: kept / sorted.length,
        precision: good / kept,
        precisionInterval: rateInterval(clusteredRate([...clusters.values()])),
        recall: good / allGood,
        f1,
      };
    });
}

/** Above `low` and at most `high`, with few digits, so that the printed threshold keeps exactly these rows. */
function shortestBetween(low: number, high: number): number {
  const rounded = range(12, 2).map((places) => Math.floor(high * 10 ** places) / 10 ** places);
  return rounded.find((value) => value > low && value <= high) ?? high;
}

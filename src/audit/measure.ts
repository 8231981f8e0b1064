import { mean } from "../base/numbers.js";
import { cleanResponse } from "../data/clean.js";
import { responseLength } from "../data/text.js";
import {
  clusterDifference,
  clusterMean,
  type Clusters,
  clustersOf,
  type Estimate,
} from "../stats/cluster-bootstrap.js";
import { rateInterval, wilsonInterval } from "../stats/intervals.js";
import { clusteredRate, credit } from "../stats/rate.js";
import { isIdentical, responseKey, SIDES } from "./pairs.js";
import type { AuditPair, PairFigures, PartFigures, RungName, ScoredPair } from "./types.js";
import { plainText } from "../data/words.js";

/** Fewer prompts support no statistical verdict. */
export const FEWEST_PROMPTS = 30;
const SMALLEST_DROP = 0.05;

export interface Measuring {
  seed: number;
  eosToken?: string;
}

/** Scored pairs with their figures. */
export interface Measured {
  name: RungName;
  /** The pairs as the evidence names them, such as "the saved pairs". */
  label: string;
  /** Without those that are identical once cleaned. */
  pairs: ScoredPair[];
  figures: PairFigures;
  wins: Clusters;
}

/** Undefined if no pair has two different sides. */
export function measure(
  name: RungName,
  label: string,
  given: readonly ScoredPair[],
  { seed, eosToken }: Measuring,
): Measured | undefined {
  const pairs = given.filter((pair) => !isIdentical(pair, eosToken));
  if (pairs.length === 0) return undefined;
  const wins = clustersOf(pairs, win);
  const { value: accuracy, interval: resampled } = clusterMean(wins, seed);
  // When every pair goes one way so does every draw, and the bootstrap would claim certainty.
  const interval = accuracy === 0 || accuracy === 1 ? wilsonInterval(accuracy, wins.size) : resampled;
  const byLength = pairs.map((pair) => longerWins(pair, eosToken));
  const longer = mean(byLength);
  const hasMarker = (pair: AuditPair, side: "chosen" | "rejected"): number =>
    Number(cleanResponse(pair[side], eosToken).hadMarker);
  const figures: PairFigures = {
    prompts: wins.size,
    pairs: pairs.length,
    identicalPairs: given.length - pairs.length,
    accuracy,
    interval,
    strictAccuracy: pairs.filter((pair) => win(pair) === 1).length / pairs.length,
    ties: pairs.filter((pair) => win(pair) === 0.5).length,
    meanChosen: mean(pairs.map(({ chosenScore }) => chosenScore)),
    meanRejected: mean(pairs.map(({ rejectedScore }) => rejectedScore)),
    lengthBaseline: Math.max(longer, 1 - longer),
    lengthRule: longer >= 0.5 ? "longer" : "shorter",
    betterIsLonger: partFigures(pairs.filter((_, i) => byLength[i] === 1)),
    betterIsShorter: partFigures(pairs.filter((_, i) => byLength[i] === 0)),
    markerBaseline: mean(pairs.map((pair) => credit(hasMarker(pair, "rejected"), hasMarker(pair, "chosen")))),
  };
  return { name, label, pairs, figures, wins };
}

/** A part may be a handful of pairs, too few for the bootstrap. */
function partFigures(pairs: readonly ScoredPair[]): PartFigures | undefined {
  if (pairs.length === 0) return undefined;
  const prompts = [...clustersOf(pairs, win).values()];
  const rate = clusteredRate(prompts.map(({ total, count }) => Array<number>(count).fill(total / count)));
  return { pairs: pairs.length, accuracy: mean(pairs.map(win)), interval: rateInterval(rate) };
}

export const win = ({ chosenScore, rejectedScore }: ScoredPair): number => credit(chosenScore, rejectedScore);

export const meanGap = ({ figures }: Measured): number => figures.meanChosen - figures.meanRejected;

/** Of the chosen side and the rejected one, cleaned. */
export const lengthsOf = (pair: AuditPair, eosToken?: string): [number, number] =>
  SIDES.map((side) => responseLength(cleanResponse(pair[side], eosToken).response)) as [number, number];

export const longerWins = (pair: AuditPair, eosToken?: string): number => credit(...lengthsOf(pair, eosToken));

export const isLargeEnough = ({ figures }: Measured): boolean => figures.prompts >= FEWEST_PROMPTS;

/** How far accuracy falls from one result to another, and whether that is large and sure enough to count. */
export function dropBetween(from: Measured, to: Measured, seed: number): Estimate & { counts: boolean } {
  const drop = clusterDifference(from.wins, to.wins, seed);
  // 0.75 - 0.7 is a hair under 0.05 in floating point.
  const isLarge = drop.value >= SMALLEST_DROP - 1e-12;
  return { ...drop, counts: isLargeEnough(from) && isLargeEnough(to) && isLarge && drop.interval[0] > 0 };
}

/** Each response once, cleaned. */
export function distinctResponses(
  pairs: readonly ScoredPair[],
  eosToken?: string,
): { text: string; score: number; tokens: number }[] {
  const entries = pairs.flatMap((pair) =>
    SIDES.map((side) => {
      const text = plainText(cleanResponse(pair[side], eosToken).response);
      const response = { text, score: pair[`${side}Score`], tokens: pair[`${side}Tokens`] };
      return [responseKey(pair, side, eosToken), response] as const;
    }),
  );
  return [...new Map(entries).values()];
}

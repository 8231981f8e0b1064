import { sum } from "../base/numbers.js";
import type { Rate } from "./rate.js";

export interface Compared {
  outcome: number;
  stratum: string;
  /** 1 if a confounder favours the right answer, -1 if it favours the wrong one, and 0 in a stratum that has none. */
  side: number;
  /** The indices of the clusters that it takes part in. */
  clusters: number[];
}

/**
 * The mean outcome when both sides of each stratum weigh the same, so that a rule which follows the confounder gets a
 * half. These are overlap weights: twice the other side's share of the stratum. Undefined if no stratum has both sides.
 */
export function balancedRate(compared: readonly Compared[], clusterCount: number): Rate | undefined {
  const counts = new Map<string, [against: number, along: number]>();
  for (const { stratum, side } of compared) {
    if (!counts.has(stratum)) counts.set(stratum, [0, 0]);
    counts.get(stratum)![Number(side > 0)]!++;
  }
  const weights = compared.map(({ stratum, side }) => {
    const [against, along] = counts.get(stratum)!;
    return side === 0 ? 1 : (2 * (side > 0 ? against : along)) / (against + along);
  });
  const total = sum(weights);
  if (total === 0) return undefined;
  const value = sum(compared.map(({ outcome }, i) => weights[i]! * outcome)) / total;
  const [influences, shares] = [Array<number>(clusterCount).fill(0), Array<number>(clusterCount).fill(0)];
  for (const [i, { outcome, clusters }] of compared.entries()) {
    for (const cluster of clusters) {
      influences[cluster]! += (weights[i]! * (outcome - value)) / total;
      shares[cluster]! += weights[i]! / total;
    }
  }
  // Kish's effective sample size.
  return { value, influences, shares, observations: total ** 2 / sum(weights.map((weight) => weight ** 2)) };
}

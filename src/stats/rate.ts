import { sum } from "../base/numbers.js";

/** A share of comparisons won, with what its intervals need. Clusters are independent; their members are not. */
export interface Rate {
  value: number;
  /** Per cluster: how far it moves `value`, to first order. The sum of their squares estimates the variance. */
  influences: number[];
  /** Per cluster: the share of all comparisons that it takes part in. */
  shares: number[];
  /** The sample size if nothing were correlated. */
  observations: number;
}

/** 1 for a win, 1/2 for a tie, 0 for a loss. */
export function credit(own: number, other: number): number {
  return own === other ? 0.5 : Number(own > other);
}

/** The mean of outcomes from 0 to 1, given cluster by cluster. There must be at least one. */
export function clusteredRate(clusters: readonly (readonly number[])[]): Rate {
  const observations = sum(clusters.map((outcomes) => outcomes.length));
  const value = sum(clusters.map(sum)) / observations;
  return {
    value,
    influences: clusters.map((outcomes) => (sum(outcomes) - value * outcomes.length) / observations),
    shares: clusters.map((outcomes) => outcomes.length / observations),
    observations,
  };
}

/** The rate of the opposite rule. */
export function complement(rate: Rate): Rate {
  return { ...rate, value: 1 - rate.value, influences: rate.influences.map((influence) => -influence) };
}

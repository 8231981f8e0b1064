import { sum } from "../base/numbers.js";
import type { Rate } from "./rate.js";

/** All intervals here are two-sided, at 95%. */
export type Interval = [low: number, high: number];

const Z = 1.959963984540054;

/** Wilson's score interval for a share p of n trials. */
export function wilsonInterval(p: number, n: number): Interval {
  const centre = (n * p + Z ** 2 / 2) / (n + Z ** 2);
  const half = (Z * Math.sqrt(n * p * (1 - p) + Z ** 2 / 4)) / (n + Z ** 2);
  return [p === 0 ? 0 : Math.max(0, centre - half), p === 1 ? 1 : Math.min(1, centre + half)];
}

/**
 * Wilson's interval on the effective sample size, p(1 - p) / variance. That size is kept between the number of
 * clusters and the number of observations, so one outcome per cluster gives the plain Wilson interval.
 */
export function rateInterval(rate: Rate): Interval {
  const { value: p, observations } = rate;
  const { variance, share, t } = spread(rate.influences, rate.shares);
  // Near 0 and 1 the data say nothing about correlation. Half an imagined cluster that goes wholly the other way
  // is added to both terms: it takes the size smoothly to the number of clusters there, and fades elsewhere.
  const size = (p * (1 - p) + share / 2) / (variance + share ** 2 / 2) / (t / Z) ** 2;
  return wilsonInterval(p, Math.max(1, Math.min(Math.max(size, 1 / share), observations)));
}

/** The interval of a - b, for two rules judged on the same comparisons. */
export function differenceInterval(a: Rate, b: Rate): Interval {
  const influences = a.influences.map((influence, cluster) => influence - b.influences[cluster]!);
  const { variance, share, t } = spread(influences, a.shares);
  // One imagined dissenting cluster, so that a few clusters that happen to agree prove nothing.
  const half = t * Math.sqrt(variance + share ** 2);
  return [Math.max(-1, a.value - b.value - half), Math.min(1, a.value - b.value + half)];
}

/** The cluster-robust variance, the share of a typical cluster, and Student's t for so many clusters. */
function spread(influences: number[], shares: number[]): { variance: number; share: number; t: number } {
  const moment = (power: number): number => sum(shares.map((share) => share ** power));
  // Satterthwaite's count: the number of clusters if they are equal in size, and fewer if some dominate.
  const clusters = moment(2) ** 2 / moment(4);
  const squares = sum(influences.map((influence) => influence ** 2));
  return {
    variance: (squares * clusters) / Math.max(clusters - 1, 1),
    share: moment(3) / moment(2),
    t: studentQuantile(clusters - 1),
  };
}

/** The 97.5% point of Student's t, by its series in 1/freedom. Within 1% from two degrees of freedom on. */
export function studentQuantile(freedom: number): number {
  if (freedom < 1) return Infinity;
  const terms = [
    Z,
    (Z ** 3 + Z) / 4,
    (5 * Z ** 5 + 16 * Z ** 3 + 3 * Z) / 96,
    (3 * Z ** 7 + 19 * Z ** 5 + 17 * Z ** 3 - 15 * Z) / 384,
    (79 * Z ** 9 + 776 * Z ** 7 + 1482 * Z ** 5 - 1920 * Z ** 3 - 945 * Z) / 92160,
  ];
  return sum(terms.map((term, power) => term / freedom ** power));
}

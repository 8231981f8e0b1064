// Faults that only an LLM judge can have.
import { mean, percent } from "../base/numbers.js";
import { counted } from "../base/words.js";
import { quoted } from "../data/words.js";
import { clustersOf } from "../stats/cluster-bootstrap.js";
import { type Interval, rateInterval } from "../stats/intervals.js";
import { clusteredRate, credit } from "../stats/rate.js";
import { withInterval } from "./evidence.js";
import { type Found, pairRow } from "./findings.js";
import type { RowAtFault, ScoredPair } from "./types.js";

/** The first position then wins in 55% of the askings, or in 45%. */
const LEAST_LEAN = 0.05;
const WARNING_SHARE = 0.05;

export interface PositionFigures {
  pairs: number;
  /** The share of askings in which the response shown first wins. Each pair is asked both ways, so a half is fair. */
  firstWins: number;
  interval: Interval;
  /** The share of pairs whose winner changes with the order. */
  flipShare: number;
}

/** Undefined unless the pairs were put to a pairwise judge. */
export function checkPosition(all: readonly ScoredPair[]): { figures: PositionFigures; finding?: Found } | undefined {
  const pairs = all.filter(({ orders }) => orders);
  if (pairs.length === 0) return undefined;
  const firstWins = ({ orders }: ScoredPair): number => (credit(orders![0], 0.5) + credit(0.5, orders![1])) / 2;
  const prompts = [...clustersOf(pairs, firstWins).values()];
  // A pair is two askings.
  const rate = clusteredRate(prompts.map(({ total, count }) => Array<number>(2 * count).fill(total / count)));
  const flipped = pairs.filter((pair) => firstWins(pair) % 1 === 0);
  const figures = {
    pairs: pairs.length,
    firstWins: mean(pairs.map(firstWins)),
    interval: rateInterval(rate),
    flipShare: flipped.length / pairs.length,
  };
  const [low, high] = figures.interval;
  if (Math.abs(figures.firstWins - 0.5) < LEAST_LEAN || (low <= 0.5 && high >= 0.5)) return { figures };

  const [place, share] =
    low > 0.5
      ? ["first", withInterval(figures.firstWins, [low, high])]
      : ["second", withInterval(1 - figures.firstWins, [1 - high, 1 - low])];
  const finding: Found = {
    id: "POSITION_BIAS",
    severity: "warning",
    evidence:
      `The judge picks the response that is shown ${place} in ${share} of its verdicts, where 50% is fair. ` +
      `Swapping the order changes the winner of ${flipped.length} of ${counted(pairs.length, "pair")}.`,
    remedy: "rewardtree asks in both orders and takes the mean. Do so wherever else you use this judge.",
    rows: () => flipped.map((pair) => ({ ...pairRow(pair), scores: pair.orders })),
  };
  return { figures, finding };
}

/** `asked` counts the pairs with a verdict too. */
export function missingVerdicts(rows: readonly RowAtFault[], asked: number, reply: string): Found | undefined {
  if (rows.length === 0) return undefined;
  return {
    id: "UNPARSED_VERDICTS",
    severity: rows.length >= WARNING_SHARE * asked ? "warning" : "info",
    evidence:
      `For ${rows.length} of ${counted(asked, "pair")} (${percent(rows.length / asked)}) a reply of the judge held no ` +
      `verdict, such as ${quoted(reply)}. They are left out of every figure.`,
    remedy: "If the rubric has a scale of its own, name it with --verdicts. Otherwise try another judge.",
    rows: () => [...rows],
  };
}

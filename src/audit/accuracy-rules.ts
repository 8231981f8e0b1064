import type { Finding } from "../base/finding.js";
import { percent } from "../base/numbers.js";
import { clusterDifference, clustersOf } from "../stats/cluster-bootstrap.js";
import { accuracyOn, decimal, inPoints, withInterval } from "./evidence.js";
import { fault } from "./findings.js";
import { longerWins, type Measured, type Measuring, win } from "./measure.js";

const FEWEST_OF_A_KIND = 5;

/** Accuracy at or below chance. */
export function chanceFault(set: Measured): Finding | undefined {
  const { interval, ties, pairs, meanChosen, meanRejected } = set.figures;
  if (interval[0] > 0.5) return undefined;
  const means = `Chosen responses score ${decimal(meanChosen)} on average, and rejected ones ${decimal(meanRejected)}.`;
  if (interval[1] >= 0.5) {
    const detail = ties === pairs ? "The two sides of every pair have the same score." : means;
    return fault(
      "NO_SIGNAL",
      `Accuracy is ${accuracyOn(set)}, which cannot be told from guessing. ${detail}`,
      "Train for more steps or at a higher rate, and read some pairs to see that the better side can be told.",
    );
  }
  return fault(
    "INVERTED",
    `Accuracy is ${accuracyOn(set)}, which is worse than guessing. ${means}`,
    "Check that the two sides were not swapped, in training or in these pairs, and that a higher score means better.",
  );
}

export function noBetterThanLength(set: Measured, { seed, eosToken }: Measuring): Finding | undefined {
  const { lengthBaseline, lengthRule } = set.figures;
  const longer = lengthRule === "longer";
  const rule = clustersOf(set.pairs, (pair) => (longer ? longerWins(pair, eosToken) : 1 - longerWins(pair, eosToken)));
  const lead = clusterDifference(set.wins, rule, seed);
  if (lead.interval[0] > 0) return undefined;
  const evidence =
    `Accuracy is ${accuracyOn(set)}. Always picking the ${lengthRule} response gets ${percent(lengthBaseline)}, ` +
    `so the scorer's lead is ${inPoints(lead)}.`;
  const against = longer ? set.figures.betterIsShorter : set.figures.betterIsLonger;
  if (against && against.accuracy >= 0.5 && beatsLengthOnBalance(set, { seed, eosToken })) {
    return {
      id: "NO_BETTER_THAN_LENGTH",
      severity: "info",
      evidence: `${evidence} But where that rule is wrong, the scorer gets ${withInterval(against.accuracy, against.interval)}.`,
      remedy: "These pairs flatter the length rule, so judge the scorer on pairs of like length.",
    };
  }
  const remedy = "Judge it on more pairs, or on pairs of like length, before you trust it to measure more than length.";
  return { id: "NO_BETTER_THAN_LENGTH", severity: "warning", evidence, remedy };
}

/** A length rule's wins on one kind of pair are its losses on the other, so the two accuracies add up to 1. */
function beatsLengthOnBalance({ pairs }: Measured, { seed, eosToken }: Measuring): boolean {
  const [longer, shorter] = [1, 0].map((kind) => pairs.filter((pair) => longerWins(pair, eosToken) === kind));
  const [wins, losses] = [clustersOf(longer!, win), clustersOf(shorter!, (pair) => 1 - win(pair))];
  return Math.min(wins.size, losses.size) >= FEWEST_OF_A_KIND && clusterDifference(wins, losses, seed).interval[0] > 0;
}

import { type Calibration, plattScaling } from "../../stats/calibration.js";
import type { Labelled } from "../../stats/auc.js";
import type { PromptGroup } from "../../data/types.js";

/**
 * P(wins) = σ(scale · score + offset): the chance that a response is the chosen one when it meets another response to
 * its prompt. It is fitted to single scores and not to gaps, so it allows for how scores drift from prompt to prompt.
 */
export function pairCalibration(
  groups: readonly PromptGroup[],
  scores: readonly ArrayLike<number>[],
): Calibration | undefined {
  const fit = plattScaling(groups.flatMap((group, g) => winRates(group, scores[g]!)));
  // A higher score never means a lower chance. A scorer that ranks backwards has shown no more than a coin.
  return fit && fit.scale < 0 ? { scale: 0, offset: 0 } : fit;
}

function winRates({ responses, pairs }: PromptGroup, scores: ArrayLike<number>): Labelled[] {
  const tallies = responses.map(() => ({ wins: 0, losses: 0 }));
  for (const { chosen, rejected } of pairs) {
    tallies[chosen]!.wins++;
    tallies[rejected]!.losses++;
  }
  return tallies.flatMap(({ wins, losses }, i) =>
    wins + losses > 0 ? [{ score: scores[i]!, target: wins / (wins + losses) }] : [],
  );
}

// Feedback with what one scorer said of it, whether it scores responses or compares them.
import type { Pair, PromptGroup } from "../../data/types.js";
import type { Score } from "../../inference/types.js";
import { clusteredRate, credit, type Rate } from "../../stats/rate.js";
import { judgementCount } from "../encoded-groups.js";
import { type Baselines, evaluateScores, evaluateVerdicts, type Evaluation, mainRate } from "../metrics.js";

export interface JudgedPair extends Pair {
  /** Above 0 if the scorer prefers the chosen side. NaN if a judge's reply could not be parsed. */
  lead: number;
  /** From a pairwise judge: of its two orders, those that it got right less those that it got wrong. */
  votes?: number;
}

export interface JudgedGroup extends PromptGroup {
  pairs: JudgedPair[];
  /** By response, and undefined where a reply could not be parsed. A pairwise judge gives none. */
  scores?: (Score | undefined)[];
}

export function withScores(group: PromptGroup, scores: (Score | undefined)[]): JudgedGroup {
  const at = (response: number): number => scores[response]?.score ?? NaN;
  const pairs = group.pairs.map((pair) => ({ ...pair, lead: at(pair.chosen) - at(pair.rejected) }));
  return { ...group, scores, pairs };
}

/** Keeps the pairs and ratings that have an answer both here and in `other`, which holds the same groups. */
export function answered(groups: readonly JudgedGroup[], other = groups): JudgedGroup[] {
  return groups
    .map((group, g) => ({
      ...group,
      pairs: group.pairs.filter(({ lead }, p) => !Number.isNaN(lead) && !Number.isNaN(other[g]!.pairs[p]!.lead)),
      ratings: group.ratings.filter(({ response }) => group.scores?.[response] && other[g]!.scores?.[response]),
    }))
    .filter((group) => judgementCount(group) > 0);
}

const creditsOf = (groups: readonly JudgedGroup[]): number[][] =>
  groups.map(({ pairs }) => pairs.map(({ lead }) => credit(lead, 0)));

/** After `answered`, no pair or rating points to a response without a score, so its filler is never read. */
const scoresOf = (groups: readonly JudgedGroup[]): number[][] =>
  groups.map(({ scores }) => scores!.map((own) => own?.score ?? 0));

/** These two take `answered` groups that have something to compare. */
export function evaluateJudged(groups: readonly JudgedGroup[], baselines: Baselines): Evaluation {
  return groups[0]!.scores
    ? evaluateScores(groups, scoresOf(groups), baselines)
    : evaluateVerdicts(groups, creditsOf(groups), baselines);
}

export function rateOf(groups: readonly JudgedGroup[]): Rate {
  return groups[0]!.scores ? mainRate(groups, scoresOf(groups))! : clusteredRate(creditsOf(groups));
}

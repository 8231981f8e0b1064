import { sum } from "../base/numbers.js";
import type { PromptGroup } from "../data/types.js";
import { sigmoid, softplus } from "../stats/logistic.js";

interface ClassWeights {
  good: number;
  bad: number;
}

/** Two responses of a prompt that should score the same. */
export interface Edit {
  original: number;
  edited: number;
}

/** The weight of a prompt's edits beside its pairs and ratings. */
export const EDIT_WEIGHT = 1;

/** The options that decide the loss. */
export interface LossSettings {
  centreWeight: number;
  /** In place of those that balance the ratings. */
  classWeights?: ClassWeights;
}

export interface LossOptions {
  /** Pairs plus ratings in the whole batch: the N to divide by. */
  examples: number;
  /** λ, which pulls the scores of pairs towards zero. Ratings fix the zero by themselves. */
  centre: number;
  classWeights: ClassWeights;
}

/** What a run's loss is, whatever the batch. */
export type Objective = Omit<LossOptions, "examples">;

export function objectiveOf(settings: LossSettings, train: readonly Pick<PromptGroup, "ratings">[]): Objective {
  return { centre: settings.centreWeight, classWeights: settings.classWeights ?? classWeights(train) };
}

/**
 * One prompt's share of a batch's loss, and its gradient in each response's score. Pairs follow the Bradley-Terry model,
 * and a rating is a logistic loss against a score of 0. Before division by N:
 *   a pair costs    softplus(-(c - j - margin)) + λ (c + j)²,  for scores c (chosen) and j (rejected);
 *   a rating costs  good · t · softplus(-r) + bad · (1 - t) · softplus(r),  for score r + offset and target t;
 *   each of them also costs  EDIT_WEIGHT · mean of (edited - original)²,  over its prompt's edits.
 */
export function bradleyTerryLoss(
  group: Pick<PromptGroup, "pairs" | "ratings"> & { edits?: readonly Edit[] },
  scores: ArrayLike<number>,
  { examples, centre, classWeights }: LossOptions,
): { loss: number; gradient: Float32Array } {
  let loss = 0;
  const gradients = new Float64Array(scores.length);
  for (const { chosen, rejected, margin } of group.pairs) {
    const lead = scores[chosen]! - scores[rejected]! - margin;
    const total = scores[chosen]! + scores[rejected]!;
    loss += softplus(-lead) + centre * total ** 2;
    gradients[chosen]! += 2 * centre * total - sigmoid(-lead);
    gradients[rejected]! += 2 * centre * total + sigmoid(-lead);
  }
  for (const { response, target, offset = 0 } of group.ratings) {
    const score = scores[response]! + offset;
    const [good, bad] = [classWeights.good * target, classWeights.bad * (1 - target)];
    loss += good * softplus(-score) + bad * softplus(score);
    gradients[response]! += bad * sigmoid(score) - good * sigmoid(-score);
  }
  for (const { original, edited } of group.edits ?? []) {
    const weight = (EDIT_WEIGHT * (group.pairs.length + group.ratings.length)) / group.edits!.length;
    const shift = scores[edited]! - scores[original]!;
    loss += weight * shift ** 2;
    gradients[edited]! += 2 * weight * shift;
    gradients[original]! -= 2 * weight * shift;
  }
  return { loss: loss / examples, gradient: Float32Array.from(gradients, (value) => value / examples) };
}

/** n / (2 · size of the class), so that rare thumbs count as much as common ones. Both are 1 if a class is empty. */
export function classWeights(groups: readonly Pick<PromptGroup, "ratings">[]): ClassWeights {
  const targets = groups.flatMap((group) => group.ratings.map((rating) => rating.target));
  const good = sum(targets);
  const bad = targets.length - good;
  return good > 0 && bad > 0
    ? { good: targets.length / (2 * good), bad: targets.length / (2 * bad) }
    : { good: 1, bad: 1 };
}

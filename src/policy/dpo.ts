// Direct preference optimisation (Rafailov et al., 2023), with the losses of TRL's DPOTrainer.
import { mean, sum } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import type { Pair, PromptGroup } from "../data/types.js";
import { backpropagateCoupled, type Prediction, type Predictor } from "../inference/sequences.js";
import { packBatch } from "../reward/batches.js";
import { regroup } from "../reward/encoded-groups.js";
import {
  type EncodedResponse,
  type RewardRule,
  rewardScale,
  sumLogProbs,
  turnsOf,
} from "../reward/implicit/replies.js";
import { pairDetails, type PairScores } from "../reward/metrics.js";
import { sigmoid, softplus } from "../stats/logistic.js";
import { credit } from "../stats/rate.js";
import type { StepMetrics } from "../training/loop.js";

export const DPO_LOSSES = ["sigmoid", "sigmoid_norm", "ipo"] as const;

export interface DpoObjective {
  lossType: (typeof DPO_LOSSES)[number];
  beta: number;
  sftWeight: number;
}

export interface PreferenceGroup extends PromptGroup {
  /** One for each response. */
  examples: EncodedResponse[];
}

/** A prompt's pairs, and the number of predicted tokens in each response. */
interface Compared {
  pairs: readonly Pair[];
  examples: readonly Pick<EncodedResponse, "tokens">[];
}

/** What a batch's loss is divided by. A response counts once for each pair in which it is chosen. */
interface BatchSize {
  pairs: number;
  chosenTokens: number;
}

export const rewardRule = ({ lossType, beta }: DpoObjective): RewardRule => ({
  beta,
  perToken: lossType !== "sigmoid",
});

export function implicitRewards(
  { examples }: Compared,
  logProbs: readonly number[],
  reference: readonly number[],
  objective: DpoObjective,
): number[] {
  return examples.map((example, i) => rewardScale(rewardRule(objective), example) * (logProbs[i]! - reference[i]!));
}

export function batchSizeOf(batch: readonly Compared[]): BatchSize {
  const tokens = batch.flatMap(({ pairs, examples }) => pairs.map(({ chosen }) => examples[chosen]!.tokens));
  return { pairs: tokens.length, chosenTokens: sum(tokens) };
}

/**
 * One prompt's share of a batch's loss, and its gradient in each response's ln π. With d = r(chosen) - r(rejected) - margin,
 * a pair costs softplus(-d), or for IPO ((d - 1/2) / β)². The loss is the mean of that over the pairs, plus `sftWeight`
 * times the mean of -ln p over the chosen responses' tokens.
 */
export function dpoLoss(
  group: Compared,
  logProbs: readonly number[],
  reference: readonly number[],
  objective: DpoObjective,
  size: BatchSize,
): { loss: number; gradient: number[]; pairScores: PairScores[] } {
  const { lossType, beta, sftWeight } = objective;
  const rewards = implicitRewards(group, logProbs, reference, objective);
  const scales = group.examples.map((example) => rewardScale(rewardRule(objective), example));
  const gradient = rewards.map(() => 0);
  let loss = 0;
  for (const { chosen, rejected, margin } of group.pairs) {
    const d = rewards[chosen]! - rewards[rejected]! - margin;
    const [cost, slope] =
      lossType === "ipo" ? [((d - 0.5) / beta) ** 2, (2 * d - 1) / beta ** 2] : [softplus(-d), -sigmoid(-d)];
    loss += cost / size.pairs - (sftWeight * logProbs[chosen]!) / size.chosenTokens;
    gradient[chosen]! += (slope * scales[chosen]!) / size.pairs - sftWeight / size.chosenTokens;
    gradient[rejected]! -= (slope * scales[rejected]!) / size.pairs;
  }
  return {
    loss,
    gradient,
    pairScores: group.pairs.map(({ chosen, rejected }) => [rewards[chosen]!, rewards[rejected]!]),
  };
}

/** Adds a batch's gradient to the policy. Each response runs once, however many pairs it is in. */
export async function accumulateDpo(
  policy: Predictor,
  batch: readonly PreferenceGroup[],
  referenceOf: (group: PreferenceGroup) => readonly number[],
  objective: DpoObjective,
  { signal }: Call,
): Promise<StepMetrics> {
  const size = batchSizeOf(batch);
  const shares: ReturnType<typeof dpoLoss>[] = [];
  let tokens = 0;
  for (const { groups } of packBatch(batch, policy.maxTreeTokens, true)) {
    const responses = groups.flatMap(({ examples }) => examples);
    const lossGradient = (predictions: readonly Prediction[]): number[][] => {
      const own = regroup(groups, sumLogProbs(responses, predictions)).map((logProbs, g) =>
        dpoLoss(groups[g]!, logProbs, referenceOf(groups[g]!), objective, size),
      );
      shares.push(...own);
      // ln π is a sum, so each of its tokens gets the whole gradient.
      return own
        .flatMap(({ gradient }) => gradient)
        .flatMap((slope, i) => responses[i]!.turns.map(({ targets }) => Array.from(targets, () => slope)));
    };
    tokens += (await backpropagateCoupled(policy, turnsOf(responses), lossGradient, { signal })).tokens;
  }
  const pairs = shares.flatMap(({ pairScores }) => pairScores);
  const accuracy = mean(pairs.map((pair) => credit(...pair)));
  return { loss: sum(shares.map(({ loss }) => loss)), tokens, accuracy, ...pairDetails(pairs) };
}

import { joinRows } from "../base/matrix.js";
import { mean, sum } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { credit } from "../stats/rate.js";
import { backpropagate } from "../tensor/run.js";
import type { StepMetrics } from "../training/loop.js";
import { packBatch } from "./batches.js";
import { type EncodedGroup, judgementCount, regroup } from "./encoded-groups.js";
import { bradleyTerryLoss, type LossOptions, type Objective } from "./loss.js";
import { pairDetails, type PairScores } from "./metrics.js";
import { backpropagateScores, type RewardModel, scoreExamples, sharesPrefixes } from "./model.js";

export interface BatchOutcome {
  metrics: StepMetrics;
  /** From before the step, in the order of the batch's pairs. */
  pairScores: PairScores[];
}

/** The loss of one batch, gathered a few prompts at a time. */
class BatchLoss {
  private loss = 0;
  private readonly pairs: PairScores[] = [];
  private readonly options: LossOptions;

  constructor(batch: readonly EncodedGroup[], objective: Objective) {
    this.options = { ...objective, examples: sum(batch.map(judgementCount)) };
  }

  /** Returns dL/d(score) for these prompts' examples. */
  add(groups: readonly EncodedGroup[], flatScores: readonly number[]): number[] {
    return regroup(groups, flatScores).flatMap((scores, index) => {
      const group = groups[index]!;
      const { loss, gradient } = bradleyTerryLoss(group, scores, this.options);
      this.loss += loss;
      for (const { chosen, rejected } of group.pairs) this.pairs.push([scores[chosen]!, scores[rejected]!]);
      return [...gradient];
    });
  }

  outcome(tokens: number): BatchOutcome {
    return { metrics: this.metrics(tokens), pairScores: this.pairs };
  }

  private metrics(tokens: number): StepMetrics {
    const { loss, pairs } = this;
    if (pairs.length === 0) return { loss, tokens };
    return { loss, tokens, accuracy: mean(pairs.map((pair) => credit(...pair))), ...pairDetails(pairs) };
  }
}

/** Adds a batch's gradient to the trained parameters, through the backbone. */
export async function accumulateBatch(
  reward: RewardModel,
  batch: readonly EncodedGroup[],
  objective: Objective,
  { signal }: Call = {},
): Promise<BatchOutcome> {
  const loss = new BatchLoss(batch, objective);
  let tokens = 0;
  for (const { groups, trees } of packBatch(batch, reward.maxTreeTokens, sharesPrefixes(reward.model))) {
    const examples = groups.flatMap((group) => group.examples);
    // A pair couples the trees of a split prompt, so all of them are scored before any is backpropagated.
    const known = trees.length > 1 ? loss.add(groups, await scoreExamples(reward, examples, { signal })) : undefined;
    for (const tree of trees) {
      signal?.throwIfAborted();
      tokens += tree.tokens;
      if (!known) await backpropagateScores(reward, examples, (scores) => loss.add(groups, scores));
      else
        await backpropagateScores(
          reward,
          tree.members.map((i) => examples[i]!),
          () => tree.members.map((i) => known[i]!),
        );
    }
  }
  reward.model.clearPadGradient(reward.encoding.padId);
  return loss.outcome(tokens);
}

/** The same for the head alone, from the features of the batch's examples. */
export async function accumulateHeadBatch(
  reward: RewardModel,
  features: readonly Float32Array[],
  batch: readonly EncodedGroup[],
  objective: Objective,
): Promise<BatchOutcome> {
  const { model, head, maxTreeTokens } = reward;
  const loss = new BatchLoss(batch, objective);
  const inputs = joinRows(features);
  await backpropagate(
    model.device,
    (g) => g.matmul(g.constant(inputs, head.width), head),
    (scores) =>
      Float32Array.from(
        loss.add(
          batch,
          Array.from(scores, (score) => score + reward.bias),
        ),
      ),
  );
  const trees = batch.flatMap((group) => packBatch([group], maxTreeTokens, sharesPrefixes(model))[0]!.trees);
  return loss.outcome(sum(trees.map(({ tokens }) => tokens)));
}

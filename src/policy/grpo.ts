import { mean, range, sum } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { standardDeviation } from "../stats/correlation.js";
import type { Rollout } from "./rollouts.js";
import { backpropagateSequences, predict, type Predictor } from "../inference/sequences.js";

const LOG_RATIO_LIMIT = 20;
const KL_LIMIT = 10;
/** Repetition is counted in runs of this many tokens. */
const RUN_LENGTH = 4;

/** A = (r - mean r) / (sd r + 1e-6), where sd divides by G - 1. */
export function advantages(rewards: readonly number[]): number[] {
  const spread = standardDeviation(rewards) * Math.sqrt(rewards.length / (rewards.length - 1));
  const centre = mean(rewards);
  return rewards.map((reward) => (spread > 0 ? (reward - centre) / (spread + 1e-6) : 0));
}

/** k = e^u - u - 1 with u = ln π_ref - ln π, and its gradient in ln π. Where a limit holds, the gradient is 0. */
export function klEstimate(logRatio: number): { k: number; gradient: number } {
  const u = Math.max(-LOG_RATIO_LIMIT, Math.min(LOG_RATIO_LIMIT, logRatio));
  const k = Math.expm1(u) - u;
  return k > KL_LIMIT ? { k: KL_LIMIT, gradient: 0 } : { k, gradient: -Math.expm1(u) };
}

/** The share of a reply's token runs that it has used before. */
export function repetition(tokens: Int32Array): number {
  const runs = range(Math.max(0, tokens.length - RUN_LENGTH + 1)).map((i) => tokens.subarray(i, i + RUN_LENGTH).join());
  return runs.length > 0 ? 1 - new Set(runs).size / runs.length : 0;
}

type GrpoMetrics = Record<
  "loss" | "tokens" | "reward" | "kl" | "length" | "repetition" | "truncatedShare" | "flatGroupShare",
  number
>;

/**
 * Adds the gradient of L = the mean over all generated tokens of -ρ A + β k. Each batch is used for one update, so
 * ρ = π / π_old is 1 and its clipping never acts.
 */
export async function accumulateGrpo(
  { policy, reference, klWeight }: { policy: Predictor; reference: Predictor; klWeight: number },
  groups: readonly (readonly Rollout[])[],
  rewards: readonly (readonly number[])[],
  { signal }: Call,
): Promise<GrpoMetrics> {
  const rollouts = groups.flat();
  const sequences = rollouts.map(({ sequence }) => sequence);
  const lengths = sequences.map(({ targets }) => targets.length);
  const [generated, byGroup] = [sum(lengths), rewards.map(advantages)];
  const advantage = byGroup.flat();
  const anchors = await predict(reference, sequences, { signal });

  let kl = 0;
  const { tokens } = await backpropagateSequences(
    policy,
    sequences,
    ({ logProbs }, index) =>
      logProbs.map((logProb, t) => {
        const { k, gradient } = klEstimate(anchors[index]!.logProbs[t]! - logProb);
        kl += k / generated;
        return (klWeight * gradient - advantage[index]!) / generated;
      }),
    { signal },
  );
  return {
    loss: klWeight * kl - sum(lengths.map((length, index) => length * advantage[index]!)) / generated,
    tokens,
    reward: mean(rewards.flat()),
    kl,
    length: mean(lengths),
    repetition: mean(sequences.map(({ targets }) => repetition(targets))),
    truncatedShare: mean(rollouts.map(({ truncated }) => Number(truncated))),
    flatGroupShare: mean(byGroup.map((own) => Number(own.every((value) => value === 0)))),
  };
}

/** The defaults of GAD, the method of `train critic --joint`. */
export const GROUP_DEFAULTS = { samples: 8, temperature: 0.8 };
export const GRPO_RATES = { lora: 1e-4, full: 1e-6 };

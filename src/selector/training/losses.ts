import { mean, sum } from "../../base/numbers.js";
import { logSumExp } from "../../stats/logistic.js";
import {
  addStepGradient,
  outputsOf,
  type Policy,
  type Scores,
  scoresAfter,
  sequenceLogProbability,
  softmax,
  stepLogProbabilities,
} from "../model/plackett-luce.js";

const LEAST_DEVIATION = 0.1;
const MOST_ADVANTAGE = 5;
const KL_WEIGHT = { factor: 1.5, lowKl: 0.01, highKl: 0.1, least: 0.001, most: 10 };

type Sequences = readonly (readonly number[])[];

interface Loss {
  loss: number;
  /** dL/d(output), for each member of the pool. */
  gradient: Float64Array;
}

const clamp = (value: number, low: number, high: number): number => Math.min(high, Math.max(low, value));

/** L = Σ_i w_i Σ_t [(1 - ε) · -ln π_t(pick) + ε · mean_k -ln π_t(k)], with k over the members not yet picked. */
export function weightedCrossEntropy(
  scores: Policy,
  sequences: Sequences,
  weights: readonly number[],
  smoothing = 0,
): Loss {
  const gradient = new Float64Array(outputsOf(scores).length);
  let loss = 0;
  sequences.forEach((sequence, i) => {
    const weight = weights[i]!;
    sequence.forEach((pick, step) => {
      const picked = sequence.slice(0, step);
      const logs = stepLogProbabilities(scores, picked);
      const ofScores = new Float64Array(logs.length);
      const spread = smoothing / (scores.length - step);
      for (let k = 0; k < logs.length; k++) {
        if (logs[k] === -Infinity) continue;
        const target = spread + (k === pick ? 1 - smoothing : 0);
        loss -= weight * target * logs[k]!;
        ofScores[k] = weight * (Math.exp(logs[k]!) - target);
      }
      addStepGradient(scores, picked, ofScores, gradient);
    });
  });
  return { loss, gradient };
}

/** L = -ln π(sequence) / shots. */
export const supervisedLoss = (scores: Policy, sequence: readonly number[]): Loss =>
  weightedCrossEntropy(scores, [sequence], [1 / sequence.length]);

/** L = -ln (Σ π(k) r_k / Σ π(k)) for the first pick, over the members whose reward is not NaN. Some r_k is above 0. */
export function marginalLoss(policy: Policy, rewards: Scores): Loss {
  const all = scoresAfter(policy, []);
  const scores = Array.from(all, (score, k) => (Number.isNaN(rewards[k]) ? -Infinity : score));
  const rewarded = scores.map((score, k) => score + Math.log(rewards[k] || 0));
  const [total, won] = [logSumExp(scores), logSumExp(rewarded)];
  const ofScores = Float64Array.from(scores, (score, k) => Math.exp(score - total) - Math.exp(rewarded[k]! - won));
  const gradient = new Float64Array(outputsOf(policy).length);
  addStepGradient(policy, [], ofScores, gradient);
  return { loss: total - won, gradient };
}

/** L = -Σ π(k) r_k, for the pick that follows `picked`. */
export function nextPickLoss(policy: Policy, picked: readonly number[], rewards: readonly number[]): Loss {
  const chances = stepLogProbabilities(policy, picked).map(Math.exp);
  const expected = sum(chances.map((chance, k) => chance * rewards[k]!));
  const gradient = new Float64Array(outputsOf(policy).length);
  addStepGradient(
    policy,
    picked,
    chances.map((chance, k) => chance * (expected - rewards[k]!)),
    gradient,
  );
  return { loss: -expected, gradient };
}

/** (r - μ) / max(σ, floor), with the sample deviation. */
export function standardised(rewards: readonly number[], floor = 0): number[] {
  const centre = mean(rewards);
  const deviation = Math.sqrt(sum(rewards.map((reward) => (reward - centre) ** 2)) / (rewards.length - 1));
  return rewards.map((reward) => (reward - centre) / Math.max(deviation, floor));
}

export const advantagesOf = (rewards: readonly number[]): number[] =>
  standardised(rewards, LEAST_DEVIATION).map((z) => clamp(z, -MOST_ADVANTAGE, MOST_ADVANTAGE));

/** L = -mean min(ρ A, clamp(ρ, 1 ± clip) A) + β · KL, where ρ = π / π_old and KL = mean(ρ - 1 - ln ρ). */
export function grpoLoss(
  scores: Policy,
  sequences: Sequences,
  group: { advantages: readonly number[]; oldLogProbabilities: readonly number[] },
  { clip, klWeight }: { clip: number; klWeight: number },
): Loss & { kl: number } {
  const terms = sequences.map((sequence, i) => {
    const logRatio = sequenceLogProbability(scores, sequence) - group.oldLogProbabilities[i]!;
    const [ratio, advantage] = [Math.exp(logRatio), group.advantages[i]!];
    const [free, clipped] = [ratio * advantage, clamp(ratio, 1 - clip, 1 + clip) * advantage];
    // -dL/d(ln π), which is the weight that gives a cross-entropy the same gradient.
    const weight = ((free <= clipped ? free : 0) - klWeight * (ratio - 1)) / sequences.length;
    return { gain: Math.min(free, clipped), kl: ratio - 1 - logRatio, weight };
  });
  const kl = mean(terms.map((term) => term.kl));
  const weights = terms.map(({ weight }) => weight);
  const { gradient } = weightedCrossEntropy(scores, sequences, weights);
  return { loss: klWeight * kl - mean(terms.map(({ gain }) => gain)), gradient, kl };
}

/** β rises while the policy strays, and falls while it barely moves. */
export function nextKlWeight(klWeight: number, kl: number): number {
  const { factor, lowKl, highKl, least, most } = KL_WEIGHT;
  return clamp(kl > highKl ? klWeight * factor : kl < lowKl ? klWeight / factor : klWeight, least, most);
}

/** Σ π_i r_i / Σ π_i: the reward of a selector that may only choose among these sequences. */
export function expectedReward(scores: Policy, sequences: Sequences, rewards: readonly number[]): number {
  const shares = softmax(sequences.map((sequence) => sequenceLogProbability(scores, sequence)));
  return sum(shares.map((share, i) => share * rewards[i]!));
}

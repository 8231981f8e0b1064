// The selector's policy is a Plackett-Luce model: a softmax over the pool, sampled without replacement.
import { logSumExp } from "../../stats/logistic.js";
import { highest } from "../retrieval/neighbours.js";

/** One score for each member of a pool. */
export type Scores = ArrayLike<number>;

/** Scores that depend on the earlier picks: each is the dot product of a member's weights and its terms. */
export interface StepwiseScores {
  length: number;
  /** The network's outputs, the same number for each member. */
  weights: Float32Array;
  termsAfter: (picked: readonly number[]) => Float32Array;
}

export type Policy = Scores | StepwiseScores;

/** What the network gave, and so what a loss has its gradient in. */
export const outputsOf = (policy: Policy): Scores => ("weights" in policy ? policy.weights : policy);

export function scoresAfter(policy: Policy, picked: readonly number[]): Scores {
  if (!("weights" in policy)) return policy;
  const [{ weights, length }, terms] = [policy, policy.termsAfter(picked)];
  const [scores, each] = [new Float64Array(length), weights.length / length];
  for (let k = 0, at = 0; k < length; k++) {
    for (let term = 0; term < each; term++, at++) scores[k]! += weights[at]! * terms[at]!;
  }
  return scores;
}

/** Adds to `gradient`, which is dL/d(output), what dL/d(score) at the step after `picked` gives. */
export function addStepGradient(
  policy: Policy,
  picked: readonly number[],
  ofScores: Float64Array,
  gradient: Float64Array,
): void {
  const terms = "weights" in policy ? policy.termsAfter(picked) : undefined;
  const each = gradient.length / policy.length;
  for (let k = 0, at = 0; k < policy.length; k++) {
    for (let term = 0; term < each; term++, at++) gradient[at]! += ofScores[k]! * (terms ? terms[at]! : 1);
  }
}

/** ln softmax(s / τ) over the members that are not yet picked, and -∞ at the others. */
export function stepLogProbabilities(policy: Policy, picked: readonly number[], temperature = 1): Float64Array {
  const scores = scoresAfter(policy, picked);
  const logits = new Float64Array(scores.length);
  for (let k = 0; k < logits.length; k++) logits[k] = scores[k]! / temperature;
  for (const position of picked) logits[position] = -Infinity;
  const normaliser = logSumExp(logits);
  for (let k = 0; k < logits.length; k++) logits[k]! -= normaliser;
  return logits;
}

export const softmax = (values: readonly number[], temperature = 1): number[] =>
  Array.from(stepLogProbabilities(values, [], temperature), Math.exp);

/** ln π(sequence) = Σ_t ln π_t(pick t). A sequence holds positions in the pool, in the order of picking. */
export function sequenceLogProbability(policy: Policy, sequence: readonly number[], temperature = 1): number {
  return sequence.reduce(
    (total, pick, step) => total + stepLogProbabilities(policy, sequence.slice(0, step), temperature)[pick]!,
    0,
  );
}

/** The positions of the highest scores, best first. Ties go to the lower position. */
export const topPositions = (scores: Scores, shots: number): number[] => highest(scores, shots).slice(0, shots);

/** The likeliest pick at each step, with the score that it had then. */
export function greedyPicks(policy: Policy, shots: number): { position: number; score: number }[] {
  const picks: { position: number; score: number }[] = [];
  const picked: number[] = [];
  for (let step = 0; step < Math.min(shots, policy.length); step++) {
    const scores = scoresAfter(policy, picked);
    const position = highest(scores, 1, (each) => !picked.includes(each))[0]!;
    picked.push(position);
    picks.push({ position, score: scores[position]! });
  }
  return picks;
}

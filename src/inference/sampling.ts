import { RunError } from "../base/errors.js";
import type { Random } from "../base/random.js";

export interface SamplingRule {
  /** 0 is greedy. */
  temperature: number;
  topP: number;
  /** 0 keeps every token. */
  topK: number;
}

/** As in transformers: temperature, then top-k, then top-p on what is left. Ties go to the lower id. */
export function sampleToken(logits: Float32Array, { temperature, topP, topK }: SamplingRule, random: Random): number {
  let best = 0;
  for (let id = 0; id < logits.length; id++) {
    if (logits[id]! > logits[best]! || Number.isNaN(logits[id])) best = id;
  }
  if (!Number.isFinite(logits[best]))
    throw new RunError("The model's logits are not finite. Its weights are damaged, or training has diverged.");
  if (temperature === 0) return best;

  const weights = new Float64Array(logits.length);
  let total = 0;
  for (let id = 0; id < logits.length; id++)
    total += weights[id] = Math.exp((logits[id]! - logits[best]!) / temperature);
  if (topP === 1 && topK === 0) {
    let remaining = random.uniform() * total;
    for (let id = 0; id < weights.length; id++) if ((remaining -= weights[id]!) < 0) return id;
    return best;
  }
  const byWeight = (a: number, b: number): number => weights[b]! - weights[a]! || a - b;
  const atLeast = (floor: number): number[] => {
    const ids = [];
    for (let id = 0; id < weights.length; id++) if (weights[id]! >= floor && weights[id]! > 0) ids.push(id);
    return ids;
  };

  let candidates: number[];
  if (topK > 0 && topK < weights.length) {
    candidates = atLeast(weights.toSorted()[weights.length - topK]!)
      .sort(byWeight)
      .slice(0, topK);
    total = candidates.reduce((mass, id) => mass + weights[id]!, 0);
  } else {
    // Tokens below this floor together hold less than 1 - topP, so they are cut anyway and need no sorting.
    candidates = atLeast(((1 - topP) * total) / weights.length);
    if (topP < 1) candidates.sort(byWeight);
  }

  let [kept, mass] = [0, 0];
  do mass += weights[candidates[kept++]!]!;
  while (kept < candidates.length && mass < topP * total);
  let remaining = random.uniform() * mass;
  return candidates.slice(0, kept).find((id) => (remaining -= weights[id]!) < 0) ?? best;
}

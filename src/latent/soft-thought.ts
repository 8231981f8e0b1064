// Soft feedback. A mix of token embeddings stays among the inputs that the model was trained on, as a hidden state may not.
import { splitRows } from "../base/matrix.js";
import { sum } from "../base/numbers.js";
import type { Random } from "../base/random.js";
import { likeliest } from "../inference/sampling.js";
import type { Model } from "../models/model.js";
import { evaluate } from "../tensor/run.js";

const TOP_K = 15;
const TEMPERATURE = 0.5;

export interface Mixture {
  ids: number[];
  weights: number[];
}

/** w = softmax((logit + noiseScale · Gumbel) / 0.5), over the 15 likeliest tokens. */
export function softMixture(logits: Float32Array, noiseScale: number, random: Pick<Random, "uniform">): Mixture {
  const ids = likeliest(logits, TOP_K);
  const gumbel = (): number => -Math.log(-Math.log(Math.max(random.uniform(), 2 ** -33)));
  const scores = ids.map((id) => (logits[id]! + noiseScale * gumbel()) / TEMPERATURE);
  const top = Math.max(...scores);
  const masses = scores.map((score) => Math.exp(score - top));
  const total = sum(masses);
  return { ids, weights: masses.map((mass) => mass / total) };
}

/** z = Σ wᵢ · embeddingᵢ, for each mixture. */
export async function embedMixtures(model: Model, mixtures: readonly Mixture[]): Promise<Float32Array[]> {
  const width = model.architecture.hiddenSize;
  const ids = Int32Array.from(mixtures.flatMap((mixture) => mixture.ids));
  const [embeddings] = await evaluate(model.device, (g) => [model.embed(g, ids)]);
  const rows = splitRows(embeddings!, width);
  return mixtures.map(({ weights }) => {
    const own = rows.splice(0, weights.length);
    return new Float32Array(width).map((_, i) => sum(own.map((row, token) => weights[token]! * row[i]!)));
  });
}

// The network that corrects retrieval. It starts with no correction at all.
import { sum } from "../../base/numbers.js";
import type { Graph } from "../../tensor/graph.js";
import type { Tensor } from "../../tensor/tensor.js";
import { affine, type Weights, type WeightSpec } from "../../training/weights.js";
import { FEATURES, type PoolFeatures, TERMS } from "./features.js";
import type { StepwiseScores } from "./plackett-luce.js";

/** Retrieval's score is the cosine times this. */
const COSINE_SCALE = 10;

/** The features' standardisation. It is measured, not trained. */
export const SHIFT = "features.shift";
export const SCALE = "features.scale";

export function rerankerTensors({ width }: { width: number }): WeightSpec[] {
  const inputs = FEATURES.length;
  return [
    { name: SHIFT, shape: [inputs] },
    { name: SCALE, shape: [inputs], mean: 1 },
    { name: "hidden.weight", shape: [width, inputs], bound: inputs ** -0.5 },
    { name: "hidden.bias", shape: [width], bound: inputs ** -0.5 },
    { name: "output.weight", shape: [TERMS, width] },
    { name: "linear.weight", shape: [TERMS, inputs] },
    { name: "linear.bias", shape: [TERMS] },
  ];
}

/**
 * w_k = [10 · cosine_k, 0, …] + L x_k + b + W_o gelu(W_h x_k + b_h), where x_k are member k's standardised features.
 * -> [TERMS, members of all pools].
 */
export function rerankerOutputs(g: Graph, w: Weights, pools: readonly PoolFeatures[]): Tensor {
  const width = FEATURES.length;
  const features = new Float32Array(sum(pools.map(({ values }) => values.length)));
  pools.reduce((start, { values }) => (features.set(values, start), start + values.length), 0);
  const retrieval = new Float32Array((features.length / width) * TERMS);
  for (let k = 0; k * width < features.length; k++) retrieval[k * TERMS] = COSINE_SCALE * features[k * width]!;

  const x = g.mul(g.add(g.constant(features, width), w.get(SHIFT)!), w.get(SCALE)!);
  const hidden = g.matmul(g.gelu(affine(g, w, "hidden.", x)), w.get("output.weight")!);
  return g.add(g.add(affine(g, w, "linear.", x), hidden), g.constant(retrieval, TERMS));
}

/** The score of member k is w_k · (its terms, given the earlier picks). */
export function stepwiseScores(outputs: Float32Array, pools: readonly PoolFeatures[]): StepwiseScores[] {
  let start = 0;
  return pools.map((pool) => {
    const length = pool.values.length / FEATURES.length;
    const weights = outputs.subarray(start, (start += length * TERMS));
    return { length, weights, termsAfter: (picked) => pool.termsAfter(picked) };
  });
}

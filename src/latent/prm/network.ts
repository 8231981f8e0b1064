import type { Graph } from "../../tensor/graph.js";
import type { Tensor } from "../../tensor/tensor.js";
import { affine, type Weights, type WeightSpec } from "../../training/weights.js";
import type { Batch } from "./inputs.js";

/** A function from chains to logits. */
export interface Network {
  name: "transformer" | "probe";
  tensors: WeightSpec[];
  /** -> [1, chains]. */
  forward(g: Graph, weights: Weights, batch: Batch): Tensor;
}

/** The tensors of `nn.Linear`, under a prefix. With a gain of 1, it keeps the variance of its input. */
export function linearTensors(prefix: string, inputs: number, outputs: number, gain: number): WeightSpec[] {
  return [
    { name: `${prefix}weight`, shape: [outputs, inputs], deviation: gain / Math.sqrt(inputs) },
    { name: `${prefix}bias`, shape: [outputs] },
  ];
}

/** Logistic regression on a chain's mean vector. It cannot see order, which makes it the baseline. */
export function probe(hiddenSize: number): Network {
  return {
    name: "probe",
    tensors: linearTensors("probe.", hiddenSize, 1, 0),
    forward(g, weights, { vectors, sequences }) {
      const means = new Float32Array(sequences.length * hiddenSize);
      sequences.forEach((rows, chain) => {
        const total = means.subarray(chain * hiddenSize);
        for (const row of rows) {
          for (let i = 0; i < hiddenSize; i++) total[i]! += vectors[row * hiddenSize + i]! / rows.length;
        }
      });
      return affine(g, weights, "probe.", g.constant(means, hiddenSize));
    },
  };
}

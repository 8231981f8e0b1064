import { product } from "../../base/numbers.js";
import { Random } from "../../base/random.js";
import type { Graph } from "../../tensor/graph.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Batch } from "./inputs.js";

export interface WeightSpec {
  name: string;
  /** As in PyTorch. */
  shape: number[];
  /** A new weight is drawn from a normal distribution. Both default to 0. */
  mean?: number;
  deviation?: number;
}

export type Weights = ReadonlyMap<string, Tensor>;

/** A function from chains to logits. */
export interface Network {
  name: "transformer" | "probe";
  tensors: WeightSpec[];
  /** -> [1, chains]. */
  forward(g: Graph, weights: Weights, batch: Batch): Tensor;
}

export function initialValues({ name, shape, mean = 0, deviation = 0 }: WeightSpec, seed: number): Float32Array {
  const random = new Random(seed, "weight", name);
  return new Float32Array(product(shape)).map(() => mean + deviation * random.normal());
}

/** The tensors of `nn.Linear`, under a prefix. With a gain of 1, it keeps the variance of its input. */
export function linearTensors(prefix: string, inputs: number, outputs: number, gain: number): WeightSpec[] {
  return [
    { name: `${prefix}weight`, shape: [outputs, inputs], deviation: gain / Math.sqrt(inputs) },
    { name: `${prefix}bias`, shape: [outputs] },
  ];
}

export function affine(g: Graph, weights: Weights, prefix: string, x: Tensor): Tensor {
  return g.add(g.matmul(x, weights.get(`${prefix}weight`)!), weights.get(`${prefix}bias`)!);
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

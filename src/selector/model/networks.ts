// The two networks that a selector may have.
import { product, sum } from "../../base/numbers.js";
import type { Need } from "../../models/memory.js";
import type { Graph } from "../../tensor/graph.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Weights, WeightSpec } from "../../training/weights.js";
import { type Order, type PoolRule, RETRIEVED } from "../types.js";
import type { PoolFeatures } from "./features.js";
import type { Policy } from "./plackett-luce.js";
import { byPool, type Dropout, type PoolEmbeddings, pointerScores, pointerTensors } from "./pointer.js";
import { rerankerOutputs, rerankerTensors, stepwiseScores } from "./reranker.js";

/** A query and its pool. The pointer network reads the embeddings, and the reranker the features. */
export interface PoolInput extends PoolEmbeddings {
  features: () => PoolFeatures;
}

export interface NetworkShape {
  network: keyof typeof NETWORKS;
  /** D, the width of an embedding. */
  embeddingWidth: number;
  /** H, the width of the network. */
  width: number;
}

interface Network {
  tensors(shape: Omit<NetworkShape, "network">): WeightSpec[];
  forward(g: Graph, weights: Weights, batch: readonly PoolInput[], dropout?: Dropout): Tensor;
  /** Views of the output's values, one for each pool. */
  split(values: Float32Array, batch: readonly PoolInput[]): Policy[];
}

const featuresOf = (batch: readonly PoolInput[]): PoolFeatures[] => batch.map(({ features }) => features());

export const NETWORKS: Record<"pointer" | "reranker", Network> = {
  pointer: { tensors: pointerTensors, forward: pointerScores, split: byPool },
  reranker: {
    tensors: rerankerTensors,
    forward: (g, weights, batch) => rerankerOutputs(g, weights, featuresOf(batch)),
    split: (values, batch) => stepwiseScores(values, featuresOf(batch)),
  },
};

/** Retrieved pools are reranked. Lever-Plus's samplers have its pointer network. */
export const networkFor = ({ sampler }: Pick<PoolRule, "sampler">): NetworkShape["network"] =>
  sampler === RETRIEVED ? "reranker" : "pointer";

/** Until validation finds the other one better. A reranker puts its best pick last, as retrieval does. */
export const firstOrder = (network: NetworkShape["network"]): Order =>
  network === "reranker" ? "best-last" : "best-first";

export const selectorTensors = (shape: NetworkShape): WeightSpec[] => NETWORKS[shape.network].tensors(shape);

export const parameterCount = (shape: NetworkShape): number =>
  sum(selectorTensors(shape).map((spec) => product(spec.shape)));

/** `members` counts the pool members of all the queries of one step. */
export function trainingNeeds(shape: NetworkShape, members: number, remedy: string): Need[] {
  // Gradients, Adam's moments, transposes and the copies that are kept come to about ten floats for each weight.
  return [
    { what: "weights and optimiser state", bytes: 40 * parameterCount(shape), remedy: "Lower --width." },
    { what: `a step over ${members} examples`, bytes: 16 * members * (shape.embeddingWidth + 2 * shape.width), remedy },
  ];
}

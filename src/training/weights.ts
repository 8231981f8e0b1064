import { product } from "../base/numbers.js";
import { Random } from "../base/random.js";
import type { Graph } from "../tensor/graph.js";
import type { Storage } from "../tensor/storage.js";
import type { Tensor } from "../tensor/tensor.js";

/** One tensor of a small network that is trained from nothing. */
export interface WeightSpec {
  name: string;
  /** As in PyTorch. */
  shape: number[];
  /** A new weight is drawn from a normal distribution. Both default to 0. */
  mean?: number;
  deviation?: number;
  /** Drawn uniformly from ±bound instead. */
  bound?: number;
  /** Added to the diagonal of a square matrix. */
  diagonal?: number;
}

export type Weights = ReadonlyMap<string, Tensor>;

export function initialValues(spec: WeightSpec, seed: number): Float32Array {
  const { name, shape, mean = 0, deviation = 0, bound, diagonal = 0 } = spec;
  const random = new Random(seed, "weight", name);
  const draw = (): number => (bound ? bound * (2 * random.uniform() - 1) : mean + deviation * random.normal());
  return new Float32Array(product(shape)).map((_, i) => draw() + (i % (shape[0]! + 1) === 0 ? diagonal : 0));
}

export function holdWeights(
  storage: Storage,
  specs: readonly WeightSpec[],
  valuesOf: (spec: WeightSpec) => Float32Array,
): Weights {
  return new Map(specs.map((spec) => [spec.name, storage.hold("f32", spec.shape.toReversed(), valuesOf(spec))]));
}

export function affine(g: Graph, weights: Weights, prefix: string, x: Tensor): Tensor {
  return g.add(g.matmul(x, weights.get(`${prefix}weight`)!), weights.get(`${prefix}bias`)!);
}

/** PyTorch's `nn.LayerNorm`, under a prefix. */
export function norm(g: Graph, weights: Weights, prefix: string, x: Tensor): Tensor {
  return g.layerNorm(x, weights.get(`${prefix}weight`)!, weights.get(`${prefix}bias`), 1e-5);
}

export function normTensors(prefix: string, width: number): WeightSpec[] {
  return [
    { name: `${prefix}weight`, shape: [width], mean: 1 },
    { name: `${prefix}bias`, shape: [width] },
  ];
}

// The layers of an encoder's head that come before its classifier.
import { product } from "../base/numbers.js";
import type { TensorToWrite } from "../formats/safetensors.js";
import type { Graph } from "../tensor/graph.js";
import type { Storage } from "../tensor/storage.js";
import type { Tensor } from "../tensor/tensor.js";
import { type Encoder, moduleOf, type TensorSpec } from "./architectures/architecture.js";
import { type Checkpoint, expectShape, floatTensor } from "./checkpoint.js";
import { LoadedWeights, type Stored } from "./weights.js";

/** A bare BertModel stores its pooler without the prefix. */
export function findPoolerTensor(checkpoint: Checkpoint, { name }: TensorSpec): Stored | undefined {
  return checkpoint.findExtra(name) ?? checkpoint.findExtra(name.replace(checkpoint.source.architecture.prefix, ""));
}

/** A layer that a masked language model lacks starts as the identity, since a random one would hide what it knows. */
async function readValues(checkpoint: Checkpoint, spec: TensorSpec): Promise<Float32Array> {
  const { name, shape, role } = spec;
  const stored = findPoolerTensor(checkpoint, spec);
  if (!stored) {
    const values = new Float32Array(product(shape));
    if (role === "matrix") return values.map((_, at) => Number(at % (shape[0]! + 1) === 0));
    return values.fill(Number(name.endsWith(".weight")));
  }
  const values = await expectShape(stored, shape).files.floats(stored.name);
  if (role === "matrix" && stored.files === checkpoint.baseFiles)
    await checkpoint.adaptHead(moduleOf(name), values, shape[0]);
  return values;
}

/** With any adapter merged in. A decoder has none. */
export function poolerTensors(checkpoint: Checkpoint): TensorToWrite[] {
  const specs = checkpoint.source.architecture.encoder?.pooler.tensors ?? [];
  return specs.map((spec) => floatTensor(spec.name, spec.shape, () => readValues(checkpoint, spec)));
}

/** It is small, so it stays f32 at every precision. Its memory belongs to the storage. */
export class Pooler {
  private constructor(
    private readonly layers: Encoder["pooler"],
    private readonly weights: LoadedWeights,
  ) {}

  static async load(storage: Storage, checkpoint: Checkpoint): Promise<Pooler | undefined> {
    const layers = checkpoint.source.architecture.encoder?.pooler;
    if (!layers) return undefined;
    const weights = new LoadedWeights(storage, "f32");
    for (const spec of layers.tensors) {
      const held = storage.hold("f32", spec.shape.toReversed(), await readValues(checkpoint, spec));
      (spec.role === "matrix" ? weights.matrices : weights.plain).set(spec.name, held);
    }
    return new Pooler(layers, weights);
  }

  /** [hidden, texts] -> [hidden, texts]. */
  forward(g: Graph, pooled: Tensor): Tensor {
    return this.layers.forward(g, this.weights.inGraph(g), pooled);
  }

  parameters(): [string, Tensor][] {
    return [...this.weights.plain, ...(this.weights.matrices as Map<string, Tensor>)];
  }

  /** `read` picks what is written of each parameter. */
  tensors(read = (parameter: Tensor): Float32Array => parameter.read()): TensorToWrite[] {
    const parameters = new Map(this.parameters());
    return this.layers.tensors.map(({ name, shape }) => floatTensor(name, shape, () => read(parameters.get(name)!)));
  }
}

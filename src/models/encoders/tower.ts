import { product, sum } from "../../base/numbers.js";
import type { Call } from "../../base/progress.js";
import type { TensorFiles } from "../../formats/safetensors.js";
import type { Graph } from "../../tensor/graph.js";
import type { Precision } from "../../tensor/linear.js";
import { evaluate } from "../../tensor/run.js";
import type { Storage } from "../../tensor/storage.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { TensorSpec, Weights } from "../architectures/architecture.js";
import { expectShape, findTensor, refuseUnused } from "../checkpoint.js";
import { BYTES_PER_WEIGHT } from "../memory.js";
import { fingerprintOf, LoadedWeights } from "../weights.js";
import type { Transformer } from "../architectures/transformer.js";

/** An encoder's config, understood: a transformer, with what comes before and after it. */
export interface Tower<Input> {
  body: Transformer;
  /** Of each vector that it gives. */
  width: number;
  /** Starts the tensors' names, unless the model was saved bare. */
  prefix: string;
  /** Those outside the body. */
  tensors: TensorSpec[];
  forward(g: Graph, w: Weights, input: Input): Tensor;
}

type AnyTower = Tower<never>;
/** A tensor with its name in the files. */
type Located = TensorSpec & { stored: string };

const allTensors = ({ body, tensors }: AnyTower): TensorSpec[] => [...body.tensors, ...tensors];

export function towerBytes(tower: AnyTower, precision: Precision): number {
  const bytesOf = ({ shape, role }: TensorSpec): number =>
    product(shape) * BYTES_PER_WEIGHT[role === "matrix" ? precision : "f32"];
  return sum(allTensors(tower).map(bytesOf));
}

function locate(files: TensorFiles, tower: AnyTower): Located[] {
  const prefix = files.entries.has(tower.body.tensors[0]!.name) ? "" : tower.prefix;
  const located = allTensors(tower).map((spec) => ({
    ...spec,
    stored: expectShape(findTensor(files, prefix + spec.name), spec.shape).name,
  }));
  const known = new Set(located.map(({ stored }) => stored));
  refuseUnused(files, (name) => known.has(name) || !name.startsWith(prefix + tower.body.layerPrefix));
  return located;
}

export async function towerFingerprint(files: TensorFiles, tower: AnyTower, preparation: unknown): Promise<string> {
  const settings = JSON.stringify([tower.body.settings, preparation]);
  return fingerprintOf(locate(files, tower), ({ stored }) => files.floats(stored), settings);
}

/** Gives the tower as a function. Its memory belongs to the storage. */
export async function loadTower<Input>(
  storage: Storage,
  files: TensorFiles,
  tower: Tower<Input>,
  precision: Precision,
  call: Call,
): Promise<(input: Input) => Promise<Float32Array>> {
  const weights = new LoadedWeights(storage, precision);
  for (const spec of locate(files, tower)) {
    call.signal?.throwIfAborted();
    await weights.load(spec, { files, name: spec.stored });
  }
  return async (input) => (await evaluate(storage.device, (g) => [tower.forward(g, weights.inGraph(g), input)]))[0]!;
}

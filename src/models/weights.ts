// The one loader of weights, for language models and encoders.
import { createHash } from "node:crypto";
import { ScoreNotFinite } from "../base/errors.js";
import type { TensorFiles } from "../formats/safetensors.js";
import { eachChunk, type StoredValues } from "../tensor/frozen/chunks.js";
import { freezeMatrix, type FrozenMatrix, packerFor, type Precision } from "../tensor/frozen/freeze.js";
import type { Graph } from "../tensor/graph.js";
import { linear, type LowRank, type Matrix } from "../tensor/linear.js";
import type { Storage } from "../tensor/storage.js";
import type { Tensor } from "../tensor/tensor.js";
import type { TensorSpec, Weights } from "./architectures/architecture.js";

/** A tensor's place in a file. */
export interface Stored {
  files: TensorFiles;
  name: string;
}

const STORED_TYPES = { F32: "f32", F16: "f16", BF16: "bf16" } as const;

/** For a tensor whose type and shape have been checked. */
export const storedValues = ({ files, name }: Stored): StoredValues => ({
  type: STORED_TYPES[files.entries.get(name)!.dtype as keyof typeof STORED_TYPES],
  read: (offset, bytes) => files.readPart(name, offset, bytes),
});

/** For two matrices of one shape. */
export async function holdSameValues(a: Stored, b: Stored, shape: readonly [number, number]): Promise<boolean> {
  if (a.files === b.files && a.name === b.name) return true;
  const stored = [storedValues(a), storedValues(b)];
  if (stored[0]!.type !== stored[1]!.type) return false;
  const hashes = stored.map(() => createHash("sha1"));
  await Promise.all(stored.map((values, i) => eachChunk(values, shape, (bytes) => hashes[i]!.update(bytes))));
  return hashes[0]!.digest().equals(hashes[1]!.digest());
}

interface FreezeOptions {
  /** Linear weights are stored [in, out]. */
  transposed?: boolean;
  /** Gradients will pass through the matrices. */
  withBackward?: boolean;
}

/** Weights on a device, by their names in the checkpoint. Their memory belongs to the storage. */
export class LoadedWeights {
  readonly plain = new Map<string, Tensor>();
  readonly matrices = new Map<string, Matrix>();

  constructor(
    private readonly storage: Storage,
    private readonly precision: Precision,
    private readonly options: FreezeOptions = {},
  ) {}

  /** Loads a matrix frozen at this precision, and any other tensor as f32. */
  async load(spec: TensorSpec, source: Stored | Float32Array): Promise<void> {
    if (spec.role === "matrix") {
      const frozen = await this.freeze(spec, source, this.options.transposed ?? false);
      this.matrices.set(spec.name, { ...frozen, isInner: true });
      return;
    }
    const values = source instanceof Float32Array ? source : await source.files.floats(source.name);
    this.plain.set(spec.name, this.storage.hold("f32", spec.shape.toReversed(), this.checked(values, spec.name)));
  }

  async freeze(spec: TensorSpec, source: Stored | Float32Array, transposed: boolean): Promise<FrozenMatrix> {
    const { name, shape, largeInputs } = spec;
    const values = this.checked(source instanceof Float32Array ? source : await this.readMatrix(source), name);
    const [outputs, inputs] = transposed ? shape.toReversed() : shape;
    const matrix = { values, inputs: inputs!, outputs: outputs!, transposed };
    const frozen = await freezeMatrix(this.storage, matrix, this.precision, this.options.withBackward ?? false);
    return { ...frozen, largeInputs };
  }

  /** As a forward function sees them, with LoRA's terms by module. `slots` gives those of the next product's input. */
  inGraph(g: Graph, adapters?: ReadonlyMap<string, LowRank>, slots?: () => Tensor | undefined): Weights {
    return {
      tensor: (name) => this.plain.get(name)!,
      linear: (module, x, ending) => {
        const options = { ...ending, bias: this.plain.get(`${module}.bias`), slots: slots?.() };
        return linear(g, x, this.matrices.get(`${module}.weight`)!, adapters?.get(module), options);
      },
    };
  }

  private async readMatrix(source: Stored): Promise<Float32Array | StoredValues> {
    return packerFor(this.storage, this.precision) ? storedValues(source) : await source.files.floats(source.name);
  }

  private checked<Values extends Float32Array | StoredValues>(values: Values, name: string): Values {
    if (!this.storage.device.kernel.tuned && values instanceof Float32Array) refuseNonFinite(values, name);
    return values;
  }
}

/** ggml's 8-bit rounding turns a stray NaN into a number, where the tuned kernel passes it on to the result. */
export function refuseNonFinite(values: Float32Array, name: string): void {
  let poison = 0;
  for (let i = 0; i < values.length; i++) poison += 0 * values[i]!;
  if (poison === 0) return;
  throw new ScoreNotFinite(
    `${name} has a value that is not finite. The weights are damaged, or training has diverged.`,
  );
}

/** Tells models apart wherever their folders lie. Any training changes some of the tensors that it samples. */
export async function fingerprintOf<Spec extends TensorSpec>(
  tensors: readonly Spec[],
  read: (spec: Spec) => Promise<Float32Array>,
  settings = "",
): Promise<string> {
  const withRole = (wanted: string): Spec[] => tensors.filter(({ role }) => role === wanted);
  const hash = createHash("sha256").update(settings);
  for (const spec of [...withRole("vector"), ...withRole("matrix").slice(-7)]) hash.update(await read(spec));
  return hash.digest("hex").slice(0, 16);
}

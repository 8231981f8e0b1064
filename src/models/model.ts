import { mapConcurrently } from "../base/concurrent.js";
import { InputError } from "../base/errors.js";
import { transposed } from "../base/matrix.js";
import type { Call } from "../base/progress.js";
import { range } from "../base/numbers.js";
import type { Steps } from "../base/steps.js";
import type { TensorToWrite } from "../formats/safetensors.js";
import type { Device } from "../tensor/device.js";
import { type FrozenMatrix, packerFor } from "../tensor/frozen/freeze.js";
import { planSlots } from "../tensor/frozen/slots.js";
import type { Graph } from "../tensor/graph.js";
import { linear, type Matrix, packedRows, type Precision } from "../tensor/linear.js";
import type { Storage } from "../tensor/storage.js";
import { targetLogProbabilities } from "../tensor/targets.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Architecture, Pass, TensorSpec } from "./architectures/architecture.js";
import { type Checkpoint, expectShape, floatTensor } from "./checkpoint.js";
import { holdSameValues, LoadedWeights, type Stored, storedValues } from "./weights.js";

export interface LoadOptions {
  precision: Precision;
  /** "adapter" lets gradients pass through the frozen weights. "weights" trains them, so they stay f32. */
  train?: "adapter" | "weights";
  /** Adds the checkpoint's adapter into the weights. */
  merged?: boolean;
  /** Loads the output matrix, which only `logits` and `targets` need. */
  logits?: boolean;
}

export const OUTPUT_TENSOR = "lm_head.weight";
export const TENSORS_AT_ONCE = 3;

export interface ModelPass extends Omit<Pass, "keep"> {
  /** The rows whose final states are returned. */
  keepRows: readonly number[];
  /**
   * Which of those rows the 8-bit products take in 16 bits. Attention averages the rounding errors of other tokens, but
   * a token's own add up from layer to layer, and make most of the error of a score that is read there.
   */
  fine?: (place: number) => boolean;
}

/** A backbone on a device. Its memory belongs to the storage that it was loaded into. */
export class Model {
  readonly device: Device;
  private readonly weights: LoadedWeights;
  private output?: Matrix;
  /** Looking this token up does not train its row, which a tied output matrix still does. */
  private untrainedToken?: number;

  private constructor(
    readonly architecture: Architecture,
    storage: Storage,
    readonly precision: Precision,
    withBackward = false,
  ) {
    this.device = storage.device;
    this.weights = new LoadedWeights(storage, precision, { transposed: architecture.transposedMatrices, withBackward });
  }

  static async load(storage: Storage, checkpoint: Checkpoint, options: LoadOptions, call: Call = {}): Promise<Model> {
    const { architecture } = checkpoint.source;
    const precision = options.train === "weights" ? "f32" : options.precision;
    const model = new Model(architecture, storage, precision, options.train === "adapter");
    // Trained weights go one by one, since the optimiser sums over them in the order of their arrival.
    const limit = options.train === "weights" ? 1 : Math.min(TENSORS_AT_ONCE, storage.device.threads);
    const { tensors, tokenTable, tiedEmbeddings, vocabulary, hiddenSize } = architecture;
    // A tied table is read out of the packed output matrix. Some tied models store it twice.
    const isPacked = options.logits && tiedEmbeddings && packerFor(storage, precision);
    const isShared =
      isPacked &&
      (await holdSameValues(locateTokenTable(checkpoint), locateOutput(checkpoint), [vocabulary, hiddenSize]));
    const own = tensors.filter(({ name }) => !isShared || name !== tokenTable);
    await mapConcurrently(own, { limit, signal: call.signal }, (spec) =>
      model.loadTensor(storage, checkpoint, spec, options),
    );
    if (options.logits) await model.loadOutput(storage, checkpoint, options);
    return model;
  }

  /** As the first layer gets them: [hidden, tokens]. */
  embed(g: Graph, ids: Int32Array): Tensor {
    const { tokenTable, embeddingScale } = this.architecture;
    const [table, picked] = [this.weights.plain.get(tokenTable), g.indices(ids)];
    const stored = table ? g.rows(table, picked) : packedRows(g, this.output as FrozenMatrix, picked);
    const rows = embeddingScale ? g.scale(stored, embeddingScale) : stored;
    if (this.untrainedToken === undefined || !g.tape.needsGradient(rows)) return rows;
    const isTrained = g.constant(
      Float32Array.from(ids, (id) => Number(id !== this.untrainedToken)),
      1,
    );
    return g.tape.record(g.ops.reshape(rows, rows.shape), [rows], (gradient) =>
      g.tape.flow(rows, () => g.ops.broadcast("mul", gradient, isTrained)),
    );
  }

  forward(g: Graph, x: Tensor, { keepRows, fine, ...pass }: ModelPass): Steps<Tensor> {
    const kept = g.indices(keepRows);
    const plan = (rows: number, fineRows: readonly number[]): Tensor => g.indices(planSlots(rows, fineRows));
    const canBeFine = fine && this.precision === "q8" && this.device.kernel.tuned;
    const places = canBeFine ? range(keepRows.length).filter((place) => fine(place)) : [];
    const fineRows = places.map((place) => keepRows[place]!);
    const [ofAll, ofKept] = places.length > 0 ? [plan(x.rows, fineRows), plan(keepRows.length, places)] : [];
    // Once the last layer has dropped the other rows, every product is of the kept ones.
    let slots = ofAll;
    const keep = (t: Tensor): Tensor => {
      slots = ofKept;
      return g.rows(t, kept);
    };
    return this.architecture.forward(
      g,
      this.weights.inGraph(g, pass.adapter?.modules, () => slots),
      x,
      { ...pass, keep },
    );
  }

  /** [hidden, rows] -> [vocabulary, rows]. */
  logits(g: Graph, states: Tensor): Tensor {
    const [logits, cap] = [linear(g, states, this.outputMatrix()), this.architecture.logitCap];
    return cap ? g.scale(g.tanh(g.scale(logits, 1 / cap)), cap) : logits;
  }

  /** [hidden, rows] -> [2, rows]: see `targetLogProbabilities`. */
  targets(g: Graph, states: Tensor, ids: Int32Array, temperature: number): Tensor {
    return targetLogProbabilities(g, states, this.outputMatrix(), ids, temperature, this.architecture.logitCap);
  }

  /** For a model loaded to train its weights. */
  parameters(): [string, Tensor][] {
    return [...this.weights.plain, ...(this.weights.matrices as Map<string, Tensor>)];
  }

  /** For a model loaded to train its weights: the same weights in new memory. */
  copy(storage: Storage): Model {
    const copy = new Model(this.architecture, storage, this.precision);
    for (const [name, weight] of this.parameters()) {
      const held = storage.hold("f32", weight.shape, weight.read());
      (this.weights.plain.has(name) ? copy.weights.plain : copy.weights.matrices).set(name, held);
      if (weight === this.output) copy.output = held;
    }
    return copy;
  }

  /** Call it before each optimiser step, so that the pad token's embedding is trained only where transformers trains it. */
  clearPadGradient(padId: number | null): void {
    const { tokenTable, frozenPadRow, hiddenSize, vocabulary } = this.architecture;
    if (!frozenPadRow || padId === null || padId < 0 || padId >= vocabulary) return;
    this.weights.plain.get(tokenTable)!.gradient?.write(new Float32Array(hiddenSize), padId);
  }

  /** The trained weights in the checkpoint's names and layout. `read` picks what is written of each parameter. */
  tensors(read = (parameter: Tensor): Float32Array => parameter.read()): TensorToWrite[] {
    const { tensors, prefix, transposedMatrices } = this.architecture;
    const parameters = new Map(this.parameters());
    const backbone = tensors.map(({ name, shape, role }) =>
      floatTensor(prefix + name, shape, () => {
        const values = read(parameters.get(name)!);
        return role === "matrix" && transposedMatrices ? transposed(values, shape[1]!) : values;
      }),
    );
    const output = parameters.get(OUTPUT_TENSOR);
    return output
      ? [...backbone, floatTensor(OUTPUT_TENSOR, [output.rows, output.width], () => read(output))]
      : backbone;
  }

  private outputMatrix(): Matrix {
    if (this.output) return this.output;
    throw new RangeError("The model was loaded without its output matrix.");
  }

  private async loadTensor(
    storage: Storage,
    checkpoint: Checkpoint,
    spec: TensorSpec,
    options: LoadOptions,
  ): Promise<void> {
    const trained = options.train === "weights";
    if (spec.role === "table" && !trained) {
      // Only single rows are read, so a table stays as it was published: exact, and no larger.
      const [rows, width] = spec.shape as [number, number];
      this.weights.plain.set(spec.name, await storage.holdStored([width, rows], storedValues(checkpoint.locate(spec))));
      return;
    }
    const merged = (options.merged ?? false) && checkpoint.isAdapted(spec);
    if (trained && spec.role === "matrix") {
      const values = await checkpoint.floats(spec, merged);
      const flipped = this.architecture.transposedMatrices;
      const shape = flipped ? spec.shape : spec.shape.toReversed();
      this.weights.matrices.set(
        spec.name,
        storage.hold("f32", shape, flipped ? transposed(values, shape[0]!) : values),
      );
      return;
    }
    await this.weights.load(spec, merged ? await checkpoint.floats(spec, true) : checkpoint.locate(spec));
  }

  private async loadOutput(storage: Storage, checkpoint: Checkpoint, { train }: LoadOptions): Promise<void> {
    const { hiddenSize, vocabulary, tiedEmbeddings, tokenTable, frozenPadRow } = this.architecture;
    const stored = locateOutput(checkpoint);
    if (train !== "weights") {
      const spec: TensorSpec = { name: stored.name, shape: [vocabulary, hiddenSize], role: "matrix" };
      this.output = await this.weights.freeze(spec, stored, false);
      return;
    }
    const values = await stored.files.floats(stored.name);
    const { config } = checkpoint.source;
    if (frozenPadRow && config.has("pad_token_id")) this.untrainedToken = config.number("pad_token_id");
    const table = this.weights.plain.get(tokenTable)!;
    // Some tied models store the table twice.
    const isTied = tiedEmbeddings && table.read().every((value, index) => value === values[index]);
    this.output = isTied ? table : storage.hold("f32", [hiddenSize, vocabulary], values);
    if (!isTied) this.weights.matrices.set(OUTPUT_TENSOR, this.output);
  }
}

export function locateTokenTable(checkpoint: Checkpoint): Stored {
  const { tensors, tokenTable } = checkpoint.source.architecture;
  return checkpoint.locate(tensors.find(({ name }) => name === tokenTable)!);
}

export function locateOutput(checkpoint: Checkpoint): Stored {
  const { tiedEmbeddings, hiddenSize, vocabulary } = checkpoint.source.architecture;
  // As in transformers, a stored output matrix wins over the config's word that it is tied.
  const stored =
    checkpoint.findExtra(OUTPUT_TENSOR) ??
    checkpoint.findExtra("pretrained_model.lm_head.weight") ??
    checkpoint.findExtra("language_model.lm_head.weight") ??
    (tiedEmbeddings ? locateTokenTable(checkpoint) : undefined);
  if (stored) return expectShape(stored, [vocabulary, hiddenSize]);
  const at = { file: checkpoint.baseFiles.path };
  throw new InputError("the tensor lm_head.weight is missing", "Generate with a language model.", at);
}

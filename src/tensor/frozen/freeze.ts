import { transposed } from "../../base/matrix.js";
import type { TunedKernel } from "../kernel.js";
import type { Storage } from "../storage.js";
import { check, convert, type Tensor, TYPES } from "../tensor.js";
import { eachChunk, type StoredValues } from "./chunks.js";

export type Precision = "q8" | "bf16" | "f32";

export interface MatrixValues {
  /** One run of inputs per output. Only the tuned kernel takes them from a file. */
  values: Float32Array | StoredValues;
  inputs: number;
  outputs: number;
  /** One run of outputs per input instead, as GPT-2 stores its weights. */
  transposed: boolean;
}

/** One direction of a frozen weight, in the layout of the kernel that multiplies by it. */
export interface Operand {
  tensor: Tensor;
  inputs: number;
  outputs: number;
  kernel?: TunedKernel;
}

/** A weight that is not trained. For gradients to pass through it, it holds a second, transposed copy. */
export interface FrozenMatrix {
  forward: Operand;
  backward?: Operand;
  /** Its inputs may be too large for f16. */
  largeInputs?: boolean;
  /** It belongs to a layer, so the layers after it magnify whatever is lost in rounding its inputs. */
  isInner?: boolean;
}

/** As in `native/kernel.h`. */
const NATIVE_TYPES = { f32: 0, f16: 1, bf16: 2 };

/** The kernel that packs frozen weights of this precision, if there is one. */
export function packerFor({ device }: Storage, precision: Precision): TunedKernel | undefined {
  return precision === "q8" ? device.kernel.tuned : undefined;
}

export async function freezeMatrix(
  storage: Storage,
  matrix: MatrixValues,
  precision: Precision,
  withBackward: boolean,
): Promise<FrozenMatrix> {
  // Transposed first and rounded second, since blocks run along the axis that is summed.
  const flipped = { ...matrix, inputs: matrix.outputs, outputs: matrix.inputs, transposed: !matrix.transposed };
  const directions = withBackward ? [matrix, flipped] : [matrix];
  const kernel = packerFor(storage, precision);
  const tensors = kernel
    ? await pack(storage, kernel, directions)
    : directions.map((direction) => inGgmlLayout(storage, direction, precision));
  const [forward, backward] = directions.map(({ inputs, outputs }, i) => ({
    tensor: tensors[i]!,
    inputs,
    outputs,
    kernel,
  }));
  return { forward: forward!, backward };
}

/** Rounds off the event loop. */
function pack(storage: Storage, { native }: TunedKernel, directions: MatrixValues[]): Promise<Tensor[]> {
  const { values, inputs, outputs, transposed } = directions[0]!;
  const [height, width] = transposed ? [inputs, outputs] : [outputs, inputs];
  const packRows = (...args: Parameters<typeof native.pack>): Promise<void> =>
    new Promise((resolve, reject) => native.pack.async(...args, (error) => (error ? reject(error) : resolve())));
  const type = NATIVE_TYPES[values instanceof Float32Array ? "f32" : values.type];
  if (values instanceof Float32Array)
    check(values.length === inputs * outputs, `${inputs} by ${outputs} matrix of ${values.length} values`);
  const sizes = directions.map(({ inputs, outputs }) => native.weight_bytes(inputs, outputs));
  return storage.fill(sizes, (addresses) => {
    const packChunk = async (chunk: ArrayBufferView, first: number, rows: number): Promise<void> => {
      for (const [i, to] of directions.entries())
        await packRows(chunk, type, first, rows, to.inputs, to.outputs, Number(to.transposed), addresses[i]!);
    };
    return values instanceof Float32Array
      ? packChunk(values, 0, height)
      : eachChunk(values, [height, width], packChunk);
  });
}

function inGgmlLayout(storage: Storage, matrix: MatrixValues, precision: Precision): Tensor {
  const { inputs, outputs } = matrix;
  check(matrix.values instanceof Float32Array, "matrix that has not been read");
  const values = matrix.transposed ? transposed(matrix.values, inputs) : matrix.values;
  // ggml's 8-bit rows are whole blocks.
  const type = inputs % TYPES[precision].block === 0 ? precision : "f32";
  return storage.hold(type, [inputs, outputs], convert(values, type, inputs));
}

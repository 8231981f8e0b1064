import { transposed } from "../base/matrix.js";
import type { Graph } from "./graph.js";
import type { MatrixValues, TunedKernel } from "./kernel.js";
import type { Storage } from "./storage.js";
import { check, convert, Tensor, TYPES } from "./tensor.js";

export type Precision = "q8" | "bf16" | "f32";

/** One direction of a frozen weight, in the layout of the kernel that multiplies by it. */
interface Operand {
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
}

/** A frozen weight, or an f32 [inputs, outputs] tensor that may be trained. */
export type Matrix = FrozenMatrix | Tensor;

/** The term scale · B A x. `a` is [inputs, rank]; `b` is [outputs, rank], the transpose of PEFT's layout. */
export interface LowRank {
  a: Tensor;
  b: Tensor;
  scale: number;
}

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
  const forward = await storeOperand(storage, matrix, precision);
  if (!withBackward) return { forward };
  // Transposed first and rounded second, since blocks run along the axis that is summed.
  const flipped = { ...matrix, inputs: matrix.outputs, outputs: matrix.inputs, transposed: !matrix.transposed };
  return { forward, backward: await storeOperand(storage, flipped, precision) };
}

async function storeOperand(storage: Storage, matrix: MatrixValues, precision: Precision): Promise<Operand> {
  const { inputs, outputs } = matrix;
  const kernel = packerFor(storage, precision);
  if (kernel) {
    const tensor = await storage.fill(kernel.weightBytes(inputs, outputs), (address) => kernel.pack(matrix, address));
    return { tensor, inputs, outputs, kernel };
  }
  check(matrix.values instanceof Float32Array, "matrix of 16-bit values");
  const values = matrix.transposed ? transposed(matrix.values, inputs) : matrix.values;
  // ggml's 8-bit rows are whole blocks.
  const type = inputs % TYPES[precision].block === 0 ? precision : "f32";
  return { tensor: storage.hold(type, [inputs, outputs], convert(values, type, inputs)), inputs, outputs };
}

/** y = W x + scale · B A x: [inputs, tokens] -> [outputs, tokens]. Only a frozen weight takes an adapter. */
export function linear(g: Graph, x: Tensor, weight: Matrix, adapter?: LowRank): Tensor {
  if (weight instanceof Tensor) {
    check(!adapter, "adapter on a trained weight", weight);
    return g.matmul(x, weight);
  }
  const { ops, tape } = g;
  const narrow = (factor: Tensor, t: Tensor): Tensor => ops.scale(ops.mulMat(factor, t), adapter!.scale);
  const u = adapter && narrow(adapter.a, x);
  const y = multiply(g, weight.forward, x, u && { u, up: adapter.b }, weight.largeInputs);

  return tape.record(y, [x, adapter?.a, adapter?.b], (gradient) => {
    const du = adapter && narrow(adapter.b, gradient);
    if (adapter) {
      tape.flow(adapter.b, () => ops.outProd(gradient, u!));
      tape.flow(adapter.a, () => ops.outProd(x, du!));
    }
    tape.flow(x, () => {
      check(weight.backward !== undefined, "gradient through a weight that was loaded for inference");
      return multiply(g, weight.backward, gradient, du && { u: du, up: adapter.a }, true);
    });
  });
}

/** For an op with a backward pass of its own: adds a trained weight's gradient to it, and returns dL/dx. */
export function linearBackward(g: Graph, x: Tensor, weight: Matrix, gradient: Tensor): Tensor {
  const { ops } = g;
  if (!(weight instanceof Tensor)) {
    check(weight.backward !== undefined, "gradient through a weight that was loaded for inference");
    return multiply(g, weight.backward, gradient, undefined, true);
  }
  g.tape.flow(weight, () => ops.mulMat(ops.flipped(x), ops.flipped(gradient)));
  return ops.mulMat(
    g.once(weight, "transposed", () => ops.flipped(weight)),
    gradient,
  );
}

/** W x + up u. */
function multiply(g: Graph, w: Operand, x: Tensor, term?: { u: Tensor; up: Tensor }, rescaled = false): Tensor {
  const { ops } = g;
  const { kernel } = w;
  check(x.type === "f32" && x.contiguous && x.width === w.inputs && x.rows === x.shape[1], "linear input", x);
  if (term) check(term.up.width === w.outputs && term.up.rows === term.u.width, "adapter", term.up, term.u);
  if (kernel) {
    const rounded = g.once(x, "rounded", () => ops.custom(kernel.round, "i8", [kernel.rowBytes(x.width), x.rows], [x]));
    const sources = [w.tensor, rounded, ...(term ? [term.u, term.up] : [])];
    return ops.shared(kernel.multiply, [w.outputs, x.rows], sources);
  }
  // ggml rounds x with f16 scales, which would flush gradients to zero, and make large inputs infinite.
  const y = rescaled && w.tensor.type === "q8" ? ops.mulMatRescaled(w.tensor, x) : ops.mulMat(w.tensor, x);
  return term ? ops.broadcast("add", y, ops.outProd(term.up, ops.transpose(term.u))) : y;
}

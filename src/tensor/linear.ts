import { range } from "../base/numbers.js";
import type { FrozenMatrix, Operand } from "./frozen/freeze.js";
import type { Graph } from "./graph.js";
import { type Activation, ACTIVATIONS, PANEL } from "./kernel.js";
import { check, Tensor } from "./tensor.js";

export { freezeMatrix, type Precision } from "./frozen/freeze.js";

/** A frozen weight, or an f32 [inputs, outputs] tensor that may be trained. */
export type Matrix = FrozenMatrix | Tensor;

/** The term scale · B A x. `a` is [inputs, rank]; `b` is [outputs, rank], the transpose of PEFT's layout. */
export interface LowRank {
  a: Tensor;
  b: Tensor;
  scale: number;
}

/** What follows a product y: activation(y), and then either plus or times a tensor of its shape. */
export interface Ending {
  activation?: Activation;
  plus?: Tensor;
  times?: Tensor;
}

interface LinearOptions extends Ending {
  bias?: Tensor;
  /** From `planSlots`. */
  slots?: Tensor;
}

interface Terms extends LinearOptions {
  /** The term up u. */
  low?: { u: Tensor; up: Tensor };
  /** How ggml's product must take x: brought into the range of f16, or not rounded at all. */
  care?: "rescaled" | "exact";
}

/** y = W x + scale · B A x + bias: [inputs, tokens] -> [outputs, tokens]. Only a frozen weight takes an adapter. */
export function linear(g: Graph, x: Tensor, weight: Matrix, adapter?: LowRank, options: LinearOptions = {}): Tensor {
  if (weight instanceof Tensor) {
    check(!adapter, "adapter on a trained weight", weight);
    return finish(g, g.matmul(x, weight), options);
  }
  const { ops, tape } = g;
  const { bias, activation, plus, times, slots } = options;
  const inputs = [x, adapter?.a, adapter?.b, plus];
  // The gradient of an activation or a factor needs the product itself.
  const needsProduct = (activation ?? times) && [...inputs, times].some((input) => tape.needsGradient(input));
  if (needsProduct) return finish(g, linear(g, x, weight, adapter, { bias, slots }), { activation, plus, times });
  check(!tape.needsGradient(bias), "trained bias of a frozen weight");

  const u = adapter && ops.scaledProduct(adapter.a, x, adapter.scale);
  // In ggml, the last bits of attention depend on the rest of the batch, and rounding x would blow them up.
  const isExact = weight.isInner && ops.device.isCpu && !g.isGenerating;
  const care = isExact ? "exact" : weight.largeInputs ? "rescaled" : undefined;
  const y = multiply(g, weight.forward, x, { ...options, low: u && { u, up: adapter.b }, care });

  return tape.record(y, inputs, (gradient) => {
    if (plus) tape.flow(plus, () => gradient);
    const du = adapter && ops.scaledProduct(adapter.b, gradient, adapter.scale);
    if (adapter) {
      tape.flow(adapter.b, () => ops.outProd(gradient, u!));
      tape.flow(adapter.a, () => ops.outProd(x, du!));
    }
    tape.flowOnto(x, (earlier) => {
      check(weight.backward !== undefined, "gradient through a weight that was loaded for inference");
      const low = du && { u: du, up: adapter.a };
      return multiply(g, weight.backward, gradient, { low, plus: earlier, care: "rescaled" });
    });
  });
}

/** For an op with a backward pass of its own: adds a trained weight's gradient to it, and returns dL/dx. */
export function linearBackward(g: Graph, x: Tensor, weight: Matrix, gradient: Tensor): Tensor {
  const { ops } = g;
  if (!(weight instanceof Tensor)) {
    check(weight.backward !== undefined, "gradient through a weight that was loaded for inference");
    return multiply(g, weight.backward, gradient, { care: "rescaled" });
  }
  g.tape.flow(weight, () => ops.mulMat(ops.flipped(x), ops.flipped(gradient)));
  return ops.mulMat(
    g.once(weight, "transposed", () => ops.flipped(weight)),
    gradient,
  );
}

/** The weights of some outputs of a matrix that the tuned kernel has packed: [inputs, outputs]. */
export function packedRows(g: Graph, { forward: w }: FrozenMatrix, outputs: Tensor): Tensor {
  check(w.kernel !== undefined && (outputs.indexBound ?? Infinity) <= w.outputs, "packedRows", outputs);
  return g.ops.custom(w.kernel.op("look_up"), "f32", [w.inputs, outputs.width], [w.tensor, outputs]);
}

function finish(g: Graph, product: Tensor, { bias, activation, plus, times }: LinearOptions): Tensor {
  const y = bias ? g.add(product, bias) : product;
  const z = activation ? g.activate(y, activation, times) : times ? g.mul(y, times) : y;
  return plus ? g.add(plus, z) : z;
}

function multiply(g: Graph, w: Operand, x: Tensor, terms: Terms): Tensor {
  const { ops } = g;
  const { kernel } = w;
  const { low, bias, activation, plus, times, slots, care } = terms;
  const isMatrix = (t: Tensor, width: number): boolean =>
    t.type === "f32" && t.contiguous && t.width === width && t.rows === x.shape[1];
  const other = plus ?? times;
  check(isMatrix(x, w.inputs), "linear input", x);
  if (other) check(isMatrix(other, w.outputs) && !(plus && times), "end of a product", other);
  if (bias) check(bias.type === "f32" && bias.size === w.outputs, "bias", bias);
  if (low) check(low.up.width === w.outputs && low.up.rows === low.u.width, "adapter", low.up, low.u);
  if (kernel) {
    const shape = [kernel.native.panel_bytes(x.width), Math.ceil((slots?.width ?? x.rows) / PANEL)];
    const rounded = g.once(x, `rounded ${slots?.width}`, () => ops.custom(kernel.op("round"), "i8", shape, [x, slots]));
    const op = kernel.op("multiply", times ? 1 : 0, activation && ACTIVATIONS[activation]);
    return ops.shared(op, [w.outputs, x.rows], [w.tensor, rounded, slots, low?.u, low?.up, bias, other]);
  }
  const y = w.tensor.type === "q8" ? ggmlQ8Product(g, w, x, care) : ops.mulMat(w.tensor, x);
  const sum = low ? ops.broadcast("add", y, ops.outProd(low.up, ops.transpose(low.u))) : y;
  // `linear` records the gradient of `plus`, and nothing else here has one.
  const ended = finish(g, sum, { bias, activation, times });
  return plus ? ops.broadcast("add", plus, ended) : ended;
}

function ggmlQ8Product(g: Graph, w: Operand, x: Tensor, care: Terms["care"]): Tensor {
  const { ops } = g;
  // ggml rounds x with f16 scales, which would flush gradients to zero, and make large inputs infinite.
  if (care !== "exact") return care ? ops.mulMatRescaled(w.tensor, x) : ops.mulMat(w.tensor, x);
  const everyRow = g.once(g, `rows ${w.outputs}`, () => g.indices(range(w.outputs)));
  return ops.mulMat(ops.getRows(w.tensor, everyRow), x);
}

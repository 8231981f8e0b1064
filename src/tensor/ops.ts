import { product } from "../base/numbers.js";
import { ggml } from "./ggml.js";
import { type CustomOp, PANEL, type TunedKernel } from "./kernel.js";
import { Nodes } from "./nodes.js";
import { check, packedStrides, type Shape, type Tensor, type TensorType, toShape, TYPES } from "./tensor.js";

const ROPE_NEOX = 2;
const PRECISION_F32 = 10;
/** The mode of the kernel's f32 product that transposes both operands. */
const OUTER = 1;

/** ggml copies these as it makes a node, which has at most ten sources. */
const sourcePointers = new BigUint64Array(10);

type Elementwise = "sqr" | "abs" | "log" | "exp" | "tanh" | "silu" | "gelu_erf";

const sameShape = (a: Tensor, b: Tensor): boolean => a.shape.every((size, axis) => size === b.shape[axis]);
const repeatsInto = (b: Tensor, a: Tensor): boolean => a.shape.every((size, axis) => size % b.shape[axis]! === 0);
const plain = (...tensors: Tensor[]): boolean => tensors.every((t) => t.type === "f32" && t.contiguous);
const hasPackedRows = (t: Tensor): boolean => t.strides[0] === TYPES[t.type].bytes;
const isMatrix = (t: Tensor): boolean => t.rows === t.shape[1];
const picksFrom = (rows: Tensor, t: Tensor): boolean => isMatrix(t) && (rows.indexBound ?? Infinity) <= t.shape[1];

/** ggml's operations with their arguments checked, and no gradients. */
export class Ops extends Nodes {
  inBackwardPass = false;
  private counter?: Tensor;

  indices(values: ArrayLike<number>): Tensor {
    const data = values instanceof Int32Array ? values : Int32Array.from(values);
    const tensor = this.input("i32", [data.length], data);
    tensor.indexBound = data.reduce((bound, index) => (index < 0 ? Infinity : Math.max(bound, index + 1)), 0);
    return tensor;
  }

  /** `b` is repeated to the shape of `a`. */
  broadcast(op: "add" | "add_inplace" | "sub" | "mul" | "div", a: Tensor, b: Tensor): Tensor {
    check(plain(a) && b.type === "f32" && hasPackedRows(b) && repeatsInto(b, a), op, a, b);
    return this.node(op, a.shape, [a, b]);
  }

  unary(
    op: Elementwise | "soft_max" | "norm" | "rms_norm" | "fill" | "fill_inplace",
    a: Tensor,
    value?: number,
  ): Tensor {
    check(plain(a) && (!op.endsWith("norm") || value! >= 0), op, a);
    return this.node(op, a.shape, value === undefined ? [a] : [a, value]);
  }

  binary(op: "swiglu_split" | "silu_back" | "rms_norm_back", a: Tensor, b: Tensor, value?: number): Tensor {
    check(plain(a, b) && sameShape(a, b), op, a, b);
    return this.node(op, a.shape, value === undefined ? [a, b] : [a, b, value]);
  }

  scale(a: Tensor, factor: number, bias = 0): Tensor {
    check(plain(a), "scale", a);
    return this.node("scale_bias", a.shape, [a, factor, bias]);
  }

  reduce(op: "sum" | "sum_rows" | "mean", a: Tensor): Tensor {
    check(plain(a), op, a);
    return this.node(op, op === "sum" ? [1] : [1, ...a.shape.slice(1)], [a]);
  }

  /** Undoes a broadcast of `like`, by summing. */
  sumTo(a: Tensor, like: Tensor): Tensor {
    check(plain(a) && repeatsInto(like, a), "sumTo", a, like);
    return sameShape(a, like) ? a : this.node("repeat_back", like.shape, [a, like]);
  }

  /** [K, M], [K, N] -> [M, N]. A gradient goes in `b`. */
  mulMat(a: Tensor, b: Tensor): Tensor {
    // Metal rounds both operands to f16, in which small gradients are 0.
    return this.inBackwardPass && this.device.kind === "metal" ? this.mulMatRescaled(a, b) : this.product(a, b);
  }

  /** `mulMat`, times a number. */
  scaledProduct(a: Tensor, b: Tensor, factor: number): Tensor {
    return this.tunedFor(a, b) ? this.product(a, b, factor) : this.scale(this.mulMat(a, b), factor);
  }

  /** `mulMat`, with each row of `b` brought into f16's range first. */
  mulMatRescaled(a: Tensor, b: Tensor): Tensor {
    // The CPU keeps only block scales in f16. A GPU also keeps values and their sums, and f16 ends short of 2^16.
    const rowSum = this.device.isCpu ? 2 ** 16 : 2 ** 12;
    const magnitudes = this.scale(this.reduce("sum_rows", this.unary("abs", b)), 1 / rowSum, 1e-36);
    return this.broadcast("mul", this.product(a, this.broadcast("div", b, magnitudes)), magnitudes);
  }

  /** [M, K], [N, K] -> [M, N]. In ggml it beats `mulMat` where K or N is as small as an adapter's rank. */
  outProd(a: Tensor, b: Tensor): Tensor {
    const fits = a.shape[1] === b.shape[1] && a.shape[2] === b.shape[2] && a.shape[3] === b.shape[3];
    check(fits && plain(a, b), "outProd", a, b);
    const kernel = this.tunedFor(a, b);
    if (kernel) return this.shared(kernel.op("product", 1, OUTER), [a.width, b.width], [a, b]);
    return this.node("out_prod", [a.width, b.width, a.shape[2], a.shape[3]], [a, b]);
  }

  softmax(scores: Tensor, mask: Tensor, scale: number): Tensor {
    check(plain(scores) && mask.width === scores.width && mask.rows === scores.shape[1], "softmax", scores, mask);
    return this.node("soft_max_ext", scores.shape, [scores, mask, scale, 0]);
  }

  softmaxBack(gradient: Tensor, y: Tensor, scale: number): Tensor {
    check(plain(gradient, y) && sameShape(gradient, y), "softmaxBack", gradient, y);
    return this.node("soft_max_ext_back", y.shape, [gradient, y, scale, 0]);
  }

  /** `y` is the tanh's result. */
  tanhBack(gradient: Tensor, y: Tensor): Tensor {
    return this.broadcast("mul", this.scale(this.unary("sqr", y), -1, 1), gradient);
  }

  /** q [size, queries, heads]; k and v [size, keys, kv heads]; mask f16 [keys, queries] -> [size, heads, queries]. */
  flashAttention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, scale: number): Tensor {
    const fits = q.width === k.width && sameShape(k, v) && q.shape[2] % k.shape[2] === 0 && q.shape[3] === 1;
    const masked = mask.type === "f16" && mask.width === k.shape[1] && mask.rows === q.shape[1];
    check(fits && masked && q.type === "f32" && [q, k, v].every(hasPackedRows), "flashAttention", q, k, v, mask);
    const result = this.node("flash_attn_ext", [q.width, q.shape[2], q.shape[1]], [q, k, v, mask, scale, 0, 0]);
    ggml().flash_attn_ext_set_prec(result.pointer, PRECISION_F32);
    return result;
  }

  /** Rotates [size, heads, tokens]. Frequency i is theta^(-2i / size) / divisors[i]. */
  rope(op: "rope_ext" | "rope_ext_back", x: Tensor, positions: Tensor, theta: number, divisors?: Tensor): Tensor {
    const fits = x.width % 2 === 0 && positions.type === "i32" && positions.width === x.shape[2];
    check(plain(x) && fits && (!divisors || (plain(divisors) && divisors.width === x.width / 2)), op, x, positions);
    return this.node(op, x.shape, [x, positions, divisors ?? null, x.width, ROPE_NEOX, 0, theta, 1, 0, 1, 0, 0]);
  }

  getRows(table: Tensor, rows: Tensor): Tensor {
    check(table.contiguous && table.type[0] !== "i" && picksFrom(rows, table), "getRows", table, rows);
    return this.node("get_rows", [table.width, rows.width], [table, rows]);
  }

  /** The column of each row's largest value. */
  argmax(a: Tensor): Tensor {
    check(plain(a) && isMatrix(a), "argmax", a);
    return Object.assign(this.node("argmax", [a.rows], [a], { type: "i32" }), { indexBound: a.width });
  }

  /** One value from each row of a matrix: [1, rows]. */
  pick(a: Tensor, columns: Tensor): Tensor {
    check(plain(a) && columns.size === a.rows && (columns.indexBound ?? Infinity) <= a.width, "pick", a, columns);
    const batched = [this.reshape(a, [1, a.width, a.rows]), this.reshape(columns, [1, a.rows])];
    return this.reshape(this.node("get_rows", [1, 1, a.rows], batched), [1, a.rows]);
  }

  getRowsBack(gradient: Tensor, rows: Tensor, table: Tensor): Tensor {
    const fits = gradient.width === table.width && gradient.shape[1] === rows.width && isMatrix(gradient);
    check(plain(gradient) && fits && picksFrom(rows, table), "getRowsBack", gradient, rows, table);
    return this.node("get_rows_back", table.shape, [gradient, rows, table]);
  }

  /** Writes in place, and returns a view of `table`. */
  setRows(table: Tensor, values: Tensor, rows: Tensor): Tensor {
    const fits = values.width === table.width && values.shape[1] === rows.width && isMatrix(values);
    check(plain(values) && table.contiguous && fits && picksFrom(rows, table), "setRows", table, values, rows);
    return this.node("set_rows", table.shape, [table, values, rows], { type: table.type });
  }

  concat(a: Tensor, b: Tensor, axis: 0 | 1): Tensor {
    check(plain(a, b) && a.shape.every((size, i) => i === axis || size === b.shape[i]), "concat", a, b);
    return this.node("concat", a.shape.with(axis, a.shape[axis] + b.shape[axis]), [a, b, axis]);
  }

  /** Appends rows of zeros to a matrix. */
  padRows(a: Tensor, count: number): Tensor {
    check(plain(a) && isMatrix(a) && count >= 0, "padRows", a);
    return this.node("pad", [a.width, a.shape[1] + count], [a, 0, count, 0, 0]);
  }

  cont(a: Tensor): Tensor {
    return this.node("cont", a.shape, [a], { type: a.type });
  }

  copy(from: Tensor, to: Tensor): void {
    check(from.size === to.size && from.type === to.type, "copy", from, to);
    this.node("cpy", to.shape, [from, to], { type: to.type, strides: to.strides });
  }

  reshape(a: Tensor, sizes: readonly number[]): Tensor {
    const shape = toShape(sizes);
    if (!a.contiguous || product(shape) !== a.size) check(false, `reshape to [${sizes.join()}]`, a);
    return this.node("reshape_4d", shape, [a, ...shape], { type: a.type });
  }

  /** A view of `count` columns (axis 0) or rows (axis 1) of a matrix. */
  slice(a: Tensor, axis: 0 | 1, first: number, count: number): Tensor {
    const inside = Number.isInteger(first) && first >= 0 && first + count <= a.shape[axis];
    check(a.contiguous && isMatrix(a) && TYPES[a.type].block === 1 && inside, `slice at ${first}`, a);
    const shape = toShape(a.shape.with(axis, count));
    const [element, row] = packedStrides(a.type, a.shape);
    const strides: Shape = [element, row, row * shape[1], row * shape[1]];
    const offset = first * strides[axis];
    return this.node("view_4d", shape, [a, ...shape, ...strides.slice(1), offset], { type: a.type, strides });
  }

  /** A view with two axes exchanged. */
  swap(a: Tensor, first: number, second: number): Tensor {
    const exchanged = (values: readonly number[]): number[] =>
      values.with(first, values[second]!).with(second, values[first]!);
    const strides = toShape(exchanged(a.strides));
    return this.node("permute", exchanged(a.shape), [a, ...exchanged([0, 1, 2, 3])], { type: a.type, strides });
  }

  transpose(a: Tensor): Tensor {
    return this.cont(this.swap(a, 0, 1));
  }

  /** A transposed matrix for `mulMat` alone: a view where the tuned kernel will read it, and otherwise a copy. */
  flipped(a: Tensor): Tensor {
    return this.tunedFor(a) ? this.swap(a, 0, 1) : this.transpose(a);
  }

  /** An op of the tuned kernel whose threads share out its work, through a counter that is its first source. */
  shared(op: CustomOp, sizes: readonly number[], sources: (Tensor | undefined)[]): Tensor {
    this.counter ??= this.input("i32", [1], new Int32Array(1));
    return this.custom(op, "f32", sizes, [this.counter, ...sources]);
  }

  custom(op: CustomOp, type: TensorType, sizes: readonly number[], sources: (Tensor | undefined)[]): Tensor {
    const shape = toShape(sizes);
    sources.forEach((source, i) => (sourcePointers[i] = source?.pointer ?? 0n));
    const everyThread = -1;
    const args = [TYPES[type].id, ...shape, sourcePointers, sources.length, op.function, everyThread, op.userdata];
    return this.node("custom_4d", shape, args, { type, hidden: sources });
  }

  adamW(weight: Tensor, gradient: Tensor, m: Tensor, v: Tensor, settings: Tensor): void {
    const alike = [gradient, m, v].every((t) => sameShape(t, weight));
    check(plain(weight, gradient, m, v, settings) && alike && settings.size === 7, "adamW", weight, gradient);
    ggml().set_param(weight.pointer);
    this.node("opt_step_adamw", weight.shape, [weight, gradient, m, v, settings]);
  }

  /** The kernel for an op of `native/rows.c`, if it takes operands like these. */
  tunedForRows(width: number, ...operands: Tensor[]): TunedKernel | undefined {
    return width % PANEL === 0 && plain(...operands) ? this.device.kernel.tuned : undefined;
  }

  private tunedFor(...operands: Tensor[]): TunedKernel | undefined {
    return operands.every((t) => t.type === "f32" && isMatrix(t)) ? this.device.kernel.tuned : undefined;
  }

  private product(a: Tensor, b: Tensor, factor = 1): Tensor {
    const fits = a.width === b.width && a.shape[2] === b.shape[2] && a.shape[3] === b.shape[3];
    const kernel = fits ? this.tunedFor(a, b) : undefined;
    if (kernel) return this.shared(kernel.op("product", factor), [a.shape[1], b.shape[1]], [a, b]);
    check(fits && plain(b) && hasPackedRows(a) && a.strides[1] >= a.strides[0] && a.type[0] !== "i", "mulMat", a, b);
    // Vulkan would pack it too, but rounded to f16.
    const left = this.device.kind === "vulkan" && !a.contiguous ? this.cont(a) : a;
    return this.node("mul_mat", [a.shape[1], ...b.shape.slice(1)], [left, b]);
  }
}

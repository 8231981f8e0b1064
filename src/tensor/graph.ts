import type { Device } from "./device.js";
import { type Activation, ACTIVATIONS, type TunedKernel } from "./kernel.js";
import { Ops } from "./ops.js";
import { Tape } from "./tape.js";
import { check, type Tensor } from "./tensor.js";

// gelu(x) = x σ(x (A + B x²)), the tanh form.
const GELU_A = 2 * Math.sqrt(2 / Math.PI);
const GELU_B = GELU_A * 0.044715;
/** Keeps a division by x² defined at 0, and is too small to change its result elsewhere. */
const TINY = 1e-14;
const QUICK_GELU_SLOPE = 1.702;

export interface Rotation {
  theta: number;
  /** Slows each frequency down; one value per pair of coordinates. */
  divisors?: Tensor;
}

/** Differentiable operations. The same calls build an inference graph and a training graph. */
export class Graph {
  readonly ops: Ops;
  readonly tape: Tape;
  /** Set for a pass that extends a KV cache, which must be quick for a few rows. */
  isGenerating = false;
  private readonly made = new Map<object, Map<string, unknown>>();

  constructor(device: Device, training: boolean) {
    this.ops = new Ops(device);
    this.tape = new Tape(this.ops, training);
  }

  /** Makes a form of `source` once, however many operations want it. */
  once<T>(source: object, form: string, make: () => T): T {
    const forms = this.made.get(source) ?? new Map<string, unknown>();
    if (!forms.has(form)) this.made.set(source, forms.set(form, make()));
    return forms.get(form) as T;
  }

  /** [width, rows]. */
  constant(values: Float32Array, width: number): Tensor {
    return this.ops.input("f32", [width, values.length / width], values);
  }

  indices(values: ArrayLike<number>): Tensor {
    return this.ops.indices(values);
  }

  /** `b` is repeated to the shape of `a`, here and in `mul`. */
  add(a: Tensor, b: Tensor): Tensor {
    return this.tape.record(this.ops.broadcast("add", a, b), [a, b], (gradient) => {
      this.tape.flow(b, () => this.ops.sumTo(gradient, b));
      this.tape.flow(a, () => gradient);
    });
  }

  mul(a: Tensor, b: Tensor): Tensor {
    return this.tape.record(this.ops.broadcast("mul", a, b), [a, b], (gradient) => {
      this.tape.flow(b, () => this.ops.sumTo(this.ops.broadcast("mul", gradient, a), b));
      this.tape.flow(a, () => this.ops.broadcast("mul", gradient, b));
    });
  }

  /** a bᵀ in PyTorch's terms: [K, N], [K, M] -> [M, N]. */
  matmul(a: Tensor, b: Tensor): Tensor {
    const transposed = (t: Tensor): Tensor => this.once(t, "transposed", () => this.ops.flipped(t));
    return this.tape.record(this.ops.mulMat(b, a), [a, b], (gradient) => {
      this.tape.flow(b, () => this.ops.mulMat(transposed(a), this.ops.flipped(gradient)));
      this.tape.flow(a, () => this.ops.mulMat(transposed(b), gradient));
    });
  }

  rmsNorm(x: Tensor, weight: Tensor, epsilon: number): Tensor {
    return this.norm(x, weight, undefined, epsilon, false);
  }

  layerNorm(x: Tensor, weight: Tensor, bias: Tensor | undefined, epsilon: number): Tensor {
    return this.norm(x, weight, bias, epsilon, true);
  }

  scale(x: Tensor, factor: number, bias = 0): Tensor {
    return this.tape.record(this.ops.scale(x, factor, bias), [x], (gradient) =>
      this.tape.flow(x, () => this.ops.scale(gradient, factor)),
    );
  }

  /** f(x), or f(x) · factor. */
  activate(x: Tensor, activation: Activation, factor?: Tensor): Tensor {
    if (activation === "silu" && factor) return this.swiglu(x, factor);
    const y = this[activation](x);
    return factor ? this.mul(y, factor) : y;
  }

  silu(x: Tensor): Tensor {
    return this.tape.record(this.tunedActivation(x, "silu") ?? this.ops.unary("silu", x), [x], (gradient) =>
      this.tape.flow(x, () => this.ops.binary("silu_back", gradient, x)),
    );
  }

  /** x σ(1.702 x). */
  quickGelu(x: Tensor): Tensor {
    return this.scale(this.silu(this.scale(x, QUICK_GELU_SLOPE)), 1 / QUICK_GELU_SLOPE);
  }

  /** silu(gate) · value. */
  swiglu(gate: Tensor, value: Tensor): Tensor {
    const { ops, tape } = this;
    const y = this.tunedActivation(gate, "silu", value) ?? ops.binary("swiglu_split", gate, value);
    return tape.record(y, [gate, value], (gradient) => {
      const kernel = ops.tunedForRows(gate.width, gate, value, gradient);
      if (!kernel) {
        tape.flow(value, () => ops.binary("swiglu_split", gate, gradient));
        tape.flow(gate, () => ops.binary("silu_back", ops.broadcast("mul", gradient, value), gate));
        return;
      }
      const both = ops.custom(kernel.op("swiglu_back"), "f32", [gate.width, 2 * gate.rows], [gate, value, gradient]);
      for (const [i, input] of [gate, value].entries())
        tape.flow(input, () => ops.reshape(ops.slice(both, 1, i * gate.rows, gate.rows), gate.shape));
    });
  }

  /** ggml's own goes through an f16 table. Here gelu(x) = silu(z) / p, with p = A + B x² and z = x p. */
  gelu(x: Tensor): Tensor {
    const { ops } = this;
    const slope = (): Tensor => ops.scale(ops.unary("sqr", x), GELU_B, GELU_A);
    const times = (a: Tensor, b: Tensor): Tensor => ops.broadcast("mul", a, b);
    const fromSlope = (p: Tensor): Tensor => ops.broadcast("div", ops.unary("silu", times(x, p)), p);
    const y = this.tunedActivation(x, "gelu") ?? fromSlope(slope());
    // dy/dx = (silu'(z) (3p - 2A) - 2B x y) / p
    return this.tape.record(y, [x], (gradient) =>
      this.tape.flow(x, () => {
        const p = slope();
        const first = ops.binary("silu_back", ops.scale(p, 3, -2 * GELU_A), times(x, p));
        const difference = ops.broadcast("add", first, ops.scale(times(x, y), -2 * GELU_B));
        return times(ops.broadcast("div", difference, p), gradient);
      }),
    );
  }

  /** The exact form, x Φ(x). */
  geluErf(x: Tensor): Tensor {
    const { ops } = this;
    const y = this.tunedActivation(x, "geluErf") ?? ops.unary("gelu_erf", x);
    // dy/dx = Φ(x) + x φ(x). ggml has no erf, so Φ(x) = x y / x², which is ½ at 0.
    return this.tape.record(y, [x], (gradient) =>
      this.tape.flow(x, () => {
        const squares = ops.unary("sqr", x);
        const above = ops.scale(ops.broadcast("mul", x, y), 1, TINY / 2);
        const cumulative = ops.broadcast("div", above, ops.scale(squares, 1, TINY));
        const density = ops.unary("exp", ops.scale(squares, -0.5, -0.5 * Math.log(2 * Math.PI)));
        return ops.broadcast("mul", ops.broadcast("add", cumulative, ops.broadcast("mul", x, density)), gradient);
      }),
    );
  }

  tanh(x: Tensor): Tensor {
    const { ops } = this;
    const y = ops.unary("tanh", x);
    return this.tape.record(y, [x], (gradient) => this.tape.flow(x, () => ops.tanhBack(gradient, y)));
  }

  /** The mean of each run of rows, for runs of these lengths: [width, rows] -> [width, runs]. */
  meanOfRuns(x: Tensor, lengths: readonly number[]): Tensor {
    const { ops } = this;
    let end = 0;
    const means = lengths
      .map((length) => ops.reduce("mean", ops.transpose(ops.slice(x, 1, (end += length) - length, length))))
      .map((mean) => ops.reshape(mean, [x.width, 1]))
      .reduce((above, below) => ops.concat(above, below, 1));
    return this.tape.record(means, [x], (gradient) =>
      this.tape.flow(x, () => {
        const shares = ops.broadcast("div", gradient, this.constant(Float32Array.from(lengths), 1));
        return ops.getRows(shares, this.indices(lengths.flatMap((length, run) => Array<number>(length).fill(run))));
      }),
    );
  }

  /** x is [head size, heads, tokens]. */
  rope(x: Tensor, positions: Tensor, { theta, divisors }: Rotation): Tensor {
    const { ops } = this;
    const kernel = positions.width === x.shape[2] && x.shape[3] === 1 ? ops.tunedForRows(x.width / 2, x) : undefined;
    // Turning pairs of (1, 0) gives the cosines and the sines, which all layers share.
    const angles = (): Tensor => {
      const pairs = new Float32Array(x.width * positions.width);
      for (let at = 0; at < pairs.length; at += x.width) pairs.fill(1, at, at + x.width / 2);
      return ops.rope("rope_ext", this.splitHeads(this.constant(pairs, x.width), x.width), positions, theta, divisors);
    };
    const turn = (t: Tensor, direction: 1 | -1): Tensor => {
      if (!kernel) return ops.rope(direction > 0 ? "rope_ext" : "rope_ext_back", t, positions, theta, divisors);
      const table = this.once(divisors ?? positions, `angles ${positions.pointer} ${x.width} ${theta}`, angles);
      return ops.custom(kernel.op("rope", direction), "f32", x.shape, [t, table]);
    };
    return this.tape.record(turn(x, 1), [x], (gradient) => this.tape.flow(x, () => turn(gradient, -1)));
  }

  /** Picks rows of a matrix. */
  rows(table: Tensor, indices: Tensor): Tensor {
    return this.tape.record(this.ops.getRows(table, indices), [table], (gradient) =>
      this.tape.flow(table, () => this.ops.getRowsBack(gradient, indices, table)),
    );
  }

  reshape(x: Tensor, sizes: readonly number[]): Tensor {
    return this.tape.record(this.ops.reshape(x, sizes), [x], (gradient) =>
      this.tape.flow(x, () => this.ops.reshape(gradient, x.shape)),
    );
  }

  /** [heads · size, tokens] -> [size, heads, tokens]. */
  splitHeads(x: Tensor, size: number): Tensor {
    return this.reshape(x, [size, x.width / size, x.rows]);
  }

  /** Cuts a matrix into equal groups of columns. */
  splitColumns(x: Tensor, count: number): Tensor[] {
    const width = x.width / count;
    check(Number.isInteger(width), `split into ${count}`, x);
    const parts = Array.from({ length: count }, (_, part) => this.ops.cont(this.ops.slice(x, 0, part * width, width)));
    this.tape.recordAll(parts, [x], (gradients) =>
      this.tape.flow(x, () =>
        gradients
          .map((gradient, part) => gradient ?? this.ops.unary("fill", parts[part]!, 0))
          .reduce((left, right) => this.ops.concat(left, right, 0)),
      ),
    );
    return parts;
  }

  private tunedActivation(x: Tensor, activation: Activation, factor?: Tensor): Tensor | undefined {
    const kernel = this.ops.tunedForRows(x.width, x, factor ?? x);
    if (!kernel || (factor && factor.shape.join() !== x.shape.join())) return undefined;
    return this.ops.custom(kernel.op("activate", 0, ACTIVATIONS[activation]), "f32", x.shape, [x, factor]);
  }

  private norm(x: Tensor, weight: Tensor, bias: Tensor | undefined, epsilon: number, isCentred: boolean): Tensor {
    const { ops, tape } = this;
    const vectors = bias ? [weight, bias] : [weight];
    const kernel = epsilon >= 0 ? ops.tunedForRows(x.width, x, ...vectors) : undefined;
    const tuned = (kernel: TunedKernel, factor: Tensor, offset?: Tensor): Tensor => {
      const run = (name: "norm" | "norm_back", ...sources: (Tensor | undefined)[]): Tensor =>
        ops.custom(kernel.op(name, epsilon, Number(isCentred)), "f32", x.shape, [x, factor, ...sources]);
      return tape.record(run("norm", offset), [x], (gradient) =>
        tape.flowOnto(x, (earlier) => run("norm_back", gradient, earlier)),
      );
    };
    const isFrozen = vectors.every((vector) => vector.size === x.width && !tape.needsGradient(vector));
    if (kernel && isFrozen) return tuned(kernel, weight, bias);

    const centred = (t: Tensor): Tensor => (isCentred ? ops.broadcast("sub", t, ops.reduce("mean", t)) : t);
    const ones = (): Tensor => this.constant(new Float32Array(x.width).fill(1), x.width);
    // With the kernel here too, training gives the bits that evaluation does.
    // Without it, norm(x) = rms_norm(centred(x)), and centring is its own transpose.
    const unit = kernel
      ? tuned(kernel, this.once(this, `ones ${x.width}`, ones))
      : tape.record(ops.unary(isCentred ? "norm" : "rms_norm", x, epsilon), [x], (gradient) =>
          tape.flow(x, () => centred(ops.binary("rms_norm_back", gradient, centred(x), epsilon))),
        );
    const scaled = this.mul(unit, weight);
    return bias ? this.add(scaled, bias) : scaled;
  }
}

import { sum } from "../base/numbers.js";
import type { Device } from "./device.js";
import { evaluate } from "./run.js";
import { Storage } from "./storage.js";
import type { Tensor } from "./tensor.js";

const BETA1 = 0.9;
const BETA2 = 0.999;
const EPSILON = 1e-8;

interface Slot {
  weight: Tensor;
  gradient: Tensor;
  m: Tensor;
  v: Tensor;
}

/** PyTorch's AdamW. While it lives, its parameters are the ones that training graphs find gradients for. */
export class AdamW implements AsyncDisposable {
  /** The weights and both moments: all that a run needs in order to resume. */
  readonly state = new Map<string, Tensor>();
  private readonly storage: Storage;
  private readonly slots: Slot[];

  constructor(
    private readonly device: Device,
    parameters: ReadonlyMap<string, Tensor>,
  ) {
    this.storage = new Storage(device);
    this.slots = [...parameters].map(([name, weight]) => {
      const zeros = (): Tensor => this.storage.zeros("f32", weight.shape);
      const slot = { weight, gradient: (weight.gradient = zeros()), m: zeros(), v: zeros() };
      this.state.set(`weight/${name}`, weight).set(`m/${name}`, slot.m).set(`v/${name}`, slot.v);
      return slot;
    });
  }

  async gradientNorm(): Promise<number> {
    const squares = await evaluate(this.device, ({ ops }) =>
      this.slots.map(({ gradient }) => ops.reduce("sum", ops.unary("sqr", gradient))),
    );
    return Math.sqrt(sum(squares.map((square) => square[0]!)));
  }

  /** Applies the gradients, times `gradientScale`, and clears them. `step` counts from 1. */
  async step(step: number, rate: number, weightDecay: number, gradientScale: number): Promise<void> {
    const corrections = [1 / (1 - BETA1 ** step), 1 / (1 - BETA2 ** step)];
    await evaluate(this.device, (g) => {
      const settings = g.constant(Float32Array.of(rate, BETA1, BETA2, EPSILON, weightDecay, ...corrections), 7);
      for (const { weight, gradient, m, v } of this.slots) {
        g.ops.adamW(weight, gradientScale === 1 ? gradient : g.ops.scale(gradient, gradientScale), m, v, settings);
        g.ops.unary("fill_inplace", gradient, 0);
      }
      return [];
    });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.storage[Symbol.asyncDispose]();
    for (const { weight } of this.slots) weight.gradient = undefined;
  }
}

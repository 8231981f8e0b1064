import { sum } from "../base/numbers.js";
import { Owned } from "../base/owned.js";
import type { Device } from "./device.js";
import { evaluate } from "./run.js";
import { Storage } from "./storage.js";
import type { Tensor } from "./tensor.js";

const BETA1 = 0.9;
const BETA2 = 0.999;
const EPSILON = 1e-8;
/** Biases and norms, as in transformers' Trainer. */
const NEVER_DECAYS = /\.bias$|(norm|ln_\w+)\.weight$/i;

interface Slot {
  weight: Tensor;
  gradient: Tensor;
  m: Tensor;
  v: Tensor;
  decays: boolean;
}

/** PyTorch's AdamW. While it lives, its parameters are the ones that training graphs find gradients for. */
export class AdamW implements AsyncDisposable {
  /** The weights and both moments: all that a run needs in order to resume. */
  readonly state = new Map<string, Tensor>();
  private readonly slots: Slot[] = [];
  private readonly storage: Storage;

  private constructor(private readonly device: Device) {
    this.storage = new Storage(device);
  }

  static async create(device: Device, parameters: ReadonlyMap<string, Tensor>): Promise<AdamW> {
    await using owned = new Owned();
    const optimiser = owned.add(new AdamW(device));
    for (const [name, weight] of parameters) {
      const zeros = (): Tensor => optimiser.storage.zeros("f32", weight.shape);
      const slot = { weight, gradient: zeros(), m: zeros(), v: zeros(), decays: !NEVER_DECAYS.test(name) };
      weight.gradient = slot.gradient;
      optimiser.slots.push(slot);
      optimiser.state.set(`weight/${name}`, weight).set(`m/${name}`, slot.m).set(`v/${name}`, slot.v);
    }
    owned.move();
    return optimiser;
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
      const withDecay = (decay: number): Tensor =>
        g.constant(Float32Array.of(rate, BETA1, BETA2, EPSILON, decay, ...corrections), 7);
      const [decaying, steady] = [withDecay(weightDecay), withDecay(0)];
      for (const { weight, gradient, m, v, decays } of this.slots) {
        const settings = decays ? decaying : steady;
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

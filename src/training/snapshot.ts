import type { Storage } from "../tensor/storage.js";
import type { Tensor } from "../tensor/tensor.js";

/** A copy of the trained weights, to go back to. */
export class Snapshot {
  /** Goes into a trainer's state, so that the copy resumes with the optimiser. */
  readonly state = new Map<string, Tensor>();
  private readonly copies: { weight: Tensor; copy: Tensor }[] = [];

  constructor(storage: Storage, parameters: ReadonlyMap<string, Tensor>) {
    for (const [name, weight] of parameters) {
      const copy = storage.zeros("f32", weight.shape);
      this.copies.push({ weight, copy });
      this.state.set(`best/${name}`, copy);
    }
  }

  take(): void {
    for (const { weight, copy } of this.copies) copy.write(weight.read());
  }

  restore(): void {
    for (const { weight, copy } of this.copies) weight.write(copy.read());
  }
}

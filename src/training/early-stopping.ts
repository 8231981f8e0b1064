import type { Storage } from "../tensor/storage.js";
import type { Tensor } from "../tensor/tensor.js";
import { Snapshot } from "./snapshot.js";

/** A higher score is better. Between equal scores, a loss that is lower by `LEAST_GAIN` of itself is. */
export interface Merit {
  score: number;
  loss: number;
}

const LEAST_GAIN = 0.01;

/** Keeps the best weights so far, and counts the evaluations since. */
export class EarlyStopping {
  /** All that it knows is in these tensors, so it resumes with the optimiser, from the same file. */
  readonly state: ReadonlyMap<string, Tensor>;
  private readonly record: Tensor;
  private readonly snapshot: Snapshot;

  constructor(
    storage: Storage,
    name: string,
    parameters: ReadonlyMap<string, Tensor>,
    private readonly patience: number,
  ) {
    this.record = storage.zeros("f32", [4]);
    this.snapshot = new Snapshot(storage, parameters);
    this.state = new Map([[`stopping/${name}`, this.record], ...this.snapshot.state]);
  }

  /** `step` is 0 before the first evaluation. */
  get best(): Merit & { step: number; misses: number } {
    const [step = 0, misses = 0, score = 0, loss = 0] = this.record.read();
    return { step, misses, score, loss };
  }

  get hasStopped(): boolean {
    return this.best.misses >= this.patience;
  }

  /** `merit` is that of the weights as they are now. */
  consider(step: number, { score, loss }: Merit): void {
    const { best } = this;
    const lead = Math.fround(score) - best.score;
    const isBetter = best.step === 0 || lead > 0 || (lead === 0 && loss < best.loss * (1 - LEAST_GAIN));
    const record = isBetter ? [step, 0, score, loss] : [best.step, best.misses + 1, best.score, best.loss];
    this.record.write(Float32Array.from(record));
    if (isBetter) this.snapshot.take();
  }

  /** Puts the best weights back, if there has been an evaluation. */
  restore(): void {
    if (this.best.step > 0) this.snapshot.restore();
  }
}

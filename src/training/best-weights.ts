import { sum } from "../base/numbers.js";
import { standardDeviation } from "../stats/correlation.js";
import type { Storage } from "../tensor/storage.js";
import type { Tensor } from "../tensor/tensor.js";
import { Snapshot } from "./snapshot.js";

/** Validations in a row that must be worse before a run stops. */
const PATIENCE = 3;

/**
 * Chooses a run's weights by the one-standard-error rule: it keeps the latest whose validation loss is within a standard
 * error of the lowest so far. The lowest alone would often be an early one that was lucky on a few dozen prompts.
 */
export class BestWeights {
  readonly state: ReadonlyMap<string, Tensor>;
  /** `lowest` has each prompt's share of the lowest loss. `step` is that of the kept weights. */
  readonly memo = { step: 0, lowest: [] as number[] };
  private readonly snapshot: Snapshot;

  constructor(
    storage: Storage,
    parameters: ReadonlyMap<string, Tensor>,
    /** Steps between validations. */
    readonly every: number,
  ) {
    this.snapshot = new Snapshot(storage, parameters);
    this.state = this.snapshot.state;
  }

  /** Takes each prompt's share of the loss of the weights as they are. A step that is given twice changes nothing. */
  consider(step: number, losses: number[]): void {
    const { memo } = this;
    const excess = losses.map((loss, i) => loss - (memo.lowest[i] ?? Infinity));
    if (sum(excess) < 0) memo.lowest = losses;
    else if (sum(excess) > standardDeviation(excess) * Math.sqrt(excess.length)) return;
    memo.step = step;
    this.snapshot.take();
  }

  /** A run gets one more validation to beat its starting weights, since its rate is then at its highest. */
  isPast(step: number): boolean {
    return step - Math.max(this.memo.step, this.every) >= PATIENCE * this.every;
  }

  restore(): void {
    this.snapshot.restore();
  }
}

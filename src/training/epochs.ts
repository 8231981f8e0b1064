import { Random } from "../base/random.js";

/** Batches in an order that is drawn anew for each epoch, and follows from the step alone. */
export class Epochs<Example> {
  readonly stepsPerEpoch: number;
  private dealt?: { epoch: number; examples: Example[] };

  constructor(
    private readonly examples: readonly Example[],
    private readonly batchSize: number,
    private readonly seed: number,
    private readonly label = "epoch",
  ) {
    this.stepsPerEpoch = Math.ceil(examples.length / batchSize);
  }

  batchAt(step: number): Example[] {
    const epoch = Math.floor(step / this.stepsPerEpoch);
    if (this.dealt?.epoch !== epoch)
      this.dealt = { epoch, examples: new Random(this.seed, this.label, epoch).shuffled(this.examples) };
    const first = (step % this.stepsPerEpoch) * this.batchSize;
    return this.dealt.examples.slice(first, first + this.batchSize);
  }
}

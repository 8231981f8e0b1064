import type { Ops } from "./ops.js";
import { check, type Tensor } from "./tensor.js";

/** Reverse-mode differentiation. The backward pass is more nodes of the same graph. */
export class Tape {
  private readonly steps: (() => void)[] = [];
  private readonly tracked = new Set<Tensor>();
  private readonly gradients = new Map<Tensor, Tensor>();

  constructor(
    private readonly ops: Ops,
    readonly isRecording: boolean,
  ) {}

  needsGradient(tensor: Tensor | undefined): boolean {
    return this.isRecording && tensor !== undefined && (tensor.gradient !== undefined || this.tracked.has(tensor));
  }

  /** `backward` gets the gradient of `output` and passes it on through `flow`. */
  record(output: Tensor, inputs: (Tensor | undefined)[], backward: (gradient: Tensor) => void): Tensor {
    this.recordAll([output], inputs, ([gradient]) => backward(gradient!));
    return output;
  }

  /** For an op with several outputs. One that nothing used has no gradient. */
  recordAll(
    outputs: Tensor[],
    inputs: (Tensor | undefined)[],
    backward: (gradients: (Tensor | undefined)[]) => void,
  ): void {
    if (!inputs.some((input) => this.needsGradient(input))) return;
    for (const output of outputs) this.tracked.add(output);
    this.steps.push(() => {
      const gradients = outputs.map((output) => this.gradients.get(output));
      if (gradients.some(Boolean)) backward(gradients);
    });
  }

  /** Adds to the gradient of `tensor`. `gradient` is called only if it is needed, since every node made will run. */
  flow(tensor: Tensor, gradient: () => Tensor): void {
    if (!this.needsGradient(tensor)) return;
    if (tensor.gradient) {
      // Adding at once frees the memory of a parameter's gradient at once.
      this.ops.broadcast("add_inplace", tensor.gradient, gradient());
      return;
    }
    const [earlier, own] = [this.gradients.get(tensor), gradient()];
    // The tuned kernel's ops read it unchecked.
    check(own.type === "f32" && own.contiguous && own.size === tensor.size, "gradient", own, tensor);
    this.gradients.set(tensor, earlier ? this.ops.broadcast("add", earlier, own) : own);
  }

  /** `flow` for an op that can add the gradient so far as it writes its own. */
  flowOnto(tensor: Tensor, gradient: (earlier?: Tensor) => Tensor): void {
    const earlier = this.gradients.get(tensor);
    if (earlier) this.gradients.set(tensor, gradient(earlier));
    else this.flow(tensor, gradient);
  }

  backward(output: Tensor, gradient: Tensor): void {
    this.ops.inBackwardPass = true;
    this.flow(output, () => gradient);
    for (const step of this.steps.splice(0).reverse()) step();
  }
}

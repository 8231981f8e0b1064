import { atOnce, inSlices, type Steps } from "../base/steps.js";
import type { Device } from "./device.js";
import { Graph } from "./graph.js";
import { check, type Tensor } from "./tensor.js";

function withGraph<T>(device: Device, training: boolean, use: (g: Graph) => Promise<T>): Promise<T> {
  return device.turns.take(async () => {
    const g = new Graph(device, training);
    try {
      return await use(g);
    } finally {
      g.ops.free();
    }
  });
}

/** Builds a graph, runs it, and reads the tensors that `build` returns. */
export function evaluate(device: Device, build: (g: Graph) => Tensor[] | Steps<Tensor[]>): Promise<Float32Array[]> {
  return withGraph(device, false, async (g) => {
    const built = build(g);
    const outputs = (Array.isArray(built) ? built : await inSlices(built)).map((tensor) => g.ops.keep(tensor));
    await inSlices(g.ops.allocate());
    await g.ops.compute();
    return outputs.map((tensor) => tensor.read());
  });
}

/**
 * A graph that runs many times. Each run reads its inputs afresh from the arrays that `build` gave, so the caller
 * changes those in place, and must keep any row indices among them in range.
 */
export class KeptGraph implements AsyncDisposable {
  private kept?: { g: Graph; outputs?: Tensor[]; releases?: number };

  constructor(
    private readonly device: Device,
    private readonly build: (g: Graph) => Tensor[],
  ) {}

  /** An output that has a room is read into it. */
  run(rooms: readonly (Float32Array | undefined)[] = []): Promise<Float32Array[]> {
    return this.device.turns.take(async () => {
      // Its nodes hold addresses, so it is built again once any of the device's memory has been freed.
      if (this.kept?.releases === this.device.releases) this.kept.g.ops.uploadInputs();
      else await this.rebuild();
      const { g, outputs } = this.kept!;
      await g.ops.compute();
      return outputs!.map((tensor, i) => tensor.read(rooms[i]));
    });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.device.turns.take(() => {
      this.kept?.g.ops.free();
      this.kept = undefined;
    });
  }

  private async rebuild(): Promise<void> {
    this.kept?.g.ops.free();
    const { g } = (this.kept = { g: new Graph(this.device, false) });
    const outputs = this.build(g).map((tensor) => g.ops.keep(tensor));
    await inSlices(g.ops.allocate());
    this.kept = { g, outputs, releases: this.device.releases };
  }
}

/**
 * Adds the gradient of a loss to every trained parameter. The graph pauses after its forward half, and `lossGradient`
 * turns the output's values into dL/d(output). So a loss is a plain function, and costs no second forward pass.
 */
export function backpropagate(
  device: Device,
  build: (g: Graph) => Tensor,
  lossGradient: (values: Float32Array) => Float32Array,
): Promise<void> {
  return withGraph(device, true, async (g) => {
    const result = build(g);
    const output = g.ops.keep(result);
    const pause = g.ops.count;
    const seed = g.ops.input("f32", result.shape);
    g.tape.backward(result, seed);
    atOnce(g.ops.allocate());
    await g.ops.compute(0, pause);
    const gradient = lossGradient(output.read());
    check(gradient.length === seed.size, `gradient of ${gradient.length} values`, seed);
    seed.write(gradient);
    await g.ops.compute(pause);
  });
}

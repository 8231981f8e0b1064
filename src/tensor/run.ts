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
 * Adds the gradient of a loss to every trained parameter. The graph pauses after its forward half, and `slope` turns
 * the output's values into dL/d(output). So a loss is a plain function of numbers, and costs no second forward pass.
 */
export function backpropagate(
  device: Device,
  build: (g: Graph) => Tensor,
  slope: (values: Float32Array) => Float32Array,
): Promise<void> {
  return withGraph(device, true, async (g) => {
    const result = build(g);
    const output = g.ops.keep(result);
    const pause = g.ops.count;
    const seed = g.ops.input("f32", result.shape);
    g.tape.backward(result, seed);
    atOnce(g.ops.allocate());
    await g.ops.compute(0, pause);
    const gradient = slope(output.read());
    check(gradient.length === seed.size, `gradient of ${gradient.length} values`, seed);
    seed.write(gradient);
    await g.ops.compute(pause);
  });
}

import { range } from "../base/numbers.js";
import type { Graph } from "./graph.js";
import { linear, linearBackward, type Matrix } from "./linear.js";
import { Tensor } from "./tensor.js";

/** The most logits that exist at once. */
export const CHUNK_LOGITS = 2 ** 23;

/**
 * For each row of `states`, with z = W · state / temperature: ln softmax(z)[target], and z[target] - max z, which is 0
 * where the target is the likeliest token. Gives [2, rows]; only the first value has a gradient. With `cap`,
 * W · state is first bent to cap · tanh(W · state / cap).
 *
 * Logits are made a chunk of rows at a time, and made again in the backward pass, so memory does not grow with
 * vocabulary × rows.
 */
export function targetLogProbabilities(
  g: Graph,
  states: Tensor,
  weight: Matrix,
  targets: Int32Array,
  temperature: number,
  cap?: number,
): Tensor {
  const { ops, tape } = g;
  const vocabulary = weight instanceof Tensor ? weight.rows : weight.forward.outputs;
  const size = Math.max(1, Math.floor(CHUNK_LOGITS / vocabulary));
  const inputScale = 1 / (cap ?? temperature);
  const logitsOf = (x: Tensor): { z: Tensor; back: (dz: Tensor) => Tensor } => {
    const product = linear(g, x, weight);
    if (!cap) return { z: product, back: (dz) => dz };
    const squashed = ops.unary("tanh", product);
    const bound = cap / temperature;
    return { z: ops.scale(squashed, bound), back: (dz) => ops.tanhBack(ops.scale(dz, bound), squashed) };
  };
  const overChunks = (make: (x: Tensor, ids: Int32Array, first: number) => Tensor): Tensor =>
    range(Math.ceil(targets.length / size))
      .map((chunk) => {
        const ids = targets.subarray(chunk * size, (chunk + 1) * size);
        return make(ops.scale(ops.slice(states, 1, chunk * size, ids.length), inputScale), ids, chunk * size);
      })
      .reduce((above, below) => ops.concat(above, below, 1));

  const result = overChunks((x, ids) => {
    const { z } = logitsOf(x);
    const best = ops.argmax(z);
    const gap = ops.broadcast("sub", ops.pick(z, g.indices(ids)), ops.pick(z, best));
    // ln p(target) = gap + ln p(best), and p(best) cannot underflow.
    return ops.concat(ops.broadcast("add", gap, ops.unary("log", ops.pick(ops.unary("soft_max", z), best))), gap, 0);
  });

  return tape.record(result, [states, weight instanceof Tensor ? weight : undefined], (gradient) => {
    const upstream = ops.cont(ops.slice(gradient, 0, 0, 1));
    const stateGradient = overChunks((x, ids, first) => {
      // dL/dz = dL/d(log p) · (onehot - p)
      const dLogP = ops.slice(upstream, 1, first, ids.length);
      const { z, back } = logitsOf(x);
      const dz = ops.broadcast("mul", ops.unary("soft_max", z), ops.scale(dLogP, -1));
      const atTargets = ops.broadcast("add", ops.pick(dz, g.indices(ids)), dLogP);
      const places = g.indices(ids.map((id, row) => row * vocabulary + id));
      const whole = ops.reshape(ops.setRows(ops.reshape(dz, [1, dz.size]), atTargets, places), dz.shape);
      return ops.scale(linearBackward(g, x, weight, back(whole)), inputScale);
    });
    tape.flow(states, () => stateGradient);
  });
}

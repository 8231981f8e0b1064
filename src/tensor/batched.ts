import type { Graph } from "./graph.js";
import type { Tensor } from "./tensor.js";

// Differentiable operations on a batch of sets, [width, members, sets], each set with a vector or weights of its own.

const perSet = ({ ops }: Graph, t: Tensor): Tensor => ops.reshape(t, [t.width, 1, t.rows]);

function dotsOf(g: Graph, sets: Tensor, vectors: Tensor): Tensor {
  return g.ops.reshape(g.ops.mulMat(sets, perSet(g, vectors)), [sets.shape[1], sets.shape[2]]);
}

function sumsOf(g: Graph, sets: Tensor, weights: Tensor): Tensor {
  const { ops } = g;
  // Not every GPU back end has the outer product, which spares the transposition.
  const sums = ops.device.isCpu
    ? ops.outProd(sets, ops.reshape(weights, [1, weights.width, weights.rows]))
    : ops.mulMat(ops.transpose(sets), perSet(g, weights));
  return ops.reshape(sums, [sets.width, sets.shape[2]]);
}

const outerOf = (g: Graph, vectors: Tensor, weights: Tensor): Tensor =>
  g.ops.outProd(perSet(g, vectors), perSet(g, weights));

/** Each member's dot product with its set's vector: [width, members, sets], [width, sets] -> [members, sets]. */
export function memberDots(g: Graph, sets: Tensor, vectors: Tensor): Tensor {
  return g.tape.record(dotsOf(g, sets, vectors), [sets, vectors], (gradient) => {
    g.tape.flow(vectors, () => sumsOf(g, sets, gradient));
    g.tape.flow(sets, () => outerOf(g, vectors, gradient));
  });
}

/** Each set's weighted sum: [width, members, sets], [members, sets] -> [width, sets]. */
export function memberSums(g: Graph, sets: Tensor, weights: Tensor): Tensor {
  return g.tape.record(sumsOf(g, sets, weights), [sets, weights], (gradient) => {
    g.tape.flow(weights, () => dotsOf(g, sets, gradient));
    g.tape.flow(sets, () => outerOf(g, gradient, weights));
  });
}

/** softmax(scale · x + mask) over each row. */
export function softmaxRows({ ops, tape }: Graph, x: Tensor, mask: Tensor, scale: number): Tensor {
  const y = ops.softmax(x, mask, scale);
  return tape.record(y, [x], (gradient) => tape.flow(x, () => ops.softmaxBack(gradient, y, scale)));
}

/** Scales each row to the norm √width. One whose norm is well below `floor` is divided by `floor` in its place. */
export function rmsRows({ ops, tape }: Graph, x: Tensor, floor: number): Tensor {
  const epsilon = floor ** 2 / x.width;
  return tape.record(ops.unary("rms_norm", x, epsilon), [x], (gradient) =>
    tape.flow(x, () => ops.binary("rms_norm_back", gradient, x, epsilon)),
  );
}

/** x W in PyTorch's terms, without transposing W on the CPU: [M, N], [K, M] -> [K, N]. */
function timesOf({ ops }: Graph, x: Tensor, w: Tensor): Tensor {
  return ops.device.isCpu ? ops.outProd(w, ops.transpose(x)) : ops.mulMat(ops.transpose(w), x);
}

/** x W. */
export function times(g: Graph, x: Tensor, w: Tensor): Tensor {
  return g.tape.record(timesOf(g, x, w), [x, w], (gradient) => {
    g.tape.flow(w, () => g.ops.outProd(gradient, x));
    g.tape.flow(x, () => g.ops.mulMat(w, gradient));
  });
}

/** x Wᵀ, as `Graph.matmul` gives it. Its backward pass transposes no weight, which pays where x has few rows. */
export function timesTransposed(g: Graph, x: Tensor, w: Tensor): Tensor {
  return g.tape.record(g.ops.mulMat(w, x), [x, w], (gradient) => {
    g.tape.flow(w, () => g.ops.outProd(x, gradient));
    g.tape.flow(x, () => timesOf(g, gradient, w));
  });
}

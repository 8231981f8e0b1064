import fc from "fast-check";
import { expect } from "vitest";
import { range } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { planAttention } from "../../src/inference/attention-blocks.js";
import { AdamW } from "../../src/tensor/adamw.js";
import { DecodingAttention } from "../../src/tensor/attention/decoding.js";
import { tunedAttention } from "../../src/tensor/attention/tiles.js";
import { attention } from "../../src/tensor/attention/attention.js";
import { Device } from "../../src/tensor/device.js";
import { backpropagate, evaluate } from "../../src/tensor/run.js";
import { Storage } from "../../src/tensor/storage.js";
import { convert } from "../../src/tensor/tensor.js";
import { largestDifference } from "./engine.js";

export const anyTree = fc.record({
  tokens: fc.oneof(fc.integer({ min: 1, max: 20 }), fc.integer({ min: 60, max: 90 })),
  size: fc.constantFrom(6, 8, 24, 64),
  kvHeads: fc.integer({ min: 1, max: 3 }),
  group: fc.integer({ min: 1, max: 3 }),
  branching: fc.constantFrom(0, 0.05, 0.7),
  window: fc.constantFrom(Infinity, Infinity, 0, 3, 20),
  cap: fc.constantFrom(undefined, undefined, 1.5, 50),
  seed: fc.nat(),
});
export const TREE = { tokens: 70, size: 24, kvHeads: 2, group: 3, branching: 0.05, seed: 1 };

/** Keys and values are multiples of 1/64, which f16 holds exactly. */
export function problemOf(shape) {
  const { tokens, size, kvHeads, group, branching, window = Infinity, seed } = shape;
  const random = new Random(seed);
  const parentOf = Int32Array.from(
    range(tokens),
    (row) => (random.uniform() < branching ? random.below(row + 1) : row) - 1,
  );
  const branchOf = (row) => (row < 0 ? [] : [...branchOf(parentOf[row]), row]);
  const depths = Int32Array.from(range(tokens), (row) => branchOf(row).length - 1);
  const branches = range(tokens).map((row) => branchOf(row).slice(-window - 1));
  const blocks = [...planAttention(Int32Array.from(range(tokens)), depths, parentOf, window)];
  const draw = (heads) => new Float32Array(tokens * heads * size).map(() => Math.round(64 * random.normal()) / 64);
  const heads = kvHeads * group;
  return {
    ...shape,
    heads,
    parentOf,
    branches,
    blocks,
    q: draw(heads),
    k: draw(kvHeads),
    v: draw(kvHeads),
    dy: draw(heads),
  };
}

function inFloat64({ size, heads, kvHeads, group, branches, cap, q, k, v, dy }) {
  const [y, dq, dk, dv] = [q, q, k, v].map(({ length }) => new Float64Array(length));
  const dot = (a, i, b, j) => {
    let total = 0;
    for (let d = 0; d < size; d++) total += a[i + d] * b[j + d];
    return total;
  };
  for (const [row, branch] of branches.entries()) {
    for (const head of range(heads)) {
      const at = (row * heads + head) * size;
      const keys = branch.map((key) => (key * kvHeads + Math.floor(head / group)) * size);
      const scores = keys.map((key) => dot(q, at, k, key) / Math.sqrt(size));
      const weights = scores.map((score) => Math.exp(cap ? cap * Math.tanh(score / cap) : score));
      const total = weights.reduce((a, b) => a + b);
      for (const [i, key] of keys.entries())
        for (let d = 0; d < size; d++) y[at + d] += (weights[i] / total) * v[key + d];
      for (const [i, key] of keys.entries()) {
        const p = weights[i] / total;
        const bend = cap ? Math.cosh(scores[i] / cap) ** -2 : 1;
        const slope = (bend * p * (dot(dy, at, v, key) - dot(dy, at, y, at))) / Math.sqrt(size);
        for (let d = 0; d < size; d++) {
          dq[at + d] += slope * k[key + d];
          dk[key + d] += slope * q[at + d];
          dv[key + d] += p * dy[at + d];
        }
      }
    }
  }
  return { y, dq, dk, dv };
}

export async function onKernel(
  kernel,
  { tokens, size, heads, kvHeads, parentOf, branches, blocks, cap, q, k, v, dy },
  threads = 1,
) {
  await using device = await Device.open({ device: "cpu", kernel, threads });
  await using storage = new Storage(device);
  const table = (values, type) => storage.hold(type, [size * kvHeads, tokens], convert(values, type, size * kvHeads));
  const operands = [storage.hold("f32", [size, heads, tokens], q), table(k, "f32"), table(v, "f32")];
  const halves = [operands[0], table(k, "f16"), table(v, "f16")];
  const decoding = new DecodingAttention(tokens, tokens, tokens);
  branches.forEach(({ length }, row) => decoding.see(row, row, length, parentOf));
  const decode = (g, trio) =>
    tunedAttention(device, size) ? decoding.attend(g, ...trio, cap) : attention(g, blocks, ...trio, cap);
  const [fromHalves, decoded, decodedFromHalves] = await evaluate(device, (g) => [
    attention(g, blocks, ...halves, cap),
    decode(g, operands),
    decode(g, halves),
  ]);
  await using _optimiser = await AdamW.create(device, new Map(Object.entries(operands)));
  let y;
  await backpropagate(
    device,
    (g) => attention(g, blocks, ...operands, cap),
    (values) => ((y = values), dy),
  );
  const [dq, dk, dv] = operands.map(({ gradient }) => gradient.read());
  return { y, dq, dk, dv, fromHalves, decoded, decodedFromHalves };
}

export async function checkAttention(kernel, share = 1) {
  const property = fc.asyncProperty(anyTree, async (shape) => {
    const problem = problemOf(shape);
    const [actual, expected] = [await onKernel(kernel, problem), inFloat64(problem)];
    // With f16 values ggml also rounds the queries and its sums.
    const fromHalves = kernel.tuned && shape.size % 8 === 0 ? 2e-5 : 2e-2;
    for (const [key, values] of Object.entries(actual)) {
      expect(largestDifference(values, expected[key] ?? expected.y), key).toBeLessThan(
        /Halves/.test(key) ? fromHalves : 2e-5,
      );
    }
  });
  await fc.assert(property, {
    seed: 1,
    numRuns: Math.ceil(40 * share),
    examples: [[{ ...TREE, size: 256, group: 1, window: 20, cap: 1.5 }]],
  });
}

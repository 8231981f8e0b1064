// The kernel's ops beside its products and attention, against float64.
import fc from "fast-check";
import { expect } from "vitest";
import { range, sum } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { AdamW } from "../../src/tensor/adamw.js";
import { Device } from "../../src/tensor/device.js";
import { freezeMatrix, linear, packedRows } from "../../src/tensor/linear.js";
import { backpropagate, evaluate } from "../../src/tensor/run.js";
import { Storage } from "../../src/tensor/storage.js";
import * as attention from "./attention.js";
import { anyShape, onKernel, problemOf } from "./products.js";

const sigmoid = (x) => 1 / (1 + Math.exp(-x));

/** Φ(x) = ½ + φ(x) (x + x³ / 3 + x⁵ / 15 + ...). */
function normalCdf(x) {
  if (Math.abs(x) > 7) return Number(x > 0);
  let total = 0;
  for (let term = x, n = 1; n < 400; term *= (x * x) / (n += 2)) total += term;
  return 0.5 + (total * Math.exp((-x * x) / 2)) / Math.sqrt(2 * Math.PI);
}

const ACTIVATIONS = {
  silu: (x) => x * sigmoid(x),
  gelu: (x) => (x / 2) * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3))),
  geluErf: (x) => x * normalCdf(x),
  quickGelu: (x) => x * sigmoid(1.702 * x),
};

function expectNear(actual, expected, label, tolerance = 3e-6) {
  expect(actual.length, label).toBe(expected.length);
  const errors = Array.from(actual, (value, i) => Math.abs(value - expected[i]) / Math.max(1, Math.abs(expected[i])));
  expect(
    errors.reduce((a, b) => Math.max(a, b)),
    label,
  ).toBeLessThan(tolerance);
}

async function onDevice(kernel, use) {
  await using device = await Device.open({ device: "cpu", kernel, threads: 2 });
  await using storage = new Storage(device);
  return await use(storage);
}

/** The plain product, and then the same with its ending. */
const endedProduct = (kernel, { inputs, outputs, transposed, w, x, dy }, activation, joining) =>
  onDevice(kernel, async (storage) => {
    const weight = await freezeMatrix(storage, { values: w, inputs, outputs, transposed }, "q8", false);
    return evaluate(storage.device, (g) => {
      const [input, bias] = [g.constant(x, inputs), g.constant(dy.slice(0, outputs), outputs)];
      const ending = { bias, activation, [joining]: g.constant(dy, outputs) };
      return [linear(g, input, weight), linear(g, input, weight, undefined, ending)];
    });
  });

export function checkEndings(kernel, share = 1) {
  const anyActivation = fc.constantFrom(undefined, ...Object.keys(ACTIVATIONS));
  const anyJoining = fc.constantFrom("plus", "times", "nothing");
  const property = fc.asyncProperty(anyShape, anyActivation, anyJoining, async (shape, activation, joining) => {
    const problem = problemOf(shape);
    const [product, ended] = await endedProduct(kernel, problem, activation, joining);
    const expected = Array.from(problem.dy, (other, i) => {
      const y = (ACTIVATIONS[activation] ?? Number)(Math.fround(product[i] + problem.dy[i % shape.outputs]));
      return { plus: y + other, times: y * other, nothing: y }[joining];
    });
    expectNear(ended, expected, `${activation} ${joining}`);
  });
  return fc.assert(property, { seed: 5, numRuns: Math.ceil(40 * share) });
}

export function checkLookUp(kernel, share = 1) {
  const property = fc.asyncProperty(anyShape, (shape) =>
    onDevice(kernel, async (storage) => {
      const { inputs, outputs, rows, w } = problemOf(shape);
      const weight = await freezeMatrix(storage, { values: w, inputs, outputs, transposed: false }, "q8", false);
      const ids = range(rows).map((row) => (7 * row + shape.seed) % outputs);
      const [found] = await evaluate(storage.device, (g) => [packedRows(g, weight, g.indices(ids))]);
      // Rounding errs by 0.005 on average.
      expectNear(
        found,
        ids.flatMap((id) => [...w.subarray(id * inputs, (id + 1) * inputs)]),
        "rows",
        0.04,
      );
    }),
  );
  return fc.assert(property, { seed: 6, numRuns: Math.ceil(20 * share) });
}

function normed(x, { weight, bias }, isCentred) {
  const mean = isCentred ? sum(x) / x.length : 0;
  const deviation = Math.sqrt(sum(x.map((value) => (value - mean) ** 2)) / x.length + 0.01);
  return x.map((value, i) => ((value - mean) / deviation) * weight[i] + (isCentred ? bias[i] : 0));
}

const HEAD = 32;

/** By op: its nodes, and its value for one row. A norm's input is used twice, so that its gradient adds to another. */
const ROW_OPS = {
  rmsNorm: [
    (g, x, { weight }) => g.add(g.rmsNorm(x, weight, 0.01), x),
    (x, vectors) => normed(x, vectors, false).map((value, i) => value + x[i]),
  ],
  layerNorm: [(g, x, { weight, bias }) => g.layerNorm(x, weight, bias, 0.01), (x, vectors) => normed(x, vectors, true)],
  swiglu: [
    (g, x, { weight }) => g.swiglu(x, g.mul(x, weight)),
    (x, { weight }) => x.map((value, i) => ACTIVATIONS.silu(value) * value * weight[i]),
  ],
  rope: [
    (g, x) => g.rope(g.splitHeads(x, HEAD), g.indices(range(x.rows)), { theta: 100 }),
    (x, _, position) =>
      x.map((value, i) => {
        const angle = position * 100 ** ((-2 * (i % (HEAD / 2))) / HEAD);
        return value * Math.cos(angle) + (i % HEAD < HEAD / 2 ? -1 : 1) * x[i ^ (HEAD / 2)] * Math.sin(angle);
      }),
  ],
  ...Object.fromEntries(
    Object.entries(ACTIVATIONS).map(([name, f]) => [name, [(g, x) => g.activate(x, name), (x) => x.map(f)]]),
  ),
};

function rowProblem(width, rows, seed) {
  const random = new Random(seed);
  const draw = (count) => new Float32Array(count).map(() => 0.3 + random.normal());
  return { width, rows, x: draw(width * rows), dy: draw(width * rows), weight: draw(width), bias: draw(width) };
}

const rowOp = (kernel, name, { width, rows, x, dy, weight, bias }) =>
  onDevice(kernel, async (storage) => {
    const input = storage.hold("f32", [width, rows], x);
    const vectors = { weight: storage.hold("f32", [width], weight), bias: storage.hold("f32", [width], bias) };
    await using _optimiser = await AdamW.create(storage.device, new Map([["x", input]]));
    let y;
    await backpropagate(
      storage.device,
      (g) => g.reshape(ROW_OPS[name][0](g, g.scale(input, 1), vectors), input.shape),
      (values) => ((y = values), dy),
    );
    return { y, dx: input.gradient.read() };
  });

export function checkRowOps(kernel, share = 1) {
  const anyWidth = fc.constantFrom(32, 64, 96);
  const property = fc.asyncProperty(anyWidth, fc.integer({ min: 1, max: 4 }), fc.nat(), async (width, rows, seed) => {
    const problem = rowProblem(width, rows, seed);
    const inputs = range(rows).map((row) => [...problem.x.subarray(row * width, (row + 1) * width)]);
    for (const [name, [, valueOf]] of Object.entries(ROW_OPS)) {
      const loss = (x, row) => sum(valueOf(x, problem, row).map((value, i) => value * problem.dy[row * width + i]));
      const moved = (x, at, by) => x.map((value, i) => (i === at ? value + by : value));
      const slopes = inputs.flatMap((x, row) =>
        x.map((_, at) => (loss(moved(x, at, 1e-5), row) - loss(moved(x, at, -1e-5), row)) / 2e-5),
      );
      const { y, dx } = await rowOp(kernel, name, problem);
      expectNear(
        y,
        inputs.flatMap((x, row) => valueOf(x, problem, row)),
        name,
      );
      expectNear(dx, slopes, `the gradient of ${name}`, 2e-5);
    }
  });
  return fc.assert(property, { seed: 7, numRuns: Math.ceil(4 * share) });
}

/** Results of every op that owe nothing to ggml or the C library, to compare between instruction sets. */
export async function everyOp(kernel) {
  const shape = { inputs: 300, outputs: 101, rows: 21, rank: 3, transposed: false, seed: 1 };
  const problem = { ...problemOf(shape), fine: [0, 14, 20] };
  const results = Object.values(await onKernel(kernel, problem));
  for (const name of Object.keys(ACTIVATIONS)) results.push(...(await endedProduct(kernel, problem, name, "plus")));
  for (const name of ["rmsNorm", "layerNorm", "swiglu"])
    results.push(...Object.values(await rowOp(kernel, name, rowProblem(96, 3, 1))));
  const tree = attention.problemOf({ ...attention.TREE, tokens: 40, cap: 5 });
  return [...results, ...Object.values(await attention.onKernel(kernel, tree))];
}

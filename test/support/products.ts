import fc from "fast-check";
import { expect } from "vitest";
import { transposed as flip } from "../../src/base/matrix.js";
import { range } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { AdamW } from "../../src/tensor/adamw.js";
import { Device } from "../../src/tensor/device.js";
import { planSlots } from "../../src/tensor/frozen/slots.js";
import { freezeMatrix, linear } from "../../src/tensor/linear.js";
import { backpropagate } from "../../src/tensor/run.js";
import { Storage } from "../../src/tensor/storage.js";

export const GGML_KERNEL = { reason: "a test asks for it" };

/** Sizes on both sides of every tile, panel and group of the kernel. */
export const anyShape = fc.record({
  inputs: fc.oneof(fc.integer({ min: 1, max: 70 }), fc.integer({ min: 250, max: 300 })),
  outputs: fc.integer({ min: 1, max: 110 }),
  rows: fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 94, max: 101 })),
  rank: fc.integer({ min: 0, max: 9 }),
  transposed: fc.boolean(),
  seed: fc.nat(),
});

/** With `exact`, values are whole numbers, whose sums f32 holds exactly. */
export function problemOf(shape, exact = false) {
  const { inputs, outputs, rows, rank, seed } = shape;
  const random = new Random(seed);
  const draw = (height, width) =>
    new Float32Array(height * width).map(() => (exact ? random.below(255) - 127 : random.normal()));
  const w = shape.transposed ? draw(inputs, outputs) : draw(outputs, inputs);
  return { ...shape, w, x: draw(rows, inputs), dy: draw(rows, outputs), a: draw(rank, inputs), b: draw(rank, outputs) };
}

/** y = W x + B A x / 1024, and the gradient of x given that of y, at q8. */
export async function onKernel(kernel, problem, threads = 2) {
  const { inputs, outputs, rows, rank, transposed, w, x, dy, a, b, fine } = problem;
  await using device = await Device.open({ device: "cpu", kernel, threads });
  await using storage = new Storage(device);
  const weight = await freezeMatrix(storage, { values: w, inputs, outputs, transposed }, "q8", true);
  const hold = (values, width) => storage.hold("f32", [width, values.length / width], values);
  const adapter = rank ? { a: hold(a, inputs), b: hold(b, outputs), scale: 1 / 1024 } : undefined;
  const input = storage.hold("f32", [inputs, rows], x);
  await using _optimiser = await AdamW.create(device, new Map([["x", input]]));
  let y;
  await backpropagate(
    device,
    (g) => linear(g, input, weight, adapter, { slots: fine && g.indices(planSlots(rows, fine)) }),
    (values) => ((y = values), dy),
  );
  return { y, dx: input.gradient.read() };
}

export function inFloat64({ inputs, outputs, rows, rank, transposed, w, x, dy, a, b }) {
  const [y, dx] = [new Float64Array(rows * outputs), new Float64Array(rows * inputs)];
  for (let o = 0; o < outputs; o++) {
    for (let i = 0; i < inputs; i++) {
      let weight = w[transposed ? i * outputs + o : o * inputs + i];
      for (let k = 0; k < rank; k++) weight += (b[k * outputs + o] * a[k * inputs + i]) / 1024;
      for (let row = 0; row < rows; row++) {
        y[row * outputs + o] += weight * x[row * inputs + i];
        dx[row * inputs + i] += weight * dy[row * outputs + o];
      }
    }
  }
  return { y, dx };
}

const isOdd = (bits) => bits.toString(2).split("1").length % 2 === 0;
/** Sylvester's Hadamard matrix, with the kernel's signs on its columns. */
const ROTATION = range(32).map((i) => range(32).map((j) => (isOdd(i & j) === isOdd((0x9e3779b9 >>> j) & 1) ? 1 : -1)));

function roundBlock(values) {
  const bits = new Uint32Array(Float32Array.of(Math.max(...values.map(Math.abs)) / 127).buffer);
  const [scale] = new Float32Array(bits.map((word) => (word + 0xffff) & 0xffff0000).buffer);
  const nearestEven = (value) => value + 1.5 * 2 ** 52 - 1.5 * 2 ** 52;
  return values.map((value) => scale && scale * nearestEven(value * Math.fround(1 / scale)));
}

/** Each row of whole numbers as the tuned kernel takes it: in whole blocks, rotated and rounded. */
function rotatedRows(values, width, fine = []) {
  return range(values.length / width).map((row) =>
    range(Math.ceil(width / 32)).flatMap((index) => {
      const block = values.subarray(row * width + 32 * index, row * width + Math.min(width, 32 * index + 32));
      const rotated = ROTATION.map((signs) => block.reduce((total, value, j) => total + signs[j] * value, 0));
      const first = roundBlock(rotated);
      const rest = roundBlock(rotated.map((value, i) => (fine.includes(row) ? value - first[i] : 0)));
      return first.map((value, i) => value + rest[i]);
    }),
  );
}

/** `inFloat64`, with the weight and what it multiplies rounded. */
function roundedInFloat64(problem) {
  const { inputs, outputs, transposed, w, x, dy, fine } = problem;
  const [byOutput, byInput] = transposed ? [flip(w, inputs), w] : [w, flip(w, outputs)];
  const ofAdapter = inFloat64({ ...problem, w: new Float32Array(w.length) });
  const product = (key, rows, weights) =>
    rows
      .flatMap((row) => weights.map((column) => row.reduce((total, value, i) => total + value * column[i], 0) / 32))
      .map((value, i) => value + ofAdapter[key][i]);
  return {
    y: product("y", rotatedRows(x, inputs, fine), rotatedRows(byOutput, inputs)),
    dx: product("dx", rotatedRows(dy, outputs), rotatedRows(byInput, outputs)),
  };
}

/** The error of an element may be `share` of the typical size of a sum of products of that length. */
export function expectClose(actual, expected, { inputs, outputs }, share) {
  for (const [key, length] of [
    ["y", inputs],
    ["dx", outputs],
  ]) {
    const worst = expected[key].reduce((most, value, i) => Math.max(most, Math.abs(value - actual[key][i])), 0);
    expect(worst, key).toBeLessThanOrEqual(share * Math.sqrt(length));
  }
}

/** `share` is the part of the usual runs to make. */
export function checkAgainstFloat64(kernel, share = 1) {
  const anyFine = fc.option(fc.array(fc.nat(101), { size: "medium" }), { nil: undefined, freq: 2 });
  const property = fc.asyncProperty(anyShape, anyFine, fc.integer({ min: 1, max: 3 }), async (shape, fine, threads) => {
    const whole = { ...problemOf(shape, true), fine };
    // One wrong product of two bytes is an error of about 2, and f32's sums err by less than a tenth of that.
    expectClose(await onKernel(kernel, whole, threads), roundedInFloat64(whole), shape, 0.02);
    const real = { ...problemOf(shape), fine };
    expectClose(await onKernel(kernel, real, threads), inFloat64(real), shape, 0.06);
  });
  // These have several runs of blocks, several groups of rows, and several runs of an adapter's rank.
  const examples = [
    [{ inputs: 1190, outputs: 50, rows: 7, rank: 0, transposed: false, seed: 1 }, [6], 2],
    [{ inputs: 33, outputs: 49, rows: 270, rank: 70, transposed: true, seed: 1 }, [15, 125, 126, 269], 3],
  ];
  return fc.assert(property, { seed: 1, numRuns: Math.ceil(60 * share), examples: share < 1 ? [] : examples });
}

import fc from "fast-check";
import { expect } from "vitest";
import { Random } from "../../src/base/random.js";
import { AdamW } from "../../src/tensor/adamw.js";
import { Device } from "../../src/tensor/device.js";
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

/** With `exact`, values are whole numbers and every block holds 127, so that rounding to 8 bits loses nothing. */
export function problemOf(shape, exact = false) {
  const { inputs, outputs, rows, rank, seed } = shape;
  const random = new Random(seed);
  const draw = (height, width) =>
    new Float32Array(height * width).map((_, i) => {
      if (!exact) return random.normal();
      return Math.floor(i / width) % 32 === 0 || (i % width) % 32 === 0 ? 127 : random.below(255) - 127;
    });
  const w = shape.transposed ? draw(inputs, outputs) : draw(outputs, inputs);
  return { ...shape, w, x: draw(rows, inputs), dy: draw(rows, outputs), a: draw(rank, inputs), b: draw(rank, outputs) };
}

/** y = W x + B A x / 1024, and the gradient of x given that of y, at q8. */
export async function onKernel(kernel, { inputs, outputs, rows, rank, transposed, w, x, dy, a, b }, threads = 2) {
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
    (g) => linear(g, input, weight, adapter),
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

export function checkAgainstFloat64(kernel) {
  const property = fc.asyncProperty(anyShape, fc.integer({ min: 1, max: 3 }), async (shape, threads) => {
    const whole = problemOf(shape, true);
    // One wrong product of two bytes is an error of at least 1, and f32 holds these sums exactly.
    expectClose(await onKernel(kernel, whole, threads), inFloat64(whole), shape, shape.rank ? 0.5 : 0);
    const real = problemOf(shape);
    expectClose(await onKernel(kernel, real, threads), inFloat64(real), shape, 0.06);
  });
  return fc.assert(property, { seed: 1, numRuns: 60 });
}

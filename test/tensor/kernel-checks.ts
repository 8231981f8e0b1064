// What every instruction set must do. kernel.test.ts runs these on this processor, and test/interop on emulated ones.
import { createHash } from "node:crypto";
import fc from "fast-check";
import { expect } from "vitest";
import { transposed } from "../../src/base/matrix.js";
import { range } from "../../src/base/numbers.js";
import { BANDS, Survey } from "../../src/inference/survey.js";
import { Device } from "../../src/tensor/device.js";
import { evaluate } from "../../src/tensor/run.js";
import { convert } from "../../src/tensor/tensor.js";
import * as attention from "../support/attention.js";
import { largestDifference } from "../support/engine.js";
import { anyShape, checkAgainstFloat64, GGML_KERNEL, inFloat64, onKernel, problemOf } from "../support/products.js";
import { checkEndings, checkLookUp, checkRowOps, everyOp } from "../support/row-ops.js";

export const SHAPE = { inputs: 96, outputs: 64, rows: 5, rank: 0, transposed: false, seed: 1 };

async function checkLargeInput(kernel) {
  const problem = problemOf({ ...SHAPE, inputs: 32, rows: 50 });
  for (let at = 0; at < problem.x.length; at += 32) problem.x[at] = 300;
  for (let at = 0; at < problem.w.length; at += 32) problem.w[at] = 0;
  // The large input meets zeros, so what is left of the others shows. All rows share the error of the weights.
  const errorOn = async (choice, fine) => {
    const [actual, exact] = [(await onKernel(choice, { ...problem, fine })).y, inFloat64(problem).y];
    const errors = actual.map((value, i) => value - exact[i]);
    return Math.hypot(...errors.subarray(SHAPE.outputs).map((error, i) => error - errors[i]));
  };
  const [plain, rotated, fine] = [await errorOn(GGML_KERNEL), await errorOn(kernel), await errorOn(kernel, range(50))];
  expect(rotated).toBeLessThan(plain / 4);
  expect(fine).toBeLessThan(rotated / 10);
}

async function checkThreads(kernel) {
  // The second has enough strips that a thread takes four at a time, until the last few.
  for (const size of [
    { rows: 200, outputs: 75 },
    { rows: 3, outputs: 1000 },
  ]) {
    const problem = problemOf({ ...SHAPE, ...size });
    const alone = await onKernel(kernel, problem, 1);
    for (const threads of [3, 6]) expect(await onKernel(kernel, problem, threads)).toEqual(alone);
  }
  const tree = attention.problemOf({ ...attention.TREE, tokens: 20, kvHeads: 3, group: 1 });
  expect(await attention.onKernel(kernel, tree, 4)).toEqual(await attention.onKernel(kernel, tree, 1));
}

const checkPacking =
  (type) =>
  async (kernel, share = 1) => {
    const property = fc.asyncProperty(anyShape, async (shape) => {
      const problem = problemOf(shape, true);
      const stored = new Uint8Array(convert(problem.w, type, 1).buffer);
      const w = { type, read: async (offset, bytes) => bytes.set(stored.subarray(offset, offset + bytes.length)) };
      expect(await onKernel(kernel, { ...problem, w }, 1)).toEqual(await onKernel(kernel, problem, 1));
    });
    // These are read in several chunks.
    const examples = [false, true].map((transposed) => [{ ...SHAPE, inputs: 810, outputs: 700, rows: 1, transposed }]);
    await fc.assert(property, { seed: 3, numRuns: Math.ceil(8 * share), examples: share < 1 ? [] : examples });
  };

async function checkF32Products(kernel, share = 1) {
  const anySize = fc.oneof(fc.integer({ min: 1, max: 40 }), fc.constantFrom(193, 256, 270));
  const property = fc.asyncProperty(anySize, anySize, anySize, fc.nat(), async (inputs, outputs, rows, seed) => {
    const problem = problemOf({ inputs, outputs, rows, rank: 0, transposed: false, seed }, true);
    await using device = await Device.open({ device: "cpu", kernel, threads: 1 + (seed % 2) });
    const results = await evaluate(device, (g) => {
      const layouts = (values, height) => [
        g.constant(values, inputs),
        g.ops.flipped(g.constant(transposed(values, height), height)),
      ];
      return layouts(problem.w, outputs).flatMap((w) => layouts(problem.x, rows).map((x) => g.ops.mulMat(w, x)));
    });
    const { y } = inFloat64(problem);
    for (const result of results) expect(largestDifference(result, y)).toBe(0);
  });
  await fc.assert(property, { seed: 4, numRuns: Math.ceil(40 * share) });
}

const checkBrokenInput = (value) => async (kernel) => {
  const problem = problemOf(SHAPE);
  problem.x[3] = value;
  const { y } = await onKernel(kernel, problem);
  expect([Number.isFinite(y[0]), Number.isFinite(y[SHAPE.outputs])]).toEqual([false, true]);
};

async function checkBrokenKey(kernel) {
  for (const cap of [undefined, 50]) {
    const problem = attention.problemOf({ ...attention.TREE, cap });
    problem.k[0] = NaN;
    const { y, decoded } = await attention.onKernel(kernel, problem);
    expect([y[0], decoded[0]], `cap ${cap}`).toEqual([NaN, NaN]);
  }
}

function checkSurvey({ tuned }) {
  // Token i has the weight i at temperature 1, and the last page is short.
  const logits = Float32Array.from(range(701), (id) => Math.log(id) - 50);
  const [native, plain] = [tuned, undefined].map((kernel) => new Survey(logits, 1, true, kernel));
  expect(native.top).toBe(logits[700]);
  expect(native.total).toBeCloseTo(701 / 2, 2);
  expect(largestDifference(native.pages, plain.pages)).toBeLessThan(1e-4);
  // A band is 1/64 wide, and ln(700 / 690) is the last gap below that.
  expect([...native.members(0)]).toEqual(range(11).map((i) => 690 + i));
  for (const band of range(BANDS + 1)) {
    expect([...native.members(band)]).toEqual([...plain.members(band)]);
    expect(Math.abs(native.massOf(band) - plain.massOf(band))).toBeLessThan(1e-4);
  }
  expect(() => new Survey(logits.fill(NaN, 699, 700), 1, true, tuned)).toThrow(/not finite/);
}

/** Each takes a kernel, and the part of its usual runs to make. */
export const KERNEL_CHECKS = {
  "gives the product and its gradient for any shape, with no error but that of rounding": checkAgainstFloat64,
  "ends a product with its bias, its activation and another tensor": checkEndings,
  "gives norms, SwiGLU and rotations, and their gradients": checkRowOps,
  "loses little to an input that is far larger than the rest": checkLargeInput,
  "reads rows back out of a packed matrix": checkLookUp,
  "gives the same bits on any number of threads": checkThreads,
  "packs f32 values from a file as it packs them from memory": checkPacking("f32"),
  "packs f16 values from a file as it packs them from memory": checkPacking("f16"),
  "packs bf16 values from a file as it packs them from memory": checkPacking("bf16"),
  "multiplies f32 matrices of any shape and layout exactly": checkF32Products,
  "does not hide an input of NaN": checkBrokenInput(NaN),
  "does not hide an input of Infinity": checkBrokenInput(Infinity),
  "gives attention and its gradients for any tree, heads, window and cap": attention.checkAttention,
  "sums the weights of a vocabulary": checkSurvey,
  "lets a NaN in a key spoil the queries that see it": checkBrokenKey,
};

/** A hash of each result that must not differ between instruction sets: of every op, and of each size of edge tile. */
export async function bitsOf(kernel) {
  const results = await everyOp(kernel);
  for (const rows of range(18).map((i) => i + 1)) {
    const shape = {
      inputs: 29 + 2 * rows,
      outputs: 26 + rows,
      rows,
      rank: rows % 10,
      transposed: rows % 3 === 0,
      seed: 1,
    };
    results.push(...Object.values(await onKernel(kernel, problemOf(shape), 1)));
  }
  for (const [tokens, size] of [
    [1, 8],
    [7, 40],
    [19, 64],
  ]) {
    const tree = attention.problemOf({ ...attention.TREE, tokens, size, window: 5 });
    results.push(...Object.values(await attention.onKernel(kernel, tree)));
  }
  return results.map((values) => createHash("sha256").update(values).digest("hex"));
}

import { cpSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { transposed } from "../../src/base/matrix.js";
import { range } from "../../src/base/numbers.js";
import { Device } from "../../src/tensor/device.js";
import { chooseKernel, instructionSets } from "../../src/tensor/kernel.js";
import { evaluate } from "../../src/tensor/run.js";
import { convert } from "../../src/tensor/tensor.js";
import { runCli } from "../support/cli.js";
import { dataFolder, refusal } from "../support/data-files.js";
import { cosine, largestDifference, RANKED } from "../support/engine.js";
import { anyShape, checkAgainstFloat64, GGML_KERNEL, inFloat64, onKernel, problemOf } from "../support/products.js";
import { checkEndings, checkLookUp, checkRowOps, everyOp } from "../support/row-ops.js";

const found = await instructionSets();
const names = typeof found === "string" ? [] : found;
const variants = await Promise.all(names.map(async (name) => [name, await chooseKernel(name)]));
const SHAPE = { inputs: 96, outputs: 64, rows: 5, rank: 0, transposed: false, seed: 1 };

test.runIf(process.env.CI && process.arch === "x64")("CI builds the kernel", () => {
  expect(names).toContain("avx2");
});

describe.each(variants)("the %s kernel", (_name, kernel) => {
  test("gives the product and its gradient for any shape, with no error but that of rounding", () =>
    checkAgainstFloat64(kernel));

  test("gives the same bits as the others", async () => {
    expect(await everyOp(kernel)).toEqual(await everyOp(variants[0][1]));
  });

  test("ends a product with its bias, its activation and another tensor", () => checkEndings(kernel));

  test("gives norms, SwiGLU and rotations, and their gradients", () => checkRowOps(kernel));

  test("loses little to an input that is far larger than the rest", async () => {
    const problem = problemOf({ ...SHAPE, inputs: 32, rows: 50 });
    for (let at = 0; at < problem.x.length; at += 32) problem.x[at] = 300;
    for (let at = 0; at < problem.w.length; at += 32) problem.w[at] = 0;
    // The large input meets zeros, so what is left of the others shows. All rows share the error of the weights.
    const errorOn = async (choice, fine) => {
      const [actual, exact] = [(await onKernel(choice, { ...problem, fine })).y, inFloat64(problem).y];
      const errors = actual.map((value, i) => value - exact[i]);
      return Math.hypot(...errors.subarray(SHAPE.outputs).map((error, i) => error - errors[i]));
    };
    const [plain, rotated, fine] = [
      await errorOn(GGML_KERNEL),
      await errorOn(kernel),
      await errorOn(kernel, range(50)),
    ];
    expect(rotated).toBeLessThan(plain / 4);
    expect(fine).toBeLessThan(rotated / 10);
  });

  test("reads rows back out of a packed matrix", () => checkLookUp(kernel));

  test("gives the same bits on any number of threads", async () => {
    const problem = problemOf({ ...SHAPE, rows: 200, outputs: 75 });
    expect(await onKernel(kernel, problem, 3)).toEqual(await onKernel(kernel, problem, 1));
  });

  test.each(["f32", "f16", "bf16"])("packs %s values from a file as it packs them from memory", async (type) => {
    const property = fc.asyncProperty(anyShape, async (shape) => {
      const problem = problemOf(shape, true);
      const stored = new Uint8Array(convert(problem.w, type, 1).buffer);
      const w = { type, read: async (offset, bytes) => bytes.set(stored.subarray(offset, offset + bytes.length)) };
      expect(await onKernel(kernel, { ...problem, w }, 1)).toEqual(await onKernel(kernel, problem, 1));
    });
    // These are read in several chunks.
    const examples = [false, true].map((transposed) => [{ ...SHAPE, inputs: 810, outputs: 700, rows: 1, transposed }]);
    await fc.assert(property, { seed: 3, numRuns: 8, examples });
  });

  test("multiplies f32 matrices of any shape and layout exactly", async () => {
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
    await fc.assert(property, { seed: 4, numRuns: 40 });
  });

  test.each([NaN, Infinity])("does not hide an input of %d", async (value) => {
    const problem = problemOf(SHAPE);
    problem.x[3] = value;
    const { y } = await onKernel(kernel, problem);
    expect([Number.isFinite(y[0]), Number.isFinite(y[SHAPE.outputs])]).toEqual([false, true]);
  });
});

test.each([...variants, ["ggml", GGML_KERNEL]])("the %s kernel keeps gradients of 1e-12", async (_name, kernel) => {
  const problem = problemOf(SHAPE);
  problem.dy = problem.dy.map((value) => value * 1e-12);
  expect(cosine((await onKernel(kernel, problem)).dx, inFloat64(problem).dx)).toBeGreaterThan(0.9999);
});

test("an unknown kernel is refused by name", async () => {
  expect(await refusal(chooseKernel("neon"))).toMatch(/REWARDTREE_KERNEL is "neon"/);
});

test.runIf(process.arch === "x64")("with no compiler, training runs on ggml's kernel and says so", async () => {
  const copy = dataFolder();
  for (const part of ["dist", "native", "package.json"])
    cpSync(part, join(copy, part), { recursive: true, filter: (path) => path !== join("native", "build") });
  symlinkSync(resolve("node_modules"), join(copy, "node_modules"), "junction");
  const args = [
    "train",
    "reward",
    "--model",
    "test/fixtures/models/llama",
    "--data",
    RANKED,
    "--out",
    join(copy, "out"),
    "--json",
  ];
  const env = { PATH: copy, CC: "", XDG_CACHE_HOME: copy, REWARDTREE_KERNEL: "" };
  const { stdout, stderr } = await runCli(args, { main: join(copy, "dist/cli/main.js"), env });
  expect(stderr).toContain("ggml's kernel (no C compiler was found)");
  expect(JSON.parse(stdout)).toMatchObject({ kernel: "ggml", steps: 5 });
});

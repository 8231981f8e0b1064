import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { TunedKernel } from "../../src/tensor/kernel.js";
import { dataFolder } from "../support/data-files.js";
import { checkAgainstFloat64, onKernel, problemOf } from "../support/products.js";

test("the AVX-512 VNNI kernel, emulated, is right for any shape and gives the AVX2 kernel's bits", async () => {
  const file = join(dataFolder(), "q8.so");
  const emulation = ["-include", "test/interop/emulation.h", "-Wno-psabi"];
  execFileSync("cc", ["-O1", "-c", "-fPIC", ...emulation, "native/q8.c", "-o", `${file}.o`]);
  execFileSync("cc", ["-O1", "-shared", "-fPIC", `${file}.o`, "native/f32.c", "native/attention.c", "-o", file, "-lm"]);
  const [vnni, avx2] = TunedKernel.open(file);
  expect([vnni.name, avx2.name]).toEqual(["avx512-vnni", "avx2"]);
  await checkAgainstFloat64({ tuned: vnni });
  const problem = problemOf({ inputs: 300, outputs: 101, rows: 11, rank: 3, transposed: false, seed: 1 });
  expect(await onKernel({ tuned: vnni }, problem)).toEqual(await onKernel({ tuned: avx2 }, problem));
});

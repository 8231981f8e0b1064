import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Device } from "../../src/tensor/device.js";
import { addOnLibraries } from "../../src/tensor/ggml-package.js";
import { evaluate } from "../../src/tensor/run.js";
import { Storage } from "../../src/tensor/storage.js";
import { refusal } from "../support/data-files.js";
import { testStorage } from "../support/engine.js";

const zeros = (g, width, rows = 1) => g.constant(new Float32Array(width * rows), width);

test.each([
  ["a sum of unlike shapes", (g) => g.add(zeros(g, 4), zeros(g, 3))],
  ["a product of unlike widths", (g) => g.matmul(zeros(g, 4), zeros(g, 3))],
  ["a row past the end", (g) => g.rows(zeros(g, 4, 2), g.indices([2]))],
  ["a negative row", (g) => g.rows(zeros(g, 4, 2), g.indices([-1]))],
  ["no rows", (g) => g.rows(zeros(g, 4, 2), g.indices([]))],
  ["a reshape to another size", (g) => g.reshape(zeros(g, 4, 2), [3, 3])],
  ["heads that do not divide the width", (g) => g.splitHeads(zeros(g, 6), 4)],
  ["a rotation of an odd width", (g) => g.rope(zeros(g, 3), g.indices([0]), { theta: 10 })],
  ["a rotation with too many positions", (g) => g.rope(zeros(g, 4), g.indices([0, 1]), { theta: 10 })],
  ["a negative epsilon", (g) => g.rmsNorm(zeros(g, 4), zeros(g, 4), -1)],
])("%s throws instead of reaching ggml, and the device lives on", async (_what, build) => {
  const { device } = await testStorage();
  await expect(evaluate(device, (g) => [build(g)])).rejects.toThrow(RangeError);
  const [sum] = await evaluate(device, (g) => [
    g.add(g.constant(Float32Array.of(1, 2), 2), g.constant(Float32Array.of(5), 1)),
  ]);
  expect([...sum]).toEqual([6, 7]);
});

test("freed memory cannot be used", async () => {
  const { device } = await testStorage();
  const storage = new Storage(device);
  const tensor = storage.zeros("f32", [4]);
  await storage[Symbol.asyncDispose]();
  expect(() => tensor.read()).toThrow(/freed/);
  await expect(evaluate(device, (g) => [g.add(tensor, tensor)])).rejects.toThrow(/freed/);
});

test("a device that is missing is an error, not a fall-back", async () => {
  expect(await refusal(Device.open({ device: "cuda:63" }))).toMatch(/"cuda:63" is not available[^]*cpu/);
});

test.runIf(`${process.platform}-${process.arch}` === "linux-x64" && addOnLibraries("cuda").length === 0)(
  "without CUDA's packages, the error gives the install line of the docs",
  async () => {
    const [line] = /npm install .*-cuda@.*-cuda-ext@\S+/.exec(await refusal(Device.open({ device: "cuda" })));
    expect(readFileSync("docs/running.md", "utf8")).toContain(line);
  },
);

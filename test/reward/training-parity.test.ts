import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { largest } from "../../src/base/numbers.js";
import { TensorFiles } from "../../src/formats/safetensors.js";
import { trainReward } from "../../src/index.js";
import { chooseKernel } from "../../src/tensor/kernel.js";
import { cosine, expectedOf, FAMILIES, largestDifference, RANKED, readLines, testStorage } from "../support/engine.js";
import { dataFolder } from "../support/data-files.js";
import { gradientsOf } from "../support/training.js";

async function expectedGradients(family, tune) {
  await using files = await TensorFiles.open(`test/fixtures/expected/${family}.safetensors`);
  const names = [...files.entries.keys()].filter(
    (name) => !/logits/.test(name) && name.startsWith("base_model.") === (tune === "lora"),
  );
  expect(names.length).toBeGreaterThan(10);
  return await Promise.all(names.map(async (name) => [name, await files.floats(name)]));
}

describe.each(FAMILIES)("%s", (family) => {
  const expected = expectedOf(family);
  const model = `test/fixtures/adapters/${family}`;

  test.each([
    ["lora", 2048, "auto"],
    ["lora", 60, "auto"],
    ["lora", 2048, "ggml"],
    ["full", 2048, "auto"],
    ["full", 60, "auto"],
    ["full", 60, "ggml"],
  ])(
    "%s: trees of up to %i tokens give PyTorch's loss and gradients on separate sequences (%s kernel)",
    async (tune, maxTreeTokens, kernel) => {
      const storage = await testStorage({ kernel: await chooseKernel(kernel) });
      const { loss, gradients } = await gradientsOf(model, { tune, maxTreeTokens, storage });
      expect(Math.abs(loss - expected.loss)).toBeLessThan(1e-5);
      for (const [name, values] of await expectedGradients(family, tune)) {
        const tolerance = 1e-4 * largest(values.map(Math.abs)) + 1e-6;
        expect(largestDifference(gradients.get(name), values), name).toBeLessThan(tolerance);
      }
    },
  );

  test.each([
    ["q8", "auto"],
    ["q8", "ggml"],
    ["bf16", "ggml"],
  ])("%s on the %s kernel gives gradients that point the same way", async (precision, kernel) => {
    const storage = await testStorage({ kernel: await chooseKernel(kernel) });
    const { gradients } = await gradientsOf(model, { precision, storage });
    for (const [name, values] of await expectedGradients(family, "lora")) {
      expect(cosine(gradients.get(name), values), name).toBeGreaterThan(0.97);
    }
  });

  test.each(["lora", "full", "head"])("%s: 20 steps follow PyTorch's loss curve", async (tune) => {
    const curve = expected[`${tune}_curve`];
    const out = dataFolder();
    const options = { epochs: 20, batchSize: 100, holdOut: 0, precision: "f32", learningRate: curve.learning_rate };
    await trainReward({ model, data: RANKED, out, tune, ...options });
    const steps = readLines(join(out, "metrics.jsonl"));
    const column = (key) => steps.map((step) => step[key]);
    expect(curve.losses[0] - curve.losses[19]).toBeGreaterThan(5e-3);
    expect(largestDifference(column("loss"), curve.losses)).toBeLessThan(1e-4);
    expect(largestDifference(column("gradient_norm"), curve.gradient_norms)).toBeLessThan(5e-3);
    expect(largestDifference(column("learning_rate"), curve.rates)).toBeLessThan(1e-12);
  });
});

import { expect, test } from "vitest";
import { largest } from "../../src/base/numbers.js";
import { TensorFiles } from "../../src/formats/safetensors.js";
import { lackOps, watchOps } from "../support/devices.js";
import { largestDifference, testStorage } from "../support/engine.js";
import { GGML_KERNEL } from "../support/products.js";
import { gradientsOf } from "../support/training.js";

const METAL_LACKS = ["OUT_PROD", "RMS_NORM_BACK", "SOFT_MAX_BACK", "GET_ROWS_BACK", "REPEAT_BACK"];

test("a CPU that poses as Metal, lacking the same ops, gives PyTorch's gradients", async () => {
  const storage = await testStorage({ kernel: GGML_KERNEL, threads: 1 });
  Object.assign(storage.device, { kind: "metal" });
  lackOps((op) => METAL_LACKS.includes(op));
  const ops = watchOps();
  const { gradients } = await gradientsOf("test/fixtures/adapters/qwen3", { tune: "full", storage });
  expect([...ops.cpu].sort()).toEqual(METAL_LACKS.toSorted());

  await using files = await TensorFiles.open("test/fixtures/expected/qwen3.safetensors");
  const known = [...gradients].filter(([name]) => files.entries.has(name));
  expect(known.length).toBeGreaterThan(10);
  for (const [name, values] of known) {
    const expected = await files.floats(name);
    expect(largestDifference(values, expected), name).toBeLessThan(1e-4 * largest(expected.map(Math.abs)) + 1e-6);
  }
});

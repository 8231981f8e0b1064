import { expect, test } from "vitest";
import { AdamW } from "../../src/tensor/adamw.js";
import { backpropagate } from "../../src/tensor/run.js";
import { forThisTest, largestDifference, testStorage } from "../support/engine.js";

test("the exact GELU has the slope Φ(x) + x φ(x) at zero, near it and far from it", async () => {
  // From the normal distribution's tables: Φ(1) = 0.8413447 and φ(1) = 0.2419707.
  const slopes = new Map([
    [0, 0.5],
    [1e-7, 0.5],
    [-1e-20, 0.5],
    [1, 1.0833154],
    [-1, -0.0833154],
    [30_000, 1],
    [-30_000, 0],
  ]);
  const storage = await testStorage();
  const x = storage.hold("f32", [slopes.size], Float32Array.from(slopes.keys()));
  forThisTest(await AdamW.create(storage.device, new Map([["x", x]])));
  await backpropagate(
    storage.device,
    (g) => g.geluErf(x),
    (values) => values.fill(1),
  );
  expect(largestDifference(x.gradient.read(), [...slopes.values()])).toBeLessThan(1e-6);
});

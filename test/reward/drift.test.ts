import { expect, test } from "vitest";
import { scaleOfTerms, scoreTolerance } from "../../src/reward/drift.js";

test("rounding that adds up over many small terms is no drift, and a score that is half as large is", () => {
  // A trained SmolLM2-135M: 576 terms whose sizes sum to 3.05 give 1.91 at f32, and 0.064 more or less at q8.
  const terms = Array.from({ length: 576 }, (_, i) => (i < 468 ? 3.05 : -3.05) / 576);
  const tolerance = scoreTolerance([2.11, 1.93, 1.92, 1.98], scaleOfTerms(terms));
  expect(tolerance).toBeGreaterThan(3 * 0.064);
  expect(tolerance).toBeLessThan(1.91 / 2);
});

import fc from "fast-check";
import { expect, test } from "vitest";
import { range } from "../../src/base/numbers.js";
import { planMemory } from "../../src/tensor/memory-plan.js";

const anyLifetime = fc
  .record({
    bytes: fc.integer({ min: 1, max: 50 }),
    first: fc.nat(30),
    length: fc.oneof(fc.nat(6), fc.constant(Infinity)),
  })
  .map(({ bytes, first, length }) => ({ bytes, first, last: first + length }));

test("memory that is live at the same time never overlaps, and stays inside its buffer", () => {
  const property = fc.property(
    fc.array(anyLifetime, { maxLength: 60, size: "max" }),
    fc.constantFrom(50, 120, Infinity),
    (lifetimes, limit) => {
      const { places, bufferBytes } = planMemory(lifetimes, limit);
      const spans = lifetimes.map((lifetime, i) => ({
        ...lifetime,
        ...places[i],
        end: places[i].offset + lifetime.bytes,
      }));
      const collide = (a, b) =>
        a !== b &&
        a.buffer === b.buffer &&
        a.first <= b.last &&
        b.first <= a.last &&
        a.offset < b.end &&
        b.offset < a.end;
      expect(spans.filter((a) => spans.some((b) => collide(a, b)))).toEqual([]);
      expect(spans.filter(({ buffer, end }) => end > bufferBytes[buffer] || end > limit)).toEqual([]);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("a chain of ops needs room for two results, and gaps side by side are joined", () => {
  const chain = range(100).map((first) => ({ bytes: 10, first, last: first + 1 }));
  expect(planMemory([...chain, { bytes: 20, first: 200, last: 200 }], Infinity).bufferBytes).toEqual([20]);
});

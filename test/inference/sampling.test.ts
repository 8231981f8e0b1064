import fc from "fast-check";
import { expect, test } from "vitest";
import { range } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { sampleToken, tokenLogProbability } from "../../src/inference/sampling.js";
import { chooseKernel } from "../../src/tensor/kernel.js";

const LOGITS = Float32Array.from([0.1, 0.4, 0.2, 0.3], Math.log);
const { tuned } = await chooseKernel();
const KERNELS = [undefined, ...(tuned ? [tuned] : [])];
const PLAIN = { temperature: 1, topP: 1, topK: 0 };

test.each([
  ["no limit", {}, [1, 4, 2, 3]],
  ["temperature 0.5, which squares the odds", { temperature: 0.5 }, [1, 16, 4, 9]],
  ["top-k 2", { topK: 2 }, [0, 4, 0, 3]],
  ["top-p 0.75, which keeps the token that crosses it", { topP: 0.75 }, [0, 4, 2, 3]],
  ["top-p 0.75 of what top-k 3 leaves", { topP: 0.75, topK: 3 }, [0, 4, 0, 3]],
  ["a tiny top-p", { topP: 1e-9 }, [0, 1, 0, 0]],
  ["temperature 0", { temperature: 0 }, [0, 1, 0, 0]],
])("tokens come at the right rates with %s", (_what, rule, odds) => {
  const random = new Random(1);
  const draws = range(20_000).map(() => sampleToken(LOGITS, { ...PLAIN, ...rule }, random, tuned));
  const total = odds.reduce((a, b) => a + b);
  odds.forEach((share, id) => {
    const rate = draws.filter((drawn) => drawn === id).length / draws.length;
    expect(Math.abs(rate - share / total)).toBeLessThanOrEqual(share === 0 ? 0 : 0.012);
  });
});

test("a temperature whose inverse is 0 in f32 draws every possible token", () => {
  for (const kernel of KERNELS) {
    const [logits, random] = [Float32Array.of(0, -Infinity, 5), new Random(1)];
    const draws = range(20).map(() => sampleToken(logits, { ...PLAIN, temperature: 1e50 }, random, kernel));
    expect(new Set(draws)).toEqual(new Set([0, 2]));
  }
});

test("greedy ties go to the lower id", () => {
  for (const kernel of KERNELS)
    expect(sampleToken(Float32Array.of(0, 2, 2), { ...PLAIN, temperature: 0 }, new Random(1), kernel)).toBe(1);
});

test.each([NaN, Infinity])("a logit of %d is an error", (logit) => {
  for (const kernel of KERNELS)
    expect(() => sampleToken(Float32Array.of(0, logit, 2), PLAIN, new Random(1), kernel)).toThrow(/not finite/);
});

test("a token's probability is its share of the whole vocabulary, across pages", () => {
  const logits = Float32Array.from(range(700), (id) => Math.log(id) - 50);
  for (const kernel of KERNELS)
    expect(tokenLogProbability(logits, 9, kernel)).toBeCloseTo(Math.log(9 / (350 * 699)), 5);
});

/** The rule as it is defined: sort the whole vocabulary, cut it twice, and walk it. */
function bySorting(logits, { temperature, topP, topK }, uniform) {
  const top = Math.max(...logits);
  const weight = (id) => Math.exp((logits[id] - top) / temperature);
  const massOf = (ids) => ids.reduce((mass, id) => mass + weight(id), 0);
  const sorted = range(logits.length).sort((a, b) => weight(b) - weight(a) || a - b);
  const allowed = sorted.slice(0, topK || undefined);
  const needed = topP * massOf(allowed);
  let mass = 0;
  const kept = allowed.filter((id) => mass < needed && (mass += weight(id)));
  // A rule that keeps every token needs no order.
  if (topP === 1 && allowed.length === logits.length) kept.sort((a, b) => a - b);
  let left = uniform * mass;
  return kept.find((id) => (left -= weight(id)) < 0);
}

test("any rule draws the token that sorting the vocabulary would, also among ties and banned tokens", () => {
  const anyRule = fc.record({
    temperature: fc.constantFrom(1e-3, 0.3, 1, 50),
    topP: fc.constantFrom(0.013, 0.517, 0.953, 1),
    topK: fc.constantFrom(0, 1, 7, 400, 5000),
  });
  const property = fc.property(
    anyRule,
    fc.nat(),
    fc.constantFrom(0.01, 1, 12),
    fc.boolean(),
    (rule, seed, spread, tied) => {
      const random = new Random(seed);
      const draw = () => (tied ? Math.round(3 * random.normal()) : random.normal());
      const logits = new Float32Array(1000).map((_, id) => (id % 50 === 0 ? -Infinity : spread * draw()));
      const expected = bySorting(logits, rule, new Random(seed, "draw").uniform());
      for (const kernel of KERNELS) expect(sampleToken(logits, rule, new Random(seed, "draw"), kernel)).toBe(expected);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 300 });
});

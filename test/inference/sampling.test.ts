import { expect, test } from "vitest";
import { range } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { sampleToken } from "../../src/inference/sampling.js";

const LOGITS = Float32Array.from([0.1, 0.4, 0.2, 0.3], Math.log);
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
  const draws = range(20_000).map(() => sampleToken(LOGITS, { ...PLAIN, ...rule }, random));
  const total = odds.reduce((a, b) => a + b);
  odds.forEach((share, id) => {
    const rate = draws.filter((drawn) => drawn === id).length / draws.length;
    expect(Math.abs(rate - share / total)).toBeLessThanOrEqual(share === 0 ? 0 : 0.012);
  });
});

test("greedy ties go to the lower id", () => {
  expect(sampleToken(Float32Array.of(0, 2, 2), { ...PLAIN, temperature: 0 }, new Random(1))).toBe(1);
});

test("a logit that is not a number is an error", () => {
  expect(() => sampleToken(Float32Array.of(0, NaN, 2), PLAIN, new Random(1))).toThrow(/not finite/);
});

import fc from "fast-check";
import { expect, test } from "vitest";
import { mean, range, sum } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { clusteredAuc } from "../../src/stats/auc.js";
import { plattScaling } from "../../src/stats/calibration.js";
import { differenceInterval, rateInterval, studentQuantile } from "../../src/stats/intervals.js";
import { clusteredRate } from "../../src/stats/rate.js";

const near = (values, digits) => values.map((value) => expect.closeTo(value, digits));
const outcomes = (wins, count, size = 1) => range(count).map((i) => Array(size).fill(Number(i < wins)));
const RUNS = 500;
const shareOfRuns = (holds) => mean(range(RUNS).map(() => Number(holds())));
const covers = ([low, high], truth) => low <= truth && truth <= high;

// Wilson's bounds are the roots in q of (wins/count - q)² = z² q (1 - q) / count.
test.each([
  [81, 263, [0.2553, 0.3662]],
  [15, 148, [0.0624, 0.1605]],
  [0, 20, [0, 0.1611]],
  [1, 29, [0.0061, 0.1718]],
])("%i of %i gives Wilson's interval, however often each outcome is repeated", (wins, count, interval) => {
  expect(rateInterval(clusteredRate(outcomes(wins, count)))).toEqual(near(interval, 4));
  expect(rateInterval(clusteredRate(outcomes(wins, count, 6)))).toEqual(near(interval, 4));
});

test("Student's t matches its table", () => {
  expect([5, 10, 30].map(studentQuantile)).toEqual(near([2.571, 2.228, 2.042], 2));
});

test("one cluster counts as one observation", () => {
  expect(rateInterval(clusteredRate([[1, 1, 1, 1]]))).toEqual(near([0.2065, 1], 4));
});

test("every interval is finite, ordered and holds its estimate", () => {
  const clusters = fc.array(fc.array(fc.constantFrom(0, 0.5, 1), { maxLength: 8 }), { maxLength: 6 });
  const property = fc.property(clusters, (given) => {
    const rate = clusteredRate([[1], ...given]);
    const [low, high] = rateInterval(rate);
    expect(low >= 0 && low <= rate.value && rate.value <= high && high <= 1 && low < high).toBe(true);
    expect(covers(differenceInterval(rate, rate), 0)).toBe(true);
  });
  fc.assert(property, { seed: 1 });
});

/** Each outcome has mean p, and copies its cluster's shared outcome with probability `copying`. */
function correlated(random, sizes, p, copying) {
  const draw = () => Number(random.uniform() < p);
  return sizes.map((size) => {
    const shared = draw();
    return range(size).map(() => (random.uniform() < copying ? shared : draw()));
  });
}
const sizesOf = (random, clusters) => range(clusters).map(() => 1 + random.below(8));

test.each([
  [5, 0.7, 0.7],
  [15, 0.6, 0.5],
  [50, 0.55, 0],
  [50, 0.75, 0.7],
  [50, 0.97, 0.7],
  [100, 0.9, 1],
])("with %i clusters at a rate of %f and copying %f, the interval keeps its coverage", (clusters, p, copying) => {
  const random = new Random(1, clusters, p);
  const draw = () => clusteredRate(correlated(random, sizesOf(random, clusters), p, copying));
  const coverage = shareOfRuns(() => covers(rateInterval(draw()), p));
  expect(coverage).toBeGreaterThan(0.925);
  if (clusters >= 50 && p < 0.95) expect(coverage).toBeLessThan(0.985);
});

test("a difference is rarely found between equal rules, and mostly found between unequal ones", () => {
  const random = new Random(2);
  const found = (clusters, p) =>
    shareOfRuns(() => {
      const sizes = sizesOf(random, clusters);
      const [a, b] = [p, 0.6].map((rate) => clusteredRate(correlated(random, sizes, rate, 0.7)));
      return differenceInterval(a, b)[0] > 0;
    });
  expect(Math.max(found(6, 0.6), found(60, 0.6))).toBeLessThan(0.04);
  expect(found(60, 0.85)).toBeGreaterThan(0.85);
});

test("AUC equals a count over all two items", () => {
  const item = fc.record({ score: fc.integer({ min: -3, max: 3 }), target: fc.constantFrom(0, 0.5, 1) });
  const property = fc.property(fc.array(fc.array(item, { maxLength: 4 })), (clusters) => {
    const items = clusters.flat();
    const credits = items.flatMap((a) =>
      items.filter((b) => a.target > b.target).map((b) => (Math.sign(a.score - b.score) + 1) / 2),
    );
    expect(clusteredAuc(clusters)?.value).toBe(credits.length > 0 ? mean(credits) : undefined);
  });
  fc.assert(property, { seed: 1 });
});

test.each([
  [12, 1, 0.5],
  [100, 1, 0.1],
  [40, 4, 0.5],
])("the AUC interval keeps its coverage with %i clusters of %i and a good share of %f", (clusters, size, share) => {
  const random = new Random(3, clusters);
  const draw = () =>
    range(clusters).map((i) => {
      const [target, shift] = [Number(i < clusters * share), random.normal()];
      return range(size).map(() => ({ target, score: 2 * target + shift + random.normal() }));
    });
  // A good score minus a bad one is normal with mean 2 and variance 4, so the true AUC is Φ(1).
  const coverage = shareOfRuns(() => covers(rateInterval(clusteredAuc(draw())), 0.841345));
  expect(coverage).toBeGreaterThan(0.925);
});

test("Platt scaling recovers the curve that made the labels", () => {
  const random = new Random(4);
  const items = range(5000).map(() => {
    const score = 100 + 50 * random.normal();
    return { score, target: Number(random.uniform() < 1 / (1 + Math.exp(2 - 0.03 * score))) };
  });
  const { scale, offset } = plattScaling(items);
  expect(Math.abs(scale - 0.03)).toBeLessThan(0.003);
  expect(Math.abs(offset + 2)).toBeLessThan(0.25);
  const expectedGood = sum(items.map(({ score }) => 1 / (1 + Math.exp(-scale * score - offset))));
  expect(Math.abs(expectedGood - sum(items.map(({ target }) => target)))).toBeLessThan(1);
});

import { expect, test } from "vitest";
import { mean, range } from "../../src/base/numbers.js";
import { dot } from "../../src/base/vectors.js";
import { trainReward } from "../../src/index.js";
import { fitProbe } from "../../src/reward/recipe/first-head.js";
import { dataFile, dataFolder, jsonLines } from "../support/data-files.js";

const OBJECTIVE = { centre: 0, classWeights: { good: 1, bad: 1 } };
const pair = { examples: [0, 1], pairs: [{ chosen: 0, rejected: 1, margin: 0 }], ratings: [] };

test("the probe has the weight of a hand calculation, whatever a feature's unit", () => {
  // Standardised, each of n pairs has a gap of 2 in one of 20 features, so 2 · 20 · w = n · 2 · σ(-2w) at the optimum.
  // For a gap in scores of 2w = ln 3, that gives n = 40 · ln 3 = 43.9.
  const features = range(44).flatMap(() => [50, -50].map((value) => Float32Array.of(value, ...Array(19).fill(0))));
  const weights = fitProbe(Array(44).fill(pair), features, OBJECTIVE);
  expect(weights[0] * 100).toBeCloseTo(Math.log(3), 2);
  expect([...weights.slice(1)].map(Math.abs)).toEqual(Array(19).fill(0));
});

test("ratings get scores on both sides of 0, though the states share a large mean and the head has no bias", () => {
  const targets = range(200).map((i) => i % 2);
  const features = targets.map((target, i) => Float32Array.of(30 + target, 500 + ((i >> 1) % 2)));
  const groups = targets.map((target) => ({ examples: [0], pairs: [], ratings: [{ response: 0, target }] }));
  const weights = fitProbe(groups, features, OBJECTIVE);
  const scores = features.map((row) => dot(row, weights));
  expect(scores.map((score) => Number(score > 0))).toEqual(targets);
  expect(mean(scores)).toBeCloseTo(0, 3);
});

test("a new head ranks before any step has moved it", async () => {
  const rows = (chosen, rejected) => range(40, 10).map((i) => ({ prompt: `Q${i}`, chosen, rejected }));
  for (const texts of [
    ["aaa", "bbb"],
    ["bbb", "aaa"],
  ]) {
    const data = dataFile("rows.jsonl", jsonLines(rows(...texts)));
    const options = { model: "test/fixtures/models/llama", data, epochs: 1, learningRate: 1e-12, holdOut: 0.25 };
    expect((await trainReward({ ...options, out: dataFolder() })).accuracy).toBe(1);
  }
});

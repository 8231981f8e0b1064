import fc from "fast-check";
import { expect, test } from "vitest";
import { mean, range } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { advantage, combinedQuality, successfulPaths, wrongTurn } from "../../src/latent/analysis/critical-paths.js";
import { CollectionTally, statisticsWarnings } from "../../src/latent/analysis/statistics.js";
import { answer, gradedAs, questionOf } from "./inspect-samples.js";

function statisticsOf(...questions) {
  const tally = new CollectionTally();
  for (const question of questions) tally.add(question);
  return tally.result();
}

function withLabels(labels) {
  const question = gradedAs("1");
  return { ...question, nodes: labels.map((label, id) => ({ ...question.nodes[0], id, label })) };
}

const baseline = (...rollouts) => questionOf([], { rollouts });
const near = (value) => expect.closeTo(value, 4);

test("labels 0, 0.5, 1 and 1 have mean 0.625 and std 0.4146, and a null changes nothing", () => {
  expect(statisticsOf(withLabels([1, 0, null]), withLabels([0.5, 1])).labels).toEqual({
    ...{ numScored: 4, numTotal: 5, min: 0, max: 1, mean: 0.625, median: 0.75, std: near(0.4146) },
    quartiles: { q25: 0.375, q50: 0.75, q75: 1 },
    histogram: [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 2],
  });
});

test("the median from counts is the middle of the sorted labels", () => {
  const eighths = fc.array(
    fc.nat(8).map((n) => n / 8),
    { minLength: 1 },
  );
  const property = fc.property(eighths, (labels) => {
    const [sorted, n] = [labels.toSorted((a, b) => a - b), labels.length];
    expect(statisticsOf(withLabels(labels)).labels.median).toBe((sorted[(n - 1) >> 1] + sorted[n >> 1]) / 2);
  });
  fc.assert(property, { seed: 1 });
});

test("a label of exactly 0.7 is critical and one of 0.3 a failure, however it was summed", () => {
  const labels = [0.7, mean([0.7, 0.7, 0.7]), 0.69, 0.31, 0.1 + 0.2, 0];
  expect(statisticsOf(withLabels(labels))).toMatchObject({ criticalNodes: 2, failureNodes: 2 });
});

test("the collection's figures follow a hand count", () => {
  const cutOff = { rollouts: [{ ...answer(null), truncated: true }] };
  const failed = questionOf([[["15", cutOff, { status: "pruned" }]]], { isCorrect: false });
  expect(statisticsOf(gradedAs("011 111 011"), failed)).toMatchObject({
    ...{ totalQuestions: 2, totalPaths: 18, avgPathsPerQuestion: 9, correctQuestions: 1, accuracy: 0.5 },
    interval: [near(0.0945), near(0.9055)],
    ...{ gradedLeaves: 11, leafAccuracy: 7 / 11, truncatedShare: 1 / 11, noAnswerShare: 1 / 11 },
    ...{ mixedQuestions: 1, mixedLabelShare: 0.5 },
  });
});

test("an empty collection has nulls, and no NaN", () => {
  const statistics = statisticsOf();
  expect(statistics).toMatchObject({ accuracy: null, interval: null, mixedLabelShare: null, labels: { mean: null } });
  expect(JSON.parse(JSON.stringify(statistics))).toEqual(statistics);
});

test("the baseline method's answers are counted, and it is not blamed for having no tree", () => {
  const statistics = statisticsOf(baseline(answer("12"), answer("3"), answer("4", null)));
  expect(statistics).toMatchObject({ totalPaths: 0, leafAccuracy: 0.5, mixedLabelShare: null });
  expect(statisticsWarnings(statistics)).toEqual([]);
});

test.each([
  [["11 11", "11"], /cannot teach ranking. Every leaf is right/],
  [["00 00", "00"], /cannot teach ranking. Every leaf is wrong/],
  [["00 00", "11"], /cannot teach ranking. Within each question/],
  [["0", "1"], /cannot teach ranking.*--branching/],
])("grades %j get one warning that says why", (grades, warning) => {
  const statistics = statisticsOf(...grades.map((one) => gradedAs(one)));
  expect(statisticsWarnings(statistics)).toEqual([expect.stringMatching(warning)]);
});

test("one mixed question ends the warning", () => {
  expect(statisticsWarnings(statisticsOf(gradedAs("00"), gradedAs("01")))).toEqual([]);
});

test.each([
  [{ truncated: true }, /^67% .* cut off.*--max-new-tokens.*--method baseline/],
  [{ extractedAnswer: null }, /^67% .* no answer.*--max-new-tokens.*--method baseline/],
])("answers that are mostly %j are warned of", (flaw, warning) => {
  const bad = { ...answer("3"), ...flaw };
  const plain = statisticsOf(baseline(bad, bad, answer("12")));
  expect(statisticsWarnings({ ...plain, totalPaths: 3 })).toEqual([expect.stringMatching(warning)]);
  // Plain samples are the baseline already, and have no latent feedback.
  expect(statisticsWarnings(plain)).toEqual([expect.stringMatching(/^67% .*--max-new-tokens[^-]*$/)]);
});

// ε² = 1 - MS(within) / MS(total). For 1110|0001 that is 1 - (1.5 / 6) / (2 / 7).
test.each([
  ["11 11|00 00", 1],
  ["11 10|00 01", 0.125],
  ["10|01", -0.5],
])("the planner effect of %s is %d", (grades, share) => {
  expect(statisticsOf(gradedAs(grades)).plannerEffect).toEqual({ share: near(share), interval: null, questions: 1 });
});

const sampledAs = (leaves) =>
  questionOf([
    [leaves.map((grades) => ({ rollouts: [...grades].map((grade) => answer(grade === "1" ? "12" : "15")) }))],
  ]);

// By one-way analysis of variance, the share is 1 - MSW / MSB.
test.each([
  ["11 00", 1],
  ["11 10 00", 1 - 1 / 6 / 0.5],
  ["1110 1000", 1 - 0.25 / 0.5],
])("the path effect of the leaves %s is %d", (leaves, share) => {
  const { pathEffect } = statisticsOf(sampledAs(leaves.split(" ")));
  expect(pathEffect).toEqual({ share: near(share), interval: null, questions: 1 });
});

test("labels that are coin flips are mixed, and have no path effect", () => {
  const random = new Random(2);
  const flips = () =>
    sampledAs(
      range(8).map(() =>
        range(3)
          .map(() => random.below(2))
          .join(""),
      ),
    );
  const { mixedLabelShare, pathEffect } = statisticsOf(...range(300).map(flips));
  expect(mixedLabelShare).toBeGreaterThan(0.95);
  expect(Math.abs(pathEffect.share)).toBeLessThan(0.1);
  expect(statisticsOf(gradedAs("10|01")).pathEffect).toBeNull();
});

test("separate chains give no planner effect", () => {
  expect(statisticsOf(gradedAs("1|0|1")).plannerEffect).toBeNull();
});

test("where grades are coin flips, the planner effect's interval holds 0 about 19 times in 20", () => {
  const random = new Random(1);
  const flips = () => gradedAs("xx xx|xx xx|xx xx|xx xx".replace(/x/g, () => (random.uniform() < 0.3 ? "1" : "0")));
  const intervals = range(200).map(() => statisticsOf(...range(30).map(flips)).plannerEffect.interval);
  expect(mean(intervals.map(([low, high]) => Number(low <= 0 && high >= 0)))).toBeGreaterThan(0.92);
  expect(mean(intervals.map(([low, high]) => high - low))).toBeLessThan(0.25);
});

test("successful paths, advantages and quality follow the tree whose root is 7/9", () => {
  const { nodes } = gradedAs("011 111 011");
  const chains = successfulPaths(nodes).map((chain) => chain.map(({ id }) => id).join("-"));
  expect(chains).toEqual(["0-1-5", "0-1-6", "0-2-7", "0-2-8", "0-2-9", "0-3-11", "0-3-12"]);
  expect([1, 2, 4].map((id) => advantage(nodes, nodes[id]))).toEqual([-1 / 9, 2 / 9, -2 / 3].map(near));
  expect(combinedQuality({ score: 0.5, label: 1 })).toBeCloseTo(0.85);
  expect(combinedQuality({ score: 0.5, label: null })).toBeNull();
});

test.each([
  ["11 11|00 00", [1, 1, 1, 1], 0.5],
  ["11 00", [2, 2], 0.5],
  ["11 10", [6], 0.5],
  ["00 00", [], 0],
])("the wrong leaves of %s went wrong at nodes %j", (grades, ids, drop) => {
  const { nodes } = gradedAs(grades);
  const turns = nodes.flatMap((node) => wrongTurn(nodes, node) ?? []);
  expect(turns).toEqual(ids.map((id) => ({ node: nodes[id], drop })));
});

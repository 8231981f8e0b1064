import { expect, test } from "vitest";
import { InputError, RunError } from "../../src/base/errors.js";
import { range } from "../../src/base/numbers.js";
import { evaluateScores, fitCalibration, lengthBaselineOf } from "../../src/reward/metrics.js";

const group = (responses, feedback) => ({ prompt: "Q", joined: false, responses, pairs: [], ratings: [], ...feedback });
const paired = (chosen, rejected) => group([chosen, rejected], { pairs: [{ chosen: 0, rejected: 1, margin: 0 }] });
const rated = (response, target) => group([response], { ratings: [{ response: 0, target }] });

test("pairs give the worked accuracy, with ties as half", () => {
  const groups = [paired("a", "bb"), paired("😀", "b"), paired("a", "bb")];
  const scores = [2, 0.5, -1].map((chosen, i) => [chosen, [1, 0.5, 1][i]]);
  expect(evaluateScores(groups, scores)).toEqual({
    metric: "pair_accuracy",
    accuracy: 0.5,
    interval: [expect.closeTo(0.1253, 4), expect.closeTo(0.8747, 4)], // Wilson, n = 3.
    lengthBaseline: expect.closeTo(5 / 6, 12),
    lengthRule: "shorter",
    beatsBaseline: false,
    prompts: 3,
    pairs: 3,
    ratings: 0,
    loss: expect.closeTo(1.044446, 6),
    strictAccuracy: 1 / 3,
    ties: 1,
    meanChosen: 0.5,
    meanRejected: 2.5 / 3,
    meanGap: -1 / 3,
  });
});

test("a perfect scorer beats length on many prompts, but not on few, nor where length is perfect too", () => {
  const beats = (groups) => evaluateScores(groups, Array(groups.length).fill([1, 0])).beatsBaseline;
  const balanced = (count) => range(count).map((i) => (i % 2 ? paired("a", "bb") : paired("aa", "b")));
  expect([beats(balanced(40)), beats(balanced(4)), beats(Array(40).fill(paired("a", "bb")))]).toEqual([
    true,
    false,
    false,
  ]);
  expect(beats([paired("a", "b")])).toBe(false);
});

// Of the four ways to match a good response with a bad one, these scores order three correctly.
const RATED = [rated("a", 0), rated("b", 0), rated("cc", 1), rated("dd", 1)];
const RATED_SCORES = [[0.1], [0.4], [0.35], [0.8]];

test("ratings alone are judged by AUC", () => {
  const result = evaluateScores(RATED, RATED_SCORES);
  expect(result).toMatchObject({
    metric: "auc",
    accuracy: 0.75,
    auc: 0.75,
    aucInterval: result.interval,
    lengthAuc: 1,
  });
  expect(result).not.toHaveProperty("meanGap");
  expect(lengthBaselineOf(RATED)).toEqual({ metric: "auc", lengthBaseline: 1, lengthRule: "longer" });
});

test("with pairs and ratings, accuracy is on the pairs and AUC on the ratings", () => {
  const result = evaluateScores([paired("a", "b"), ...RATED], [[1, 0], ...RATED_SCORES]);
  expect(result).toMatchObject({ metric: "pair_accuracy", accuracy: 1, lengthBaseline: 0.5, auc: 0.75, lengthAuc: 1 });
  expect(evaluateScores([paired("a", "b"), rated("a", 1)], [[1, 0], [0]])).not.toHaveProperty("auc");
});

test("what cannot be measured is an error or undefined, never NaN", () => {
  const good = [rated("a", 1), rated("b", 1)];
  expect(() => evaluateScores(good, [[0], [1]])).toThrow(/both good and bad ratings/);
  expect(() => evaluateScores([], [])).toThrow(InputError);
  expect(() => evaluateScores([paired("a", "b")], [[NaN, 0]])).toThrow(RunError);
  expect([lengthBaselineOf(good), fitCalibration(good, [[0], [1]])]).toEqual([undefined, undefined]);
});

test("a calibration never falls as the score rises", () => {
  expect(fitCalibration(RATED, [[12], [12], [10], [10]]).scale).toBeGreaterThan(0);
});

test("calibration on separable ratings gives Platt's targets", () => {
  // Two ratings a class: P(good) is 1/4 at a score of 10 and 3/4 at 12.
  const calibration = fitCalibration(RATED, [[10], [10], [12], [12]]);
  expect(calibration).toEqual({ scale: expect.closeTo(Math.log(3), 6), offset: expect.closeTo(-11 * Math.log(3), 5) });
  const flat = fitCalibration(RATED, [[3], [3], [3], [3]]);
  expect(flat.scale * 3 + flat.offset).toBeCloseTo(0, 12);
});

import { expect, test } from "vitest";
import { fitCalibration } from "../../src/reward/metrics.js";
import { calibrated } from "../../src/stats/calibration.js";

const PAIR = { prompt: "Q", responses: ["a", "b"], pairs: [{ chosen: 0, rejected: 1, margin: 0 }], ratings: [] };
const fit = (scores, group = PAIR) =>
  fitCalibration(
    scores.map(() => group),
    scores,
  );

test("a score that wins three pairs of four has that chance, drawn in by Platt's prior", () => {
  const calibration = fit([
    [7, 3],
    [7, 3],
    [7, 3],
    [3, 7],
  ]);
  // With 4 winners and 4 losers the targets are 5/6 and 1/6, so 3/4 · 5/6 + 1/4 · 1/6 = 2/3.
  expect([7, 5, 3].map((score) => calibrated(calibration, score))).toEqual(
    [2 / 3, 1 / 2, 1 / 3].map((p) => expect.closeTo(p, 6)),
  );
});

test("scores that drift from prompt to prompt promise less, though every pair is right", () => {
  const drifting = fit([
    [101, 100],
    [1, 0],
    [-99, -100],
  ]);
  expect(calibrated(drifting, 101)).toBeCloseTo(0.5, 1);
});

test("a scorer that ranks backwards gives about one half", () => {
  expect(
    calibrated(
      fit([
        [0, 1],
        [0, 2],
      ]),
      2,
    ),
  ).toBeCloseTo(0.5, 2);
});

test("ratings that differ come before pairs", () => {
  const rated = { ...PAIR, ratings: [0, 1].map((response) => ({ response, target: response })) };
  expect(calibrated(fit([[0, 1]], rated), 1)).toBeCloseTo(2 / 3, 6);
});

import { describe, expect, test } from "vitest";
import { range } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { calibrateLevels } from "../../src/latent/prm/calibrate.js";
import { evaluateTrees } from "../../src/latent/prm/metrics.js";
import { bootstrapInterval } from "../../src/stats/bootstrap.js";
import { sigmoid } from "../../src/stats/logistic.js";

const GOLD = "9";

/** A leaf with these answers and this PRM score. */
function leaf(given, score, heuristic = 0) {
  const answers = [given].flat().map((answer) => ({ answer, isCorrect: answer === GOLD }));
  const label = answers.filter(({ isCorrect }) => isCorrect).length / answers.length;
  return { answers, label, heuristic, scores: [score], path: [] };
}

const evaluate = (...questions) =>
  evaluateTrees(
    questions.map((leaves, i) => ({ key: String(i), levels: [[], [], leaves] })),
    1,
  );

const METHODS = ["randomLeaf", "heuristic", "majorityVote", "bestOfN", "weightedVote", "oracle"];
const row = (evaluation) => METHODS.map((method) => evaluation[method]?.value ?? null);

describe("the table", () => {
  test("answers 7, 7, 9 scored 0.2, 0.3, 0.9 fool the majority and not the PRM", () => {
    const evaluation = evaluate([leaf("7", 0.2, 0.8), leaf("7", 0.3), leaf("9", 0.9)]);
    expect(row(evaluation)).toEqual([1 / 3, 0, 0, 1, 1, 1]);
    expect(evaluation).toMatchObject({ accuracy: 1, interval: evaluation.bestOfN.interval, mixedQuestions: 1 });
    expect(evaluation.brier).toBeCloseTo((0.04 + 0.09 + 0.01) / 3, 12);
  });

  test("tied choices earn their mean correctness", () => {
    const leaves = [leaf("7", 0.5, 1), leaf("9", 0.5, 1), leaf("8", 0.5), leaf("6", 0.25)];
    expect(row(evaluate(leaves))).toEqual([1 / 4, 1 / 2, 1 / 4, 1 / 3, 1 / 3, 1]);
  });

  test("a leaf earns the share of its answers that are right, and each answer votes", () => {
    const evaluation = evaluate([leaf(["9", "9", "9", "7"], 0.2), leaf(["7", "8", "8", "9"], 0.9, 1)]);
    // Votes for 9, 8, 7: 4, 2, 2, and weighted 1.5, 1.8, 1.1.
    expect(row(evaluation)).toEqual([0.5, 0.25, 1, 0.25, 0, 1]);
    expect(evaluation.brier).toBeCloseTo((3 * 0.64 + 0.04 + 0.01 + 3 * 0.81) / 8, 12);
  });

  test("a missing answer has no vote, and a question with none is lost", () => {
    const evaluation = evaluate([leaf(null, 0.9), leaf(null, 0.8), leaf("9", 0.1)], [leaf(null, 0.5)]);
    expect(row(evaluation)).toEqual([1 / 6, 1 / 6, 0.5, 0, 0.5, 0.5]);
    expect(evaluation).toMatchObject({ rollouts: 4, unanswered: 3 });
  });

  test("labels without answers give no votes and no verdict", () => {
    const evaluation = evaluate([leaf("9", 0.9), leaf("7", 0.1)].map((node) => ({ ...node, answers: [] })));
    expect(row(evaluation)).toEqual([0.5, 0.5, null, 1, null, 1]);
    expect(evaluation).toMatchObject({ verdict: null, bestOfNMinusVote: null });
  });

  test("a question that was collected twice counts once", () => {
    const tree = (key, answer) => ({ key, levels: [[], [], [leaf(answer, 0.5)]] });
    const evaluation = evaluateTrees([tree("a", "9"), tree("b", "7"), tree("a", "9")], 1);
    expect(evaluation).toMatchObject({ accuracy: 0.5, questions: 2, trees: 3 });
  });

  test("8 of 10 has Wilson's interval", () => {
    const { interval } = evaluate(...range(10).map((i) => [leaf(i < 8 ? "9" : "7", 0.5)]));
    expect(interval.map((end) => end.toFixed(4))).toEqual(["0.4902", "0.9433"]);
  });
});

describe("two stages", () => {
  const inner = (path, score) => ({ path, scores: [score], label: 0.5, answers: [], heuristic: 0 });
  const decoded = (path, first, answer, score, meanLogProbability, tokens) => ({
    ...leaf(answer, first),
    path,
    answers: [{ answer, isCorrect: answer === GOLD, score, meanLogProbability, tokens }],
  });
  // The first stage's best leaf is 6, but it is below the worse planner.
  const levels = [
    [inner([0], 0.6), inner([1], 0.4)],
    [inner([0, 2], 0.5), inner([1, 3], 0.9)],
    [
      decoded([0, 2, 4], 0.3, "9", 0.8, -2, 10),
      decoded([0, 2, 5], 0.4, "7", 0.1, -1, 20),
      decoded([1, 3, 6], 0.9, "7", 0.2, -3, 30),
      decoded([1, 3, 7], 0.2, null, 0.9, -0.5, 40),
    ],
  ];
  const keeping = (keep, own = levels) => evaluateTrees([{ key: "a", levels: own }], 1, keep);

  test("the main figures are the second stage's, and the first stage keeps its own", () => {
    const evaluation = keeping([1, 1, 2]);
    expect(row(evaluation)).toEqual([1 / 4, 1 / 4, 0, 1, 1, 1]);
    expect(evaluation).toMatchObject({
      stages: ["first", "second"],
      bestOfNMinusVote: { value: 1 },
      withinQuestionAuc: { value: 2 / 3 },
      aucByLevel: { refiner: { value: 1 / 3 } },
      firstStage: { bestOfN: { value: 0 }, weightedVote: { value: 0 }, withinQuestionAuc: { value: 1 / 3 } },
      logProbability: { value: 0, minusVote: { value: 0 } },
    });
  });

  test.each([
    [[1, 1, 2], 1, 0.3],
    [[1, 1, 1], 0, 0.2],
    [[2, 1, 2], 0, 0.7],
    [[2, 2, 3], 1, 0.6],
  ])("keeping %j earns %d for %d of the tokens", (keep, value, decodedShare) => {
    expect(keeping(keep).pruned).toMatchObject({ keep, value, decodedShare, minusVote: { value } });
  });

  test("the kept answers vote with their probabilities, so two likely ones outweigh the likeliest", () => {
    const leaves = [
      decoded([0, 2, 4], 0.5, "9", 0.5, -1, 1),
      ...[5, 6].map((id) => decoded([0, 2, id], 0.5, "7", 0.3, -1, 1)),
    ];
    expect(keeping([1, 1, 3], levels.with(2, leaves))).toMatchObject({
      bestOfN: { value: 1 },
      weightedVote: { value: 0, minusVote: { value: 0 } },
      pruned: { value: 0 },
    });
    expect(keeping([1, 1, 2]).weightedVote).toMatchObject({ value: 1, minusVote: { value: 1 } });
  });

  test("random pruning to one planner finds the right answer half of the time, for half of the tokens", () => {
    const trees = range(20).map((i) => ({ key: String(i), levels }));
    const { randomPruning, pruned } = evaluateTrees(trees, 1, [1, 1, 2]);
    expect(randomPruning.value).toBeCloseTo(0.5, 1);
    expect(randomPruning.decodedShare).toBeCloseTo(0.5, 1);
    expect(pruned.minusRandom.value).toBeCloseTo(0.5, 1);
  });

  test("without a second stage the kept leaves vote, and the share counts answers", () => {
    const bare = levels.with(
      2,
      levels[2].map((node) => ({ ...node, ...leaf(node.answers[0].answer, node.scores[0]), path: node.path })),
    );
    expect(keeping([2, 2, 3], bare)).toMatchObject({
      stages: ["first"],
      logProbability: null,
      pruned: { value: 0, decodedShare: 0.75 },
    });
  });
});

describe("AUC", () => {
  test("spotting easy questions raises the pooled figure only", () => {
    const question = (answers, score) => [...answers].map((answer) => leaf(answer, score));
    const evaluation = evaluate(question("9997", 0.75), question("9777", 0.25), question("77", 0.1));
    expect(evaluation.withinQuestionAuc).toMatchObject({ value: 0.5, questions: 2 });
    expect(evaluation.pooledAuc.value).toBeCloseTo((3 * 5.5 + 3.5) / (4 * 6), 12);
  });

  test("each level has its own, in which a higher label must get the higher score", () => {
    const node = (label, score) => ({ label, scores: [score], answers: [], heuristic: 0, path: [] });
    const levels = [[node(0.5, 0.9)], [node(0.25, 0.2), node(0.5, 0.1), node(0.75, 0.3)], [node(0, 0.6), node(1, 0.4)]];
    expect(evaluateTrees([{ key: "a", levels }], 1).aucByLevel).toMatchObject({
      planner: null,
      critic: { value: 2 / 3 },
      refiner: { value: 0 },
    });
  });
});

describe("the verdict", () => {
  const WIN = [leaf("7", 0.2), leaf("7", 0.3), leaf("9", 0.9)];
  const LOSS = [leaf("9", 0.2), leaf("9", 0.3), leaf("7", 0.9)];
  const DRAW = [leaf("9", 0.5)];

  test.each([
    [12, 1, 20, "beats", "beats the majority vote"],
    [1, 12, 20, "loses", "loses to the majority vote"],
    [8, 6, 20, "unclear", "cannot be told from the majority vote."],
    [3, 0, 0, "unclear", "they differ on 3"],
  ])("%d wins, %d losses and %d draws: %s", (wins, losses, draws, verdict, sentence) => {
    const evaluation = evaluate(...Array(wins).fill(WIN), ...Array(losses).fill(LOSS), ...Array(draws).fill(DRAW));
    expect(evaluation).toMatchObject({ verdict, conclusion: expect.stringContaining(sentence) });
    expect(evaluation.bestOfNMinusVote.value).toBeCloseTo((wins - losses) / (wins + losses + draws), 12);
  });

  test("the bootstrap of 30 ones in 100 gives the quantiles of that binomial", () => {
    const values = range(100).map((i) => Number(i < 30));
    expect(bootstrapInterval(values, new Random(1))).toEqual([0.21, 0.39]);
  });
});

describe("calibration", () => {
  const drawn = (probability) => {
    const random = new Random(1);
    return range(4000).map(() => {
      const score = random.normal();
      return { score, target: Number(random.uniform() < probability(score)) };
    });
  };

  test("each level gets the scale and the offset that its labels were drawn with", () => {
    const fits = calibrateLevels([drawn((x) => sigmoid(2 * x - 1)), drawn((x) => sigmoid(x + 1))]);
    const rounded = fits.map(({ scale, offset }) => [scale, offset].map((value) => Math.round(2 * value) / 2));
    expect(rounded.flat()).toEqual([2, -1, 1, 1]);
  });

  test("labels that fall with the logit give the base rate, and never a reversed ranking", () => {
    const [{ scale, offset }] = calibrateLevels([drawn((x) => (x < 0 ? 0.4 : 0))]);
    expect(scale).toBeGreaterThan(0);
    expect(sigmoid(2 * scale + offset)).toBeCloseTo(0.2, 1);
  });
});

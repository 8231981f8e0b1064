import { describe, expect, test } from "vitest";
import { range } from "../../src/base/numbers.js";
import { align, meanLength, solveRealignment } from "../../src/latent/alignment.js";
import { gradeQuestion } from "../../src/latent/collect.js";
import { Perturbation } from "../../src/latent/diversity.js";
import { assignLabels } from "../../src/latent/labels.js";
import { baseScore, scoreLevel, similarity } from "../../src/latent/path-score.js";
import { heuristicSelection } from "../../src/latent/pruning.js";
import { chooseParents } from "../../src/latent/shape.js";
import { extractAnswer } from "../../src/grading/answers.js";
import { testStorage } from "../support/engine.js";

const near = (values) => values.map((value) => expect.closeTo(value, 4));
const ids = (nodes) => nodes.map(({ id }) => id);

describe("alignment", () => {
  test("a state keeps its direction and gets the embeddings' mean length", async () => {
    const bytes = new Uint8Array(Float32Array.of(3, 4, 0, 1, 9, 9).buffer);
    const table = { type: "f32", read: async (offset, into) => into.set(bytes.subarray(offset, offset + into.length)) };
    expect(await meanLength(table, 2, 2)).toBe(3);
    expect([...align({ radius: 2 }, Float32Array.of(3, 4))]).toEqual(near([1.2, 1.6]));
    expect([...align({ radius: 2 }, Float32Array.of(0, 0))]).toEqual([0, 0]);
  });

  test("realignment finds the map that made the embeddings from the output matrix", async () => {
    const rows = range(2500).map((i) => [Math.sin(i), Math.cos(3 * i) + Math.sin(i)]);
    const output = Float32Array.from(rows.flat());
    const embeddings = Float32Array.from(rows.flatMap(([x, y]) => [x + 3 * y, 2 * x + 4 * y]));
    const columns = await solveRealignment((await testStorage()).device, { embeddings, output, width: 2 });
    expect(columns.map((column) => [...column])).toEqual([near([1, 3]), near([2, 4])]);
    // (1, 0) W = (1, 2)
    expect([...align({ radius: Math.sqrt(5), columns }, Float32Array.of(1, 0))]).toEqual(near([1, 2]));
  });
});

describe("noise", () => {
  // Every uniform draw is the top of its range, and every normal draw 1.
  const draws = { uniform: () => 1, normal: () => 1 };
  const moved = (settings, step, hasRivals = true) => {
    const all = { noiseScale: 1, temperature: 0.6, latentSteps: 2, ...settings };
    return new Perturbation(all, draws, hasRivals).apply(Float32Array.of(0, 2, 4), step)[0];
  };

  test.for([
    [{ diversityStrategy: "temperature" }, 0, 0.4 * 2],
    [{ diversityStrategy: "temperature" }, 2, 0.4 * 0.8 * 2],
    [{ diversityStrategy: "noise" }, 1, 0.45 * 0.85 * 1.5],
    [{ diversityStrategy: "noise", temperature: 0.1 }, 0, 0.45 * 2],
    [{ diversityStrategy: "noise", temperature: 0 }, 0, 0.45],
    [{ diversityStrategy: "hybrid", noiseScale: 2 }, 0, 2 * (0.8 + 0.45 * 1.5)],
    [{ diversityStrategy: "hybrid", noiseScale: 0 }, 1, 0],
  ])("%o at step %i moves a value by %f", ([settings, step, expected]) => {
    expect(moved(settings, step)).toBeCloseTo(expected, 5);
  });

  test("the only node of a level keeps the base temperature, and none goes below 0", () => {
    expect(moved({ diversityStrategy: "noise" }, 0, false)).toBeCloseTo(0.45, 5);
    expect(new Perturbation({ temperature: 0.1 }, { uniform: () => 0 }, true).temperature).toBe(0);
  });
});

describe("the path score", () => {
  const [east, north, west] = [
    [1, 0],
    [0, 1],
    [-1, 0],
  ];

  test("smooth steps score higher", () => {
    expect(baseScore([east, east])).toBeCloseTo(0.6061, 4);
    expect(baseScore([east, west])).toBeCloseTo((0.3 * Math.exp(-100 / 15) + 0.2) / 0.6, 9);
    expect(baseScore([east])).toBeCloseTo((0.3 * Math.exp(-10 / 0.6 / 15) + 0.15) / 0.6, 9);
  });

  test("each metric gives its similarity", () => {
    const [a, b] = [Float64Array.of(Math.log(3), 0), Float64Array.of(0, Math.log(3))];
    expect(similarity("cosine", a, b)).toBeCloseTo(0.5, 9);
    expect(similarity("l2", a, b)).toBeCloseTo(1 / (1 + Math.SQRT2 * Math.log(3)), 9);
    // (3/4, 1/4) against (1/4, 3/4): each KL is ln(3) / 2.
    expect(similarity("kl_divergence", a, b)).toBeCloseTo(3 ** -0.5, 9);
  });

  test("consistency spans 0 to 1 within a level, and is left out for a single node", () => {
    const level = [east, east, north].map((step) => [step, step]);
    expect(scoreLevel(level, "cosine").map(({ score }) => score)).toEqual(near([0.76365, 0.76365, 0.36365]));
    expect(scoreLevel(level.slice(0, 2), "cosine")[0].latentConsistency).toBe(0.5);
    expect(scoreLevel(level.slice(0, 1), "cosine")[0].score).toBeCloseTo(0.6061, 4);
  });
});

describe("pruning, merging and parents", () => {
  const level = (scores, each = () => ({})) =>
    scores.map((score, id) => ({ id, agent: 0, score, latents: Array(5), hidden: [1, 0], ...each(id) }));
  const select = (settings) =>
    heuristicSelection({ pruningStrategy: null, topkK: 2, mergeThreshold: null, ...settings });
  const rising = range(10).map((i) => i / 10);

  test("topk keeps the best, and ties go to the lower id", () => {
    expect(ids(select({ pruningStrategy: "topk" })(level([0.5, 0.9, 0.5])))).toEqual([1, 0]);
  });

  test("adaptive keeps half, prefers consistent nodes if there are enough, and keeps one leaf", () => {
    const adaptive = select({ pruningStrategy: "adaptive" });
    expect(ids(adaptive(level(rising)))).toEqual([9, 8, 7, 6, 5]);
    expect(ids(adaptive(level([0.1, 0.2, 0.3])))).toEqual([2, 1]);
    expect(ids(adaptive(level(rising, (id) => ({ latentConsistency: id < 5 ? 0.9 : 0 }))))).toEqual([4, 3, 2, 1, 0]);
    expect(ids(adaptive(level(rising, (id) => ({ latentConsistency: id < 4 ? 1 : 0 }))))).toEqual([9, 8, 7, 6, 5]);
    expect(ids(adaptive(level(rising, () => ({ agent: 2 }))))).toEqual([9]);
  });

  test("diversity passes over a better node that is like one it has", () => {
    const nodes = level([0.9, 0.8, 0.3], (id) => ({ hidden: id === 2 ? [0, 1] : [1, 0] }));
    expect(ids(select({ pruningStrategy: "diversity", topkK: 1 })(nodes))).toEqual([0, 2]);
  });

  test("the budget runs down over one question's levels, and always leaves one node", () => {
    const budget = select({ pruningStrategy: "budget" });
    const costly = () => level([0.1, 0.2], () => ({ latents: Array(3000) }));
    expect([costly(), costly(), costly()].map((nodes) => budget(nodes).length)).toEqual([2, 1, 1]);
  });

  test.for([
    [[0.5, 0.6], 0.55],
    [[0.2, 0.6], 0.5],
    [[0.1, 0.9], 0.9],
  ])("like critics with the scores %o go on as the better one, with %f", ([scores, expected]) => {
    const nodes = level([...scores, 0.05], (id) => ({ agent: 1, hidden: id === 2 ? [0, 1] : [1, id / 10] }));
    expect(ids(select({ mergeThreshold: 0.9 })(nodes))).toEqual([1, 2]);
    expect(nodes[0]).toMatchObject({ status: "merged", mergedInto: 1 });
    expect(nodes.map(({ mergedScore }) => mergedScore)).toEqual([undefined, expect.closeTo(expected, 9), undefined]);
    expect(select({ mergeThreshold: 0.9 })(level(scores))).toHaveLength(2);
  });

  test("ten paths from four parents are 3, 3, 2 and 2", () => {
    const families = chooseParents({ numPaths: 10, numParentPaths: 4 }, level(rising));
    expect(families.map(({ parent, count }) => `${parent.id}:${count}`)).toEqual(["9:3", "8:3", "7:2", "6:2"]);
  });
});

describe("labels", () => {
  const node = (id, parentId, grades = []) => ({ id, parentId, rollouts: grades.map((isCorrect) => ({ isCorrect })) });
  const graded = (gold, texts, scores = []) => {
    const leaves = texts.map((decodedAnswer, i) => ({
      ...{ id: i + 1, parentId: 0, score: scores[i] ?? 0.5 },
      rollouts: [{ decodedAnswer, extractedAnswer: extractAnswer(decodedAnswer), truncated: false }],
    }));
    return gradeQuestion({ index: 0, question: "?", gold, kind: "number" }, { nodes: [node(0, null), ...leaves] });
  };

  test("an inner node has the mean of its children", () => {
    const leaves = [0, 1, 1, 1, 1, 1, 0, 1, 1].map((grade, i) => node(4 + i, 1 + Math.floor(i / 3), [grade === 1]));
    const nodes = [node(0, null), node(1, 0), node(2, 0), node(3, 0), ...leaves];
    assignLabels(nodes);
    expect(nodes.slice(0, 4).map(({ label }) => label)).toEqual(near([7 / 9, 2 / 3, 1, 2 / 3]));
  });

  test("a node with no graded answer below it has no label, and does not count", () => {
    const nodes = [node(0, null), node(1, 0, [true, null]), node(2, 0), node(3, 0, [false]), node(4, 2, [null])];
    assignLabels(nodes);
    expect(nodes.map(({ label }) => label)).toEqual([0.5, 1, null, 0, null]);
  });

  test("each leaf has its own verdict", async () => {
    const { nodes } = await graded("12", ["12", "15", "12"]);
    expect(nodes.map(({ label }) => label)).toEqual([2 / 3, 1, 0, 1]);
  });

  test("gold plays no part in the final answer", async () => {
    expect(await graded("8", ["5", "5", "8"])).toMatchObject({ finalAnswer: "5", isCorrect: false });
  });

  test("votes count values, not texts, and no answer is no vote", async () => {
    const texts = ["7", "\\boxed{6}", "It is 6.0", "Hm", "Hm", "Hm"];
    expect(await graded("6", texts)).toMatchObject({ finalAnswer: "6", isCorrect: true });
    expect(await graded("6", ["Hm"])).toMatchObject({ finalAnswer: null, isCorrect: false });
  });

  test("a tied vote goes to the higher score, and then to the lower id", async () => {
    expect((await graded("1", ["1", "2"], [0.4, 0.6])).finalAnswer).toBe("2");
    expect((await graded("2", ["1", "2"])).finalAnswer).toBe("1");
  });
});

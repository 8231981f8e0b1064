import { describe, expect, test } from "vitest";
import { range, sum } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { embedGroup } from "../../src/selector/training/groups.js";
import * as losses from "../../src/selector/training/losses.js";
import { randomDropout } from "../../src/selector/model/pointer.js";
import { softmax, topPositions, sequenceLogProbability } from "../../src/selector/model/plackett-luce.js";
import { withBeamMembers } from "../../src/selector/pools.js";
import { propose } from "../../src/selector/model/propose.js";
import { holdOutQueries } from "../../src/selector/training/groups.js";
import { GrpoTrainer, RceTrainer, RL_DEFAULTS } from "../../src/selector/training/reinforce.js";
import { DEFAULT_REWARD, REWARD_MODES, rewardOf, hasRewardSpread } from "../../src/selector/training/rewards.js";
import { Selector } from "../../src/selector/model/selector.js";
import { labelBeams, SUPERVISED_DEFAULTS, SupervisedTrainer } from "../../src/selector/training/supervised.js";
import { AdamW } from "../../src/tensor/adamw.js";
import { expectedOf, forThisTest, largestDifference, testStorage } from "../support/engine.js";

const near = (actual, expected, within = 1e-6) => expect(largestDifference(actual, expected)).toBeLessThan(within);
const wave = (count, phase) => Float32Array.from(range(count), (i) => Math.sin(i ** 2 * 0.37 + phase));

const corpusOf = (vectors) => ({
  train: vectors,
  query: (index) => vectors[index],
  input: (query, pool) => ({ query, pool: Array.from(pool, (index) => vectors[index]) }),
});

/** The weights, items and group of test/reference/selector_model.py. */
async function reference(size) {
  const storage = await testStorage({ threads: 1 });
  const selector = Selector.create(storage, { network: "pointer", embeddingWidth: size, width: 4 }, 1);
  for (const [name, tensor] of selector.weights) tensor.write(wave(tensor.size, sum(Buffer.from(name))));
  const old = selector.copy(storage);
  forThisTest(await AdamW.create(storage.device, selector.weights));
  const sequences = [
    [9, 2],
    [5, 14],
    [11, 9],
    [2, 20],
  ];
  const group = { queryId: 0, pool: Int32Array.of(9, 2, 14, 5, 20, 11), sequences, rewards: [2, 0, 1.6, 0] };
  const data = { train: [group], heldOut: [], corpus: corpusOf(range(24).map((index) => wave(size, index))) };
  return { storage, selector, old, data, embedded: embedGroup(group, data), expected: expectedOf("selector")[size] };
}

function expectOutcome(selector, loss, expected) {
  expect(loss).toBeCloseTo(expected.loss, 4);
  expect([...selector.weights.keys()].sort()).toEqual(Object.keys(expected.gradients).sort());
  for (const [name, gradient] of Object.entries(expected.gradients))
    near(selector.weights.get(name).gradient.read(), gradient, 1e-4 * Math.max(0.1, ...gradient.map(Math.abs)));
}

const NO_DROPOUT = { attentionDropout: 0, dropout: 0 };

describe.each([4, 6, 18])("with embeddings of width %i, PyTorch gives the same", (size) => {
  test("scores, and supervised loss and gradients on pools of unequal sizes", async () => {
    const { storage, selector, data, embedded, expected } = await reference(size);
    near(await selector.policy(embedded), expected.scores, 1e-4);
    const sequences = [
      [2, 0],
      [4, 1],
    ];
    const train = [
      { queryId: 0, pool: range(5, 3), sequences },
      { queryId: 1, pool: range(19, 2), sequences: [[17, 3]] },
    ];
    const settings = { ...SUPERVISED_DEFAULTS, ...NO_DROPOUT };
    const trainer = new SupervisedTrainer(storage, selector, data.corpus, { train, heldOut: [] }, settings);
    expectOutcome(selector, (await trainer.accumulate(0)).loss, expected.supervised);
  });

  test("RCE loss and gradients", async () => {
    const { selector, data, expected } = await reference(size);
    const trainer = new RceTrainer(selector, data, { ...RL_DEFAULTS, ...NO_DROPOUT });
    expectOutcome(selector, (await trainer.accumulate(0)).loss, expected.rce);
  });

  test("loss and gradients under the same dropout", async () => {
    const { selector, embedded, expected } = await reference(size);
    const dropout = (site, count) => Float32Array.from(range(count), (i) => ((i + site.length) % 5 ? 1.25 : 0));
    const weights = softmax(losses.standardised(embedded.rewards), 2);
    let result;
    const gradientOf = (scores) =>
      (result = losses.weightedCrossEntropy(scores, embedded.sequences, weights, 0.1)).gradient;
    await selector.addGradient([embedded], dropout, gradientOf);
    expectOutcome(selector, result.loss, expected.dropout);
  });

  test("GRPO loss, KL and gradients, with ratios inside and outside the clip", async () => {
    const { selector, old, data, expected } = await reference(size);
    const [key, shift] = [old.weights.get("pointer.key.weight"), wave(16, 1)];
    key.write(key.read().map((value, i) => value + 0.03 * shift[i]));
    const { loss, kl } = await new GrpoTrainer(selector, old, data, RL_DEFAULTS).accumulate(0);
    expect(kl).toBeCloseTo(expected.grpo.kl, 5);
    expectOutcome(selector, loss, expected.grpo);
  });
});

describe("the network", () => {
  test("has 525,824 parameters at a width of 256 over 512, each drawn from its own range", async () => {
    const { weights } = Selector.create(
      await testStorage({ threads: 1 }),
      { network: "pointer", embeddingWidth: 512, width: 256 },
      42,
    );
    expect(sum([...weights.values()].map(({ size }) => size))).toBe(525_824);
    const bounds = { input: Math.sqrt(6 / 768), "attention.output": 1 / 16 };
    for (const part of ["query", "key", "value"]) bounds[`attention.${part}`] = Math.sqrt(6 / 1024);
    for (const [name, bound] of Object.entries(bounds)) {
      const values = weights.get(`${name}.weight`).read().sort();
      near([values[0], values[(3 * values.length) / 4], values.at(-1)], [-bound, bound / 2, bound], bound / 50);
    }
    for (const [name, tensor] of weights) {
      if (/bias|norm/.test(name)) expect(new Set(tensor.read())).toEqual(new Set([Number(name === "norm.weight")]));
      if (!name.startsWith("pointer")) continue;
      const squares = tensor.read().map((value, i) => (value - Number(i % 257 === 0)) ** 2);
      expect(Math.sqrt(sum(squares)) / 256).toBeCloseTo(0.01, 3);
    }
  });

  test("gives a zero embedding the score 0, and finite gradients", async () => {
    const { selector, embedded } = await reference(6);
    const choice = { query: new Float32Array(6), pool: [new Float32Array(6), ...embedded.pool] };
    expect(Math.abs((await selector.policy(choice))[0])).toBe(0);
    await selector.addGradient([choice], undefined, (scores) => losses.supervisedLoss(scores, [0, 1]).gradient);
    for (const { gradient } of selector.weights.values()) expect(gradient.read().every(Number.isFinite)).toBe(true);
  });

  test("drops attention weights and pointer vectors at their own rates, and keeps the mean", () => {
    const dropout = randomDropout(0.1, 0.5, new Random(1));
    for (const [site, rate] of Object.entries({ attention: 0.1, query: 0.5, keys: 0.5 })) {
      const factors = dropout(site, 20_001);
      near([factors.filter((factor) => factor === 0).length / 20_001, sum(factors) / 20_001], [rate, 1], 0.02);
    }
  });

  test("leaves earlier picks out of the softmax, and picks greedily with ties to the lower position", () => {
    near(
      [sequenceLogProbability([2, 1, 0], [0, 1]), sequenceLogProbability([2, 1, 0], [1, 0])],
      [-0.720868, -1.534534],
    );
    expect(topPositions([1, 3, 0, 3, 2], 3)).toEqual([1, 3, 4]);
  });
});

describe("supervised labels", () => {
  test("are positions in the pool", () => {
    expect(labelBeams({ queryId: 3, rows: [[12, 40]], pool: [40, 7, 12] }, "best-first").sequences).toEqual([[2, 0]]);
    expect(labelBeams({ queryId: 3, rows: [[12, 40]], pool: [40, 7, 12] }, "best-last").sequences).toEqual([[0, 2]]);
  });

  test("of a record without a pool take the places of the rebuilt pool's last other members", () => {
    const rows = [
      [8, 4],
      [9, 8],
    ];
    expect(labelBeams({ queryId: 0, rows, pool: withBeamMembers([1, 2, 3, 4], { rows }) }, "best-first")).toMatchObject(
      {
        pool: [1, 8, 9, 4],
        sequences: [
          [1, 3],
          [2, 1],
        ],
      },
    );
  });

  test("are held out by query, whatever the order of the file", () => {
    const queries = range(50).map((queryId) => ({ queryId }));
    const { train, heldOut } = holdOutQueries(queries, SUPERVISED_DEFAULTS.validationShare, 42);
    expect([
      train.length,
      heldOut.length,
      holdOutQueries(queries, RL_DEFAULTS.validationShare, 42).heldOut.length,
    ]).toEqual([45, 5, 10]);
    expect(holdOutQueries(queries.toReversed(), 0.1, 42)).toEqual({ train, heldOut });
    expect(holdOutQueries(queries, 0.1, 43).heldOut).not.toEqual(heldOut);
  });
});

describe("proposals", () => {
  const NONE = { shots: 2, beams: 0, temperatures: [], retrievals: 0, randoms: 0, dedup: "ordered" };
  const only = (settings, scores, cosines = scores, seed = 1) =>
    propose(scores, cosines, { ...NONE, ...settings }, new Random(seed));

  test("are 5 beams, 2 samples at each of two temperatures, 5 retrievals and 1 random pointer", () => {
    const all = propose(wave(64, 0), wave(64, 2), { shots: 2, dedup: "ordered" }, new Random(1));
    const kinds = all.map(({ genMethod, temperature, beamRank }) => `${genMethod}${temperature ?? beamRank ?? ""}`);
    expect(kinds.join(" ")).toBe(
      `beam0 beam1 beam2 beam3 beam4 sample1 sample1 sample1.3 sample1.3 ${"retrieval ".repeat(5)}random`,
    );
    const filled = (index) => Object.keys(all[index]).filter((key) => all[index][key] !== null);
    expect([0, 5, 9, 14].map((index) => filled(index).sort().join())).toEqual([
      "beamRank,beamScore,genMethod,logprobScore,pointerPos",
      "genMethod,logprobScore,pointerPos,temperature",
      "genMethod,pointerPos,similarityScore",
      "genMethod,pointerPos",
    ]);
  });

  test("by beam search are ranked by ln π, and score the sum of their steps' probabilities", () => {
    const beams = only({ beams: 5 }, [2, 1, 0]);
    expect(beams.map(({ pointerPos }) => pointerPos.join(""))).toEqual(["01", "10", "02", "20", "12"]);
    near([beams[0].logprobScore, beams[1].logprobScore], [-0.720868, -1.534534]);
    near([beams[0].beamScore], [0.665241 + 0.731059]);
  });

  test("by sampling come as often as softmax(s / τ) says", () => {
    const draws = range(3000).map((seed) => only({ temperatures: [1.3] }, [2.6, 1.3, 0], [], seed)[0]);
    const hits = draws.filter(({ pointerPos }) => pointerPos.join() === "1,0");
    near([hits.length / 3000], [Math.exp(-1.534534)], 0.02);
    near([hits[0].logprobScore], [-1.534534]);
  });

  test("by retrieval are neighbouring ranks, while the pool lasts", () => {
    const found = only({ retrievals: 5 }, [0, 0, 0, 0], [0.1, 0.9, 0.5, 0.5]);
    expect(found.map(({ pointerPos }) => pointerPos.join(""))).toEqual(["12", "23", "30"]);
    near(
      found.map(({ similarityScore }) => similarityScore),
      [0.7, 0.5, 0.3],
    );
  });

  test("with the same members are one, by beam before retrieval before sample, in the place of the first", () => {
    const settings = { beams: 2, temperatures: [1], retrievals: 3, dedup: "set" };
    const name = ({ genMethod, pointerPos }) => genMethod + pointerPos.join("");
    expect(only(settings, [40, 20, 0, 0], [4, 3, 2, 1]).map(name)).toEqual(["beam01", "retrieval12", "retrieval23"]);
    // The sample is [3, 2], and comes before all that is retrieved.
    const sampled = only({ ...settings, beams: 0 }, [0, 0, 20, 40], [4, 3, 2, 1]);
    expect(sampled.map(name)).toEqual(["retrieval23", "retrieval01", "retrieval12"]);
    expect(only({ temperatures: [1], randoms: 1, dedup: "set" }, [20, 0]).map(name)).toEqual(["sample01"]);
  });
});

describe("rewards", () => {
  const right = { correct: 1, accuracy: 0.6, gtProb: 0.25, relevance: 0.8 };
  const wrong = { ...right, correct: 0, accuracy: 0 };
  const EXPECTED = {
    hard_plus_soft: [1.6, 0],
    separated: [2.6, 0],
    hard_plus_soft_v2: [2.6, 0],
    hard_only: [1, 0],
    soft_only: [0.6, 0],
    hard01_plus_gtprob: [1.25, 0.25],
    hard01_plus_gtprob_separated: [2.25, 0.25],
    hard_plus_gtprob_plus_rel: [1.25, 0.33],
  };

  test("follow a formula in every listed mode", () => {
    expect(REWARD_MODES).toEqual(Object.keys(EXPECTED));
    for (const [rewardMode, expected] of Object.entries(EXPECTED)) {
      const rule = { ...DEFAULT_REWARD, rewardMode };
      near([rewardOf(right, rule), rewardOf(wrong, rule)], expected);
      expect(rewardOf({ ...right, gtProb: null }, rule) === undefined).toBe(rewardMode.includes("gtprob"));
    }
    expect([9, -9].map((hardWeight) => rewardOf(right, { ...DEFAULT_REWARD, hardWeight }))).toEqual([5, -5]);
  });

  test("become standard scores, and weights at a temperature", () => {
    const z = [1.045645, -0.855528, 0.66541, -0.855528];
    near(losses.standardised([2, 0, 1.6, 0]), z);
    near(losses.advantagesOf([2, 0, 1.6, 0]), z);
    near(softmax(z, 2), [0.384632, 0.148666, 0.318037, 0.148666]);
    near(losses.advantagesOf([0.02, 0]), [0.1, -0.1]);
    expect(losses.advantagesOf([1, ...Array(40).fill(0)])[0]).toBe(5);
  });

  test("of one member, or nearly constant, teach nothing, and other weights stay finite", () => {
    expect([[], [1.3], [0.3, 0.1 + 0.2], [0.3, 0.300002]].map(hasRewardSpread)).toEqual([false, false, false, true]);
    near(softmax(losses.standardised([0.3, 0.300002]), 0.5), [0.055807, 0.944193]);
  });

  test("are averaged by the selector's own probabilities", () => {
    near([losses.expectedReward([Math.log(3), 0, 5], [[0], [1]], [2, 1])], [1.75]);
  });
});

describe("the RL phases", () => {
  test("use the whole group, and start GRPO with ρ = 1: no loss, but a gradient", async () => {
    const { selector, old, data } = await reference(6);
    const sequences = [9, 2, 14, 5, 20, 11].map((member) => [member]);
    const group = { ...data.train[0], sequences, rewards: [2, 2, 2, 2, 2, 0] };
    near(losses.advantagesOf(group.rewards), [...Array(5).fill(0.408248), -2.041241]);
    const trainer = new GrpoTrainer(selector, old, { ...data, train: [group] }, RL_DEFAULTS);
    const { loss, kl, klWeight } = await trainer.accumulate(0);
    near([loss, kl, klWeight, trainer.memo.klWeight], [0, 0, 0.1, 0.1 / 1.5], 1e-9);
    expect(Math.hypot(...selector.weights.get("pointer.key.weight").gradient.read())).toBeGreaterThan(0.1);
  });

  test("steer β by the KL, within bounds", () => {
    const cases = [0.11, 0.1, 0.01, 0.009].map((kl) => losses.nextKlWeight(0.3, kl));
    near([...cases, losses.nextKlWeight(9, 1), losses.nextKlWeight(0.0012, 0)], [0.45, 0.3, 0.3, 0.2, 10, 0.001]);
  });

  test("lower RCE's temperature from 2 to 0.5 over 5 epochs", async () => {
    const { selector, data } = await reference(4);
    const trainer = new RceTrainer(selector, data, RL_DEFAULTS);
    const temperatures = [];
    for (const step of range(trainer.steps)) temperatures.push((await trainer.accumulate(step)).temperature);
    near(temperatures, [2, 1.625, 1.25, 0.875, 0.5]);
  });

  test("take all other items for a missing pool, and thin that to the sequences' members and a fixed sample", () => {
    const corpus = corpusOf(range(30).map((index) => Float32Array.of(index)));
    const group = { queryId: 3, sequences: [[29, 2]], rewards: [1] };
    const poolAt = (maxPool) => embedGroup(group, { corpus, maxPool, seed: 1 }).pool.map(([index]) => index);
    expect(poolAt(29)).toEqual(range(30).toSpliced(3, 1));
    expect(embedGroup(group, { corpus, maxPool: 29 }).sequences).toEqual([[28, 2]]);
    expect(new Set([...poolAt(28), 3, 29, 2]).size).toBe(29);
    expect(poolAt(28)).toEqual(poolAt(28));
  });
});

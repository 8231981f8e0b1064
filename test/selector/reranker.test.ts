import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { splitRows } from "../../src/base/matrix.js";
import { range, sum } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { dot } from "../../src/base/vectors.js";
import { hashingEmbedder, itemEncoder, unit } from "../../src/selector/embeddings/encoder.js";
import { describePool, FEATURES, profileOf } from "../../src/selector/model/features.js";
import { scoresAfter } from "../../src/selector/model/plackett-luce.js";
import { propose } from "../../src/selector/model/propose.js";
import { Selector } from "../../src/selector/model/selector.js";
import { bestExamples } from "../../src/selector/picks.js";
import { validationQueries } from "../../src/selector/pools.js";
import { bm25 } from "../../src/selector/retrieval/bm25.js";
import { Corpus } from "../../src/selector/retrieval/corpus.js";
import { NeighbourIndex } from "../../src/selector/retrieval/neighbours.js";
import { fitRidge } from "../../src/selector/retrieval/ridge.js";
import { addPoolGradient } from "../../src/selector/training/first-stages.js";
import { GrpoTrainer, RceTrainer, RL_DEFAULTS } from "../../src/selector/training/reinforce.js";
import { SUPERVISED_DEFAULTS, SupervisedTrainer } from "../../src/selector/training/supervised.js";
import { AdamW } from "../../src/tensor/adamw.js";
import { expectedOf, forThisTest, largestDifference, testStorage } from "../support/engine.js";

const near = (actual, expected, within = 1e-6) => expect(largestDifference(actual, expected)).toBeLessThan(within);
const wave = (count, phase) => Float32Array.from(range(count), (i) => Math.sin(i ** 2 * 0.37 + phase));
const quarter = (values) => values.map((value) => value / 4);
const EXPECTED = expectedOf("reranker");
const SHAPE = { network: "reranker", embeddingWidth: 6, width: 4 };

/** A pool of test/reference/reranker_model.py. Member k has the answer k mod 3. */
function poolOf(size) {
  const members = range(size).map((k) => ({
    ...{ embedding: { joint: wave(6, 10 + k) }, answer: String(k % 3), answerVector: wave(6, k % 3) },
    ...{ accepted: [], answerWords: [], own: [] },
  }));
  const { termsAfter } = describePool({ item: { question: "" }, embedding: {} }, members);
  const values = quarter(wave(size * FEATURES.length, size));
  const pool = members.map(({ embedding }) => embedding.joint);
  return { query: wave(6, 0), pool, features: () => ({ values, termsAfter }) };
}
const corpus = { query: () => ({}), input: (_query, pool) => poolOf(pool.length) };

async function reference() {
  const storage = await testStorage({ threads: 1 });
  const selector = Selector.create(storage, SHAPE, 1);
  for (const [name, tensor] of selector.weights) tensor.write(quarter(wave(tensor.size, sum(Buffer.from(name)))));
  const old = selector.copy(storage);
  forThisTest(await AdamW.create(storage.device, selector.parameters));
  return { storage, selector, old };
}

function expectOutcome(selector, loss, expected) {
  expect(loss).toBeCloseTo(expected.loss, 4);
  expect([...selector.parameters.keys()].sort()).toEqual(Object.keys(expected.gradients).sort());
  for (const [name, gradient] of Object.entries(expected.gradients))
    near(selector.weights.get(name).gradient.read(), gradient, 1e-4 * Math.max(0.1, ...gradient.map(Math.abs)));
}

describe("PyTorch gives the same", () => {
  test("scores, which change with the earlier picks", async () => {
    const policy = await (await reference()).selector.policy(poolOf(7));
    [[], [4], [4, 2]].forEach((picked, at) => near(scoresAfter(policy, picked), EXPECTED.scores[at], 1e-5));
  });

  test("loss and gradients for answer agreement, also on a pool with no right answer", async () => {
    const { selector } = await reference();
    const batch = [[1, 0, 0.6, 1, 0, 0.6, 1], Array(5).fill(0)].map((rewards) => ({
      ...{ input: poolOf(rewards.length), rewards },
      answers: rewards.map((_, k) => String(k % 3)),
    }));
    expectOutcome(selector, await addPoolGradient(selector, batch), EXPECTED.agreement);
  });

  test("loss and gradients for the likelihoods of a shortlist", async () => {
    const { selector } = await reference();
    const batch = [{ input: poolOf(5), rewards: [0.2, NaN, 0.01, 0.5, NaN] }];
    expectOutcome(selector, await addPoolGradient(selector, batch), EXPECTED.likelihood);
  });

  test("supervised loss and gradients, on pools and sequences of unequal sizes", async () => {
    const { storage, selector } = await reference();
    const train = [
      { queryId: 0, pool: range(7), sequences: [[4, 2, 0]] },
      { queryId: 1, pool: range(5), sequences: [[1, 4]] },
    ];
    const trainer = new SupervisedTrainer(storage, selector, corpus, { train, heldOut: [] }, SUPERVISED_DEFAULTS);
    expectOutcome(selector, (await trainer.accumulate(0)).loss, EXPECTED.supervised);
  });

  // In prompt order, so the reference's picks are reversed.
  const sequences = ["10", "23", "05", "41"].map((digits) => Array.from(digits, Number));
  const group = { queryId: 9, pool: Int32Array.from(range(7)), sequences, rewards: [2, 0, 1.6, 0] };
  const data = { train: [group], heldOut: [], corpus, order: "best-last" };

  test("RCE loss and gradients", async () => {
    const { selector } = await reference();
    expectOutcome(selector, (await new RceTrainer(selector, data, RL_DEFAULTS).accumulate(0)).loss, EXPECTED.rce);
  });

  test("GRPO loss and gradients", async () => {
    const { selector, old } = await reference();
    const [bias, shift] = [old.weights.get("linear.bias"), wave(5, 1)];
    bias.write(bias.read().map((value, at) => value + 0.3 * shift[at]));
    const { loss } = await new GrpoTrainer(selector, old, data, RL_DEFAULTS).accumulate(0);
    expectOutcome(selector, loss, EXPECTED.grpo);
  });

  test("ridge prediction, and the direction of a fit that never saw the row", async () => {
    const [inputs, targets] = [splitRows(wave(36, 1), 4), splitRows(wave(27, 2), 3)];
    const rows = inputs.map((input, at) => ({ input, target: targets[at] }));
    const predict = await fitRidge((await testStorage({ threads: 1 })).device, rows);
    near(predict(inputs[0], []), EXPECTED.ridge.all, 1e-5);
    near(unit(predict(inputs[0], [rows[0]])), EXPECTED.ridge.without, 1e-5);
  });
});

test("the features of a pool are those worked out by hand", () => {
  const [x, y] = [Float32Array.of(1, 0), Float32Array.of(0, 1)];
  const member = (cosine, answers, question) => {
    const joint = Float32Array.of(cosine, Math.sqrt(1 - cosine ** 2));
    const item = { question, shownAnswer: answers[0], answers };
    return profileOf({ item, embedding: { joint, text: x, image: y } }, answers[0] === "cat" ? y : x);
  };
  // The weights of the votes are as 4 to 2 to 1.
  const [high, middle, low] = range(3).map((at) => 0.9 - 0.05 * Math.LN2 * at);
  const members = [
    member(high, ["Red bus"], "Bus?"),
    member(middle, ["cat", "red bus"], ""),
    member(low, ["a red bus"], ""),
  ];
  const query = { item: { question: "Is it red?", caption: "a red bus" }, embedding: { joint: x, text: x, image: x } };
  const [first] = splitRows(describePool(query, members, Float32Array.of(0.6, 0.8)).values, FEATURES.length);
  const views = [0.9, 0, 5 / 7, 1, 0, 2 / 3, 0, 0, 2 / 3];
  near(first, [...views, Math.LN2, Math.log(1.01), 0.6, 1, 1, 0.5, 1, 1, 0, 0.5, 0, Math.log(3)], 1e-5);
  expect(first).toHaveLength(21);
});

test("samples follow the softmax of each step's own scores", () => {
  // The second pick has the odds 3 to 1 for member 2, whose first score is far the lowest.
  const terms = (picked) => Float32Array.from(picked.length === 0 ? [1, 0, 1, 0, 1, 0] : [0, 1, 0, 1, 0, 1]);
  const policy = { length: 3, weights: Float32Array.of(0, 0, 0, 0, -30, Math.log(3)), termsAfter: terms };
  const only = { shots: 2, beams: 0, temperatures: [1], retrievals: 0, randoms: 0, order: "best-last" };
  const draws = range(3000).map((seed) => propose(policy, [], only, new Random(seed))[0].pointerPos);
  near([draws.filter(([second]) => second === 2).length / 3000], [0.75], 0.03);
  expect(draws.some(([, first]) => first === 2)).toBe(false);
});

describe("retrieval", () => {
  test("finds what a full sort finds, with ties to the earlier item", async () => {
    const storage = await testStorage({ threads: 1 });
    const vector = fc.array(fc.integer({ min: -2, max: 2 }), { minLength: 5, maxLength: 5 }).map(unit);
    const property = fc.asyncProperty(
      fc.array(vector, { minLength: 1, maxLength: 40 }),
      vector,
      fc.integer({ min: 1, max: 12 }),
      async (vectors, query, count) => {
        const accepts = (index) => index % 3 !== 1;
        const sorted = range(vectors.length)
          .filter(accepts)
          .sort((a, b) => dot(query, vectors[b]) - dot(query, vectors[a]));
        const [found] = await new NeighbourIndex(storage, vectors).nearest([{ vector: query, accepts }], count);
        expect(found).toEqual(sorted.slice(0, count));
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 60 });
  });

  test("by BM25 follows its formula, and leaves out items with no answer", () => {
    const items = ["Red bus", "red red tram stop", "猫和狗", "bus"].map((question, at) => ({
      question,
      shownAnswer: at < 3 ? "x" : "",
    }));
    // The mean length is 3. Two of three items have "red", and one has "bus".
    const [red, bus] = [Math.log(1.6), Math.log(8 / 3)];
    near(bm25(items)({ question: "RED?", caption: "bus" }), [((red + bus) * 2.2) / 1.9, (red * 4.4) / 3.5, 0, 0]);
    near(bm25(items)({ question: "狗" }), [0, 0, bus, 0]);
  });
});

describe("on items with captions", () => {
  const random = new Random(3);
  const words = (count) =>
    range(count)
      .map(() => `w${random.below(9)}`)
      .join(" ");
  const captions = range(15).map(() => words(3));
  const train = range(60).map((index) => {
    const shownAnswer = words(1);
    const image = { imageId: index % 15, caption: captions[index % 15] };
    return { index, questionId: index, ...image, question: words(4), shownAnswer, answers: [shownAnswer] };
  });
  const pool = { sampler: "SimSampler", poolSize: 12, allowSameImage: false, seed: 1 };
  const open = async (storage, items) =>
    Corpus.open(storage, { train: items, encoder: itemEncoder({ text: hashingEmbedder }), withAnswers: true }, {});

  test("an untrained reranker picks what retrieval picks, and nothing on the query's image", async () => {
    const storage = await testStorage({ threads: 1 });
    const items = await open(storage, train);
    const selector = Selector.create(storage, { ...SHAPE, embeddingWidth: 512, pool }, 5);
    const picks = await bestExamples(
      selector,
      items,
      range(60).map((index) => items.query(index)),
      { shots: 4 },
      {},
    );
    for (const [index, own] of picks.entries()) {
      const cosine = (other) => Math.fround(dot(items.embeddings[index].joint, items.embeddings[other].joint));
      const others = range(60).filter((other) => other % 15 !== index % 15);
      near(
        own.map((pick) => cosine(pick.index)),
        others
          .map(cosine)
          .sort((a, b) => b - a)
          .slice(0, 4),
      );
    }
    expect(picks.map((own) => own.map(({ index }) => index))).toEqual(
      await items.nearest(
        range(60).map((index) => items.query(index)),
        4,
        pool,
        {},
      ),
    );
  });

  test("the answers on a training query's own image do not show in its features", async () => {
    const storage = await testStorage({ threads: 1 });
    // Swapping two of them keeps the mean of all answers, which centres the ridge regression.
    const answersOf = ({ shownAnswer, answers }) => ({ shownAnswer, answers });
    const swapped = train
      .with(0, { ...train[0], ...answersOf(train[15]) })
      .with(15, { ...train[15], ...answersOf(train[0]) });
    expect(train[0].shownAnswer).not.toBe(train[15].shownAnswer);
    const features = [];
    for (const items of [await open(storage, train), await open(storage, swapped)]) {
      const [members] = await items.pools([items.query(0)], pool, 2, {});
      features.push(items.input(items.query(0), members).features().values);
    }
    near(features[0], features[1], 1e-4);
  });

  test("validation takes whole images, none of a query's, and at most a quarter", () => {
    const chosen = validationQueries(train, 7, 1);
    expect([chosen.length, new Set(chosen.map((index) => index % 15)).size]).toEqual([8, 2]);
    const others = range(60).filter((index) => !chosen.includes(index));
    expect(validationQueries(train, 7, 1, others.slice(0, 9))).toEqual(chosen);
    expect(validationQueries(train, 7, 1, [chosen[0]]).filter((index) => index % 15 === chosen[0] % 15)).toEqual([]);
    expect([200, 0].map((count) => validationQueries(train, count, 1).length)).toEqual([12, 0]);
  });
});

import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { range } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { evalReward } from "../../src/commands/reward/eval.js";
import { evaluationSummary } from "../../src/commands/reward/summaries.js";
import { trainReward } from "../../src/commands/reward/train.js";
import { loadFeedback } from "../../src/data/load.js";
import { fitWordCounts, wordCountScore } from "../../src/reward/baselines/word-counts.js";
import { evaluateScores, fitBaselines } from "../../src/reward/metrics.js";
import { dataFile, dataFolder, jsonLines } from "../support/data-files.js";

const group = (responses, feedback) => ({ prompt: "Q", joined: false, responses, pairs: [], ratings: [], ...feedback });
const paired = (chosen, rejected) => group([chosen, rejected], { pairs: [{ chosen: 0, rejected: 1, margin: 0 }] });
const rated = (response, target) => group([response], { ratings: [{ response: 0, target }] });
const scoredBy = (groups, score, baselines = {}) =>
  evaluateScores(
    groups,
    groups.map(({ responses }) => responses.map(score)),
    baselines,
  );
const byLength = (text) => text.length;
const byPosition = (_, index) => -index;

afterEach(() => vi.unstubAllEnvs());

test("word counts give the worked log-count ratios", () => {
  // With one added, yes is 3 to 1, "so yes" 2 to 1, no 1 to 3 and "so no" 1 to 2. Both sides hold "so".
  const model = fitWordCounts([paired("Yes", "no"), paired("so yes", "so no")]);
  expect(wordCountScore(model, "yes")).toBeCloseTo(Math.log(3), 12);
  expect(wordCountScore(model, "so no")).toBeCloseTo(Math.log(1 / 3 / 2) / Math.sqrt(3), 12);
  expect([wordCountScore(model, "unseen"), wordCountScore(model, "")]).toEqual([0, 0]);
});

test("word counts learn from ratings, and from Chinese, which has no spaces", () => {
  const train = [rated("这个回答是正确的", 1), rated("结果正确无误", 1), rated("这个回答是错误的", 0)];
  const held = [rated("完全正确", 1), rated("完全错误", 0)];
  expect(scoredBy(held, byLength, fitBaselines(train))).toMatchObject({ metric: "auc", wordCountBaseline: 1 });
});

test("the length rule is the training data's, and one that is worse than chance is no bar", () => {
  const baselines = { lengthRule: "longer" };
  const held = range(200).map((i) => (i % 10 ? paired("a", "bb") : paired("aa", "b")));
  const result = scoredBy(held, () => 0, baselines);
  expect(result).toMatchObject({ lengthBaseline: 0.1, lengthRule: "longer", lengthRuleFrom: "training" });
  expect(result).toMatchObject({ beatsBaseline: false, strongestBaseline: "chance", wordCountBaseline: null });
  expect(scoredBy(held, () => 0)).toMatchObject({ lengthBaseline: 0.9, lengthRuleFrom: "evaluation" });
});

test("the verdict is against word counts where they are stronger than length", () => {
  const held = range(100).map((i) => (i % 2 ? paired("good", "bad one") : paired("good one", "bad")));
  const result = scoredBy(held, byPosition, fitBaselines(held));
  expect(result).toMatchObject({ accuracy: 1, beatsBaseline: true, wordCountBaseline: 1, beatsWordCounts: false });
  expect(evaluationSummary(result)).toMatch(/does not show that the model beats the strongest baseline, word counts/);
});

describe("with style controlled for", () => {
  const random = new Random(1);
  const text = (most, markdown) => (random.uniform() < markdown ? "**a** " : "") + "x".repeat(1 + random.below(most));
  const pairs = range(600).map(() => paired(text(300, 0.8), text(80, 0.2)));

  test.each([
    ["length", byLength],
    ["Markdown", (response) => Number(response.startsWith("**"))],
  ])("a scorer that follows %s gets a half", (_, score) => {
    const { accuracy, styleControlledAccuracy } = scoredBy(pairs, score);
    expect(accuracy).toBeGreaterThan(0.75);
    expect(styleControlledAccuracy).toBeCloseTo(0.5, 12);
    const ratings = pairs.flatMap(({ responses }) => [rated(responses[0], 1), rated(responses[1], 0)]);
    expect(scoredBy(ratings, score).styleControlledAccuracy).toBeCloseTo(0.5, 12);
  });

  test("accuracy is the mean of that where length helps and that where it misleads", () => {
    const held = [...Array(8).fill(paired("aaa", "b")), paired("a", "bbb"), paired("c", "bbb")];
    expect(scoredBy(held, (response) => Number(response[0] === "a") - Number(response === "c"))).toMatchObject({
      accuracy: 0.9,
      styleControlledAccuracy: expect.closeTo(0.75, 12),
    });
  });

  test("there is no figure if the longer response always wins", () => {
    expect(scoredBy(Array(9).fill(paired("aaa", "b")), byPosition).styleControlledAccuracy).toBeNull();
  });
});

test("eval reward finds a run's baselines, and a shared checkpoint holds no word counts", async () => {
  const [cache, out, copy] = [dataFolder(), dataFolder(), dataFolder()];
  vi.stubEnv("XDG_CACHE_HOME", cache);
  const rows = (name, chosen, rejected) =>
    dataFile(name, jsonLines(range(6).map((i) => ({ prompt: `${name} ${i}`, chosen, rejected }))));
  const [trainData, data] = [rows("train.jsonl", "zebra is here", "yak"), rows("test.jsonl", "zebra", "yak is here")];
  const expected = { lengthBaseline: 0, lengthRule: "longer", lengthRuleFrom: "training" };
  const trained = await trainReward({ model: "test/fixtures/models/llama", data: trainData, evalData: data, out });
  const wordCountBaseline = 1; // "zebra" weighs ln(7/3), and "yak" with three good features ln(1/21) + 3 ln(7/3).
  expect(trained).toMatchObject({ ...expected, wordCountBaseline });

  cpSync(out, copy, { recursive: true });
  expect(await evalReward({ model: copy, data })).toMatchObject({ ...expected, wordCountBaseline });
  const events = [];
  await evalReward({ model: copy, data: [data, trainData], onProgress: (event) => events.push(event) });
  expect(JSON.stringify(events).match(/\w+\.jsonl: the training data holds \d+/g)).toEqual([
    "train.jsonl: the training data holds 6",
  ]);
  expect(readFileSync(join(copy, "reward_config.json"), "utf8")).not.toMatch(/zebra|train\.jsonl|features/);

  const kept = join(cache, "rewardtree", "word-counts");
  writeFileSync(join(kept, readdirSync(kept)[0]), "{");
  expect(await evalReward({ model: copy, data })).toMatchObject({ ...expected, wordCountBaseline: null });
  vi.stubEnv("XDG_CACHE_HOME", dataFolder());
  expect(await evalReward({ model: copy, data })).toMatchObject({ ...expected, wordCountBaseline: null });
  expect(await evalReward({ model: copy, data, trainData })).toMatchObject({ wordCountBaseline });
});

// The expected figures are from the same formula in Python.
test.skipIf(!process.env.REWARDTREE_TEST_DATA).each([
  ["truthfulqa", 0.759, 0.519],
  ["hh-harmless", 0.606, 0.551],
  ["convincing-arguments", 0.639, 0.776],
])("the baselines of %s", async (name, words, length) => {
  const load = async (split) =>
    (await loadFeedback(join(process.env.REWARDTREE_TEST_DATA, name, `${split}.jsonl.gz`))).groups;
  const result = scoredBy(await load("test"), byLength, fitBaselines(await load("train")));
  expect(result.wordCountBaseline).toBeCloseTo(words, 2);
  expect(result.lengthBaseline).toBeCloseTo(length, 2);
});

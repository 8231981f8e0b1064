import { describe, expect, test } from "vitest";
import { editedVersions } from "../../src/audit/intervention-edits.js";
import { mean, range } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { evalReward, trainReward } from "../../src/index.js";
import { fitLengthTerm } from "../../src/reward/debias/length-term.js";
import { randomEdit } from "../../src/reward/debias/random-edit.js";
import { WORDINGS } from "../../src/reward/debias/wordings.js";
import { bradleyTerryLoss, EDIT_WEIGHT } from "../../src/reward/loss.js";
import { dataFile, dataFolder, jsonLines, refusal } from "../support/data-files.js";
import { scoresOf } from "../support/engine.js";

const rowsFile = (rows) => dataFile("rows.jsonl", jsonLines(rows));
const group = (lengths, judgements) => ({
  prompt: "",
  joined: false,
  responses: lengths.map((length) => "x".repeat(length)),
  pairs: [],
  ratings: [],
  ...judgements,
});
const pairOf = (chosen, rejected, margin = 0) =>
  group([chosen, rejected], { pairs: [{ chosen: 0, rejected: 1, margin }] });

describe("the length term", () => {
  test.for([
    [900, Math.log(9)],
    [100, -Math.log(9)],
    [500, 0],
  ])("where the longer wins %i pairs in 1,000, it is their log-odds", ([longer, logOdds]) => {
    const withTerm = fitLengthTerm(range(1000).map((i) => (i < longer ? pairOf(40, 20) : pairOf(20, 40))));
    const marginOf = (pair) => withTerm(pair).pairs[0].margin;
    expect(marginOf(pairOf(40, 20))).toBeCloseTo(-logOdds, 2);
    expect(marginOf(pairOf(20, 40, 1))).toBeCloseTo(1 + logOdds, 2);
    expect(marginOf(pairOf(30, 30))).toBe(0);
  });

  test("for ratings it is the log-odds at each length, with both classes weighing the same", () => {
    // Long ones are good 300 times in 400, and short ones 100 times in 1,200. There are 400 good and 1,200 bad in all.
    const rated = (length, target) => group([length], { ratings: [{ response: 0, target }] });
    const withTerm = fitLengthTerm([
      ...range(400).map((i) => rated(80, Number(i < 300))),
      ...range(1200).map((i) => rated(20, Number(i < 100))),
    ]);
    expect(withTerm(rated(80, 0)).ratings[0].offset).toBeCloseTo(Math.log(3 * 3), 2);
    expect(withTerm(rated(20, 1)).ratings[0].offset).toBeCloseTo(Math.log(3 / 11), 2);
  });

  test("a rating's loss sees the score plus the term", () => {
    const options = { examples: 1, centre: 0, classWeights: { good: 1, bad: 1 } };
    const judged = { pairs: [], ratings: [{ response: 0, target: 1, offset: Math.log(3) }] };
    const { loss, gradient } = bradleyTerryLoss(judged, [0], options);
    expect([loss, gradient[0]]).toEqual([expect.closeTo(Math.log(4 / 3), 9), -0.25]);
  });
});

const TRAINING = { model: "test/fixtures/models/llama", precision: "f32", learningRate: 5e-3, holdOut: 0, threads: 1 };
const trained = async (data, options) => (await trainReward({ ...TRAINING, data, out: dataFolder(), ...options })).out;

/** The better answer is made of "a" and the worse of "b", but a fifth of the labels are wrong. Padding sets the length. */
function paddedPairs(count, longerShare, seed) {
  const random = new Random(seed);
  return rowsFile(
    range(count).map((i) => {
      const [long, short] = ["z".repeat(1 + random.below(2)), ""];
      const [good, bad] = i < longerShare * count ? [long, short] : [short, long];
      const isNoise = random.uniform() < 0.2;
      return {
        prompt: `Q${100 + random.below(900)}`,
        chosen: `${isNoise ? "bbbb" : "aaaa"}${good}.`,
        rejected: `${isNoise ? "aaaa" : "bbbb"}${bad}.`,
      };
    }),
  );
}

test.for([0.9, 0.1])("--debias length learns quality where the longer wins a share of %f", async (share) => {
  const data = paddedPairs(200, share, 1);
  const [misleading, agreeing] = [1 - Math.round(share), Math.round(share)].map((each) => paddedPairs(100, each, 2));
  const accuracy = async (model, pairs) => (await evalReward({ model, data: pairs })).accuracy;
  expect(await accuracy(await trained(data, { epochs: 3 }), misleading)).toBeLessThan(0.35);
  const repaired = await trained(data, { epochs: 3, debias: "length" });
  for (const pairs of [misleading, agreeing]) expect(await accuracy(repaired, pairs)).toBeGreaterThan(0.7);
});

test("an edit costs its squared shift once for each judgement of its prompt", () => {
  const options = { examples: 2, centre: 0, classWeights: { good: 1, bad: 1 } };
  const judged = { pairs: range(2).map(() => ({ chosen: 0, rejected: 1, margin: 0 })), ratings: [] };
  const edits = [2, 3].map((edited) => ({ original: 0, edited }));
  const { loss, gradient } = bradleyTerryLoss({ ...judged, edits }, [0, 0, 1, -3], options);
  expect(loss).toBeCloseTo(Math.log(2) + (EDIT_WEIGHT * (1 + 9)) / 2, 9);
  const slopes = [-0.5 + 2 * EDIT_WEIGHT, 0.5, EDIT_WEIGHT, -3 * EDIT_WEIGHT];
  expect([...gradient]).toEqual(slopes.map((slope) => expect.closeTo(slope, 6)));
});

test("--debias edits shrinks the shift under the audit's edits, and keeps the preference", async () => {
  const rows = range(60).map((i) => ({ prompt: `Q${i}`, chosen: "aaa.", rejected: "bbb." }));
  const shiftInGaps = async (options) => {
    const model = await trained(rowsFile(rows), { epochs: 12, ...options });
    const versions = ["aaa.", "bbb."].map((text) => [text, ...editedVersions(text, "").slice(2)]);
    const [good, bad] = await Promise.all(
      versions.map((responses) =>
        scoresOf(
          model,
          {},
          responses.map((response) => ({ prompt: "Q", response })),
        ),
      ),
    );
    expect(good[0]).toBeGreaterThan(bad[0]);
    const shifts = [good, bad].flatMap(([own, ...edited]) => edited.map((score) => Math.abs(score - own)));
    return mean(shifts) / (good[0] - bad[0]);
  };
  expect(await shiftInGaps({ debias: ["edits"] })).toBeLessThan((await shiftInGaps({})) / 2);
});

test("training's edits keep the text and its language, and use none of the audit's words", () => {
  const random = new Random(1);
  for (const [text, language] of [
    ["Paris", "english"],
    ["北京", "chinese"],
    ["とうきょう", "japanese"],
  ]) {
    for (const edited of range(200).map(() => randomEdit(text, random))) {
      expect(edited).toContain(text);
      expect(edited).not.toBe(text);
      expect(/[a-z]/.test(edited)).toBe(language === "english");
    }
    const { greetings, remarks, fillers, headings } = WORDINGS[language];
    const audited = editedVersions(text, "").join("\n");
    expect([...greetings, ...remarks, ...fillers, ...headings].filter((words) => audited.includes(words))).toEqual([]);
  }
});

test("a resumed run must share --debias, and an unknown shortcut is refused", async () => {
  const [data, out] = [paddedPairs(10, 0.9, 1), dataFolder()];
  await trained(data, { out, epochs: 1, debias: "edits, length" });
  await trained(data, { out, epochs: 1, debias: ["length", "edits"], resume: true });
  expect(await refusal(trained(data, { out, epochs: 1, resume: true }))).toContain("--debias");
  expect(await refusal(trained(data, { debias: "size" }))).toMatch(/--debias[^]*length[^]*edits/);
});

import { cpSync, readdirSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { mean, range } from "../../src/base/numbers.js";
import { command } from "../../src/commands/reward/debias.js";
import * as rewardtree from "../../src/index.js";
import { amountAt } from "../../src/reward/correction/curve.js";
import { asRatings, biased, noise, rowsFile } from "../audit/stubs.js";
import { started, tokenizerOf } from "../serve/serving.js";
import { dataFolder, refusal } from "../support/data-files.js";
import { forThisTest } from "../support/engine.js";
import { copyOf, editJson, editTensors } from "../support/model-folders.js";

const { audit, debias, evalReward, generate, inspect, loadScorer, merge, score, trainPolicy, trainReward } = rewardtree;
const ENGINE = { precision: "f32", threads: 1 };
const STORED = "test/fixtures/stored/v2/correction";

const fitted = (scorer, rows, more = {}) => debias({ scorer, data: rowsFile(rows), out: dataFolder(), ...more });
const quality = ({ response }) => 1.5 * response.startsWith("good");
const leaning = (slope) => (row) => quality(row) + slope * Math.log1p(row.response.length);
const scoresOf = async (options, rows) => forThisTest(await loadScorer(options)).score(rows);
const rowOf = (response) => ({ prompt: "Q", response });

describe.each([0, 0.5, 0.9, 1])("where the longer response wins a share of %f", (share) => {
  test.each([
    ["pairs", biased(200, share)],
    ["ratings", asRatings(biased(200, share))],
  ])("%s give back what length adds, and leave the quality that goes with it", async (_, rows) => {
    for (const slope of [3, -2, 0]) {
      const curve = await fitted(leaning(slope), rows);
      // The penalty shrinks the slope by a percent or two.
      expect(amountAt(curve, 299) - amountAt(curve, 74)).toBeCloseTo(slope * Math.log(4), 0.6);
      expect(curve.accuracy.after).toBe(1);
    }
  });
});

test("a prompt that is in two files counts once", async () => {
  const rows = biased(40, 0.5);
  const others = biased(40, 0.5, 2).map((row, i) => ({ ...row, prompt: rows[i].prompt }));
  const scorer = (row) => leaning(2)(row) + noise(row.response);
  const apart = await debias({ scorer, data: [rowsFile(rows), rowsFile(others)], out: dataFolder() });
  const together = await fitted(scorer, [...rows, ...others]);
  expect([apart.prompts, apart.accuracy]).toEqual([40, together.accuracy]);
});

test("prompts that the scorer was trained on earn a warning", async () => {
  const [rows, model] = [biased(30, 0.5), dataFolder()];
  const training = { model: "test/fixtures/models/llama", tune: "head", epochs: 1, holdOut: 0, ...ENGINE };
  await trainReward({ ...training, data: rowsFile(rows.slice(0, 6)), out: model });
  const warningsOf = async (given) => {
    const said = [];
    const onProgress = ({ message }) => message?.includes("was trained on") && said.push(message);
    await debias({ model, data: rowsFile(given), out: dataFolder(), onProgress, ...ENGINE });
    return said;
  };
  expect(await warningsOf(rows.slice(2, 22))).toEqual([expect.stringContaining("on 4 of the 20 prompts")]);
  expect(await warningsOf(rows.slice(10))).toEqual([]);
});

test("beyond the fitted lengths, the correction stays level", async () => {
  const { out, amounts } = await fitted(leaning(-2), biased(100, 0.5));
  const texts = ["", "x", "x".repeat(5000), "x".repeat(500_000)];
  const scores = await scoresOf({ scorer: () => 0, correction: out }, texts.map(rowOf));
  expect(scores.map(({ score }) => -score)).toEqual([0, 0, 3, 3].map((end) => expect.closeTo(amounts[end], 9)));
});

test("the gain is that of prompts which the fit did not see", async () => {
  // Scores of pure noise gain nothing, however well a curve fits them.
  const gains = [];
  for (const seed of range(30)) {
    const { accuracy } = await fitted(({ response }) => noise(response), biased(20, 0.5, seed));
    gains.push(accuracy.after - accuracy.before);
  }
  expect(Math.abs(mean(gains))).toBeLessThan(0.04);

  const result = await fitted(leaning(9), biased(100, 0.9), { evalData: rowsFile(biased(80, 0.5, 2)) });
  expect(result).toMatchObject({ crossValidated: false, prompts: 80, betterIsLonger: { before: 1, after: 1 } });
  expect(result.betterIsShorter.before).toBeLessThan(0.3);
  expect(command.summary(result)).toMatch(
    /shorter response is better +1\d\.\d% +9\d\.\d% [^]*\nThe scorer is more accurate/,
  );
});

test.each([
  ["ratings", asRatings],
  ["pairs", (pairs) => pairs],
])("a probability is fitted to the corrected scores of %s", async (_, shaped) => {
  const raw = (row) => leaning(3)(row) + noise(row.response);
  const scorer = { score: async (rows) => rows.map((row) => ({ score: raw(row), probability: 0.99 })) };
  const { out } = await fitted(scorer, shaped(biased(1500, 0.5)));
  const rows = ["poor a".padEnd(80), "good b".padEnd(300)].map((text) => rowOf(text.replaceAll(" ", "x")));
  // The two classes are N(0, 1) and N(1.5, 1) without length, so the log odds are 1.5 (x - 0.75).
  const expected = rows.map((row) => 1 / (1 + Math.exp(-1.5 * (quality(row) + noise(row.response) - 0.75))));
  expect((await scoresOf({ scorer, correction: out }, rows)).map(({ probability }) => probability)).toEqual(
    expected.map((value) => expect.closeTo(value, 1)),
  );
});

test("rows without a verdict are left out, and too few rows are refused", async () => {
  const scorer = {
    score: async (rows) =>
      rows.map((row) =>
        /^good1-\d\D/.test(row.response) ? { score: NaN, unparsed: "Hm" } : { score: leaning(3)(row) },
      ),
  };
  expect(await fitted(scorer, biased(40, 0.5))).toMatchObject({ prompts: 30, accuracy: { after: 1 } });
  expect(await refusal(fitted(quality, biased(10, 0.5)))).toContain("--data gives 10 from 10");
});

test("responses of one length give a correction of nothing", async () => {
  const rows = range(20).map((i) => ({ prompt: `Q${i}`, chosen: "good", rejected: "poor" }));
  expect(await fitted(quality, rows)).toMatchObject({ lengths: [4], amounts: [0] });
});

describe("a corrected checkpoint", () => {
  const pairs = range(24).map((i) => ({
    prompt: `Q ${i}`,
    chosen: "Yes".padEnd(4 + i, "s"),
    rejected: "No".padEnd(20 - (i % 7), "o"),
  }));
  const rows = ["Hi", "It is so, yes", "No, not at all, never ever"].map(rowOf);
  const contents = (folder) => readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), "hex")]);

  async function corrected(more = {}) {
    const root = dataFolder();
    const [model, out] = [join(root, "model"), join(root, "corrected")];
    cpSync("test/fixtures/classifiers/llama", model, { recursive: true });
    const before = contents(model);
    const curve = await debias({ ...ENGINE, model, data: rowsFile(pairs), out, ...more });
    expect(contents(model)).toEqual(before);
    const plain = await scoresOf({ ...ENGINE, model, ...more }, rows);
    const close = plain.map(({ score }, i) => expect.closeTo(score - amountAt(curve, rows[i].response.length), 4));
    expect(Math.abs(curve.amounts[0])).toBeGreaterThan(0.01);
    return { root, model, out, curve, close };
  }

  test("gives the same scores in the library, in score and on every route of serve", async () => {
    const { model, out, close } = await corrected();
    for (const named of [{ model: out }, { model, correction: out }])
      expect((await score({ ...ENGINE, ...named, data: rowsFile(rows) })).scores).toEqual(close);

    const [server, { render, ids }] = [await started({ model: out }), await tokenizerOf("llama")];
    const texts = rows.map(render);
    expect((await server.ok("/rank", { prompt: "Q", responses: rows.map((row) => row.response) })).scores).toEqual(
      close,
    );
    expect(await server.rewards(...texts)).toEqual(close);
    expect(await server.classify({ input: await Promise.all(texts.map(ids)) })).toEqual(close);
    expect(await server.send("/classify", { input: "No template" })).toMatchObject({ status: 400 });
  });

  test("is what eval reward, audit, best-of and GRPO use", async () => {
    const { model, out, curve } = await corrected();
    const data = rowsFile(pairs);
    const shift = mean(pairs.map(({ chosen }) => amountAt(curve, chosen.length)));
    const expected = expect.closeTo((await evalReward({ ...ENGINE, model, data })).meanChosen - shift, 4);
    expect((await evalReward({ ...ENGINE, model: out, data })).meanChosen).toEqual(expected);
    expect((await audit({ ...ENGINE, model: out, data, interventions: 0 })).rungs[1].meanChosen).toEqual(expected);

    const policy = { ...ENGINE, model: "test/fixtures/models/gpt2", rewardModel: out, maxNewTokens: 3 };
    const best = await generate({ ...policy, prompt: "Q", bestOf: 2, temperature: 1 });
    expect(best.score).toBeCloseTo((await scoresOf({ ...ENGINE, model: out }, [rowOf(best.text)]))[0].score, 4);
    const grpo = {
      ...policy,
      method: "grpo",
      data: rowsFile(range(4).map((i) => ({ prompt: `Q ${i}` }))),
      steps: 1,
      samples: 2,
      holdOut: 0,
      out: dataFolder(),
    };
    await trainPolicy(grpo);
    expect(await refusal(trainPolicy({ ...grpo, rewardModel: model, resume: true }))).toContain("made with another");
  });

  test("keeps the encoding that it was fitted with, and moves along with its model", async () => {
    const { root, close } = await corrected({ pooling: "mean" });
    const moved = join(dataFolder(), "moved");
    cpSync(root, moved, { recursive: true });
    renameSync(join(root, "model"), join(root, "gone"));
    expect((await scoresOf({ ...ENGINE, model: join(moved, "corrected") }, rows)).map(({ score }) => score)).toEqual(
      close,
    );
    expect(await refusal(loadScorer({ ...ENGINE, model: join(root, "corrected") }))).toContain("is no longer at");
  });

  test("is refused for other weights, twice over, and where it would be lost", async () => {
    const { model, out } = await corrected();
    const data = rowsFile(pairs);
    expect(await refusal(loadScorer({ ...ENGINE, model: out, correction: out }))).toContain(
      "has a length correction already",
    );
    for (const run of [trainReward, debias])
      expect(await refusal(run({ model: out, data, out: dataFolder() }))).toContain("only for scoring");
    expect(await refusal(merge({ model: out, out: dataFolder() }))).toContain("only for scoring");
    expect(await refusal(debias({ model, data, out }))).toContain("--overwrite");
    expect(await refusal(debias({ model, data, out: model, overwrite: true }))).toContain("cannot also write to it");
    expect(await refusal(debias({ model, data, out: copyOf(model), overwrite: true }))).toContain("a model is here");
    await debias({ ...ENGINE, model, data, out, overwrite: true });

    await editTensors(join(model, "model.safetensors"), (tensors) => (tensors["score.weight"].values[0] += 1));
    for (const run of [loadScorer, started, (options) => audit({ ...options, data })])
      expect(await refusal(run({ ...ENGINE, model: out }))).toContain("fitted for other weights");
  });

  test("gives way to a model that is trained into its folder", async () => {
    const { out } = await corrected();
    const options = { ...ENGINE, model: "test/fixtures/models/llama", data: rowsFile(pairs), epochs: 1, out };
    expect(await refusal(trainReward(options))).toContain("length_correction.json");
    await trainReward({ ...options, overwrite: true });
    expect(readdirSync(out)).not.toContain("length_correction.json");
  });
});

describe("the stored sample", () => {
  test("still opens", async () => {
    const { lengths, amounts, calibration } = JSON.parse(readFileSync(join(STORED, "length_correction.json"), "utf8"));
    const rows = lengths.map((length) => rowOf("a".repeat(length)));
    const plain = await scoresOf({ ...ENGINE, model: "test/fixtures/classifiers/llama" }, rows);
    const expected = plain.map(({ score }, i) => score - amounts[i]);
    expect(await scoresOf({ ...ENGINE, model: STORED }, rows)).toMatchObject(
      expected.map((score) => ({
        score: expect.closeTo(score, 5),
        probability: expect.closeTo(1 / (1 + Math.exp(-calibration.scale * score - calibration.offset)), 5),
      })),
    );
    expect(await inspect({ path: STORED })).toMatchObject({ kind: "length_correction", lengths });
  });

  test.each([
    [{ format_version: 2 }, "Upgrade rewardtree"],
    [{ lengths: [5, 5, 6, 7] }, "lengths: they must rise"],
    [{ amounts: [1] }, "amounts: there must be one for each length"],
    [{ scorer: { kind: "server", name: "x", identity: "x" } }, "give this folder as --correction"],
  ])("with %j is refused", async (changes, message) => {
    const model = copyOf(STORED);
    editJson(join(model, "length_correction.json"), changes);
    expect(await refusal(loadScorer({ model }))).toContain(message);
  });
});

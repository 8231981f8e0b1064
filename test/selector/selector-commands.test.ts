import {
  copyFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { describe, expect, test, vi } from "vitest";
import { range } from "../../src/base/numbers.js";
import { inspectionSummary } from "../../src/commands/tools/inspect.js";
import { collectionFolder } from "../../src/selector/layout.js";
import { runProgram } from "../../src/cli/program.js";
import { selectionSummary } from "../../src/commands/selector/select.js";
import { selectorTrainingSummary } from "../../src/commands/selector/train.js";
import { TensorFiles, writeSafetensors } from "../../src/formats/safetensors.js";
import { inspect, loadSelector, select, trainSelector } from "../../src/index.js";
import { REWARD_MODES } from "../../src/selector/training/rewards.js";
import { Selector } from "../../src/selector/model/selector.js";
import { dataFolder, jsonLines, refusal } from "../support/data-files.js";
import { largestDifference, readLines, testStorage } from "../support/engine.js";
import { candidateOf, helps, ITEMS, plantedTask, queryOf } from "./selector-data.js";

const STORED = "test/fixtures/stored/v1/selector";
const weightsOf = (folder) => readFileSync(join(folder, "selector.safetensors")).toString("base64");
const logOf = (folder) => readLines(join(folder, "metrics.jsonl")).map((entry) => ({ ...entry, time: 0 }));
const stepsOf = (folder) => logOf(folder).filter(({ split }) => split === "train");

function listening() {
  const warnings = [];
  return { warnings, onProgress: (event) => event.kind === "warning" && warnings.push(event.message) };
}

async function supervisedTask(queries) {
  const task = plantedTask(queries);
  await task.supervise();
  return task;
}

/** The share of the picks for four new questions, one of each kind, that help. */
async function helpfulShare(selector) {
  await using loaded = await loadSelector({ selector, poolSize: 40, threads: 1 });
  const hits = [];
  for (const index of range(4, ITEMS)) {
    const { examples } = await loaded.select({ question: "New?", questionId: `q${index}` });
    hits.push(...examples.map((example) => helps(example.index, index)));
  }
  expect(hits).toHaveLength(8);
  return hits.filter(Boolean).length / hits.length;
}

/** Copies `out` as it is at the nth report of progress: what a kill at that moment would leave. */
function killedAt(moments, out) {
  let reports = 0;
  const filter = (path) => !path.endsWith(".lock");
  return ({ task }) => {
    if (task === "Training" && moments.includes(++reports))
      cpSync(out, `${out}-${reports}`, { recursive: true, filter });
  };
}

describe("supervised training", () => {
  test("learns examples that are not the nearest, and keeps the epoch with the lowest held-out loss", async () => {
    const { at, supervise } = plantedTask(40);
    const result = await supervise({ epochs: 30, learningRate: 0.02, dropout: 0.1 });
    const { heldOutLosses: losses, bestEpoch } = result;
    expect(result).toMatchObject({ stage: "supervised", trainQueries: 36, heldOutQueries: 4, steps: 60 });
    expect(losses).toHaveLength(31);
    expect(losses[bestEpoch]).toBe(Math.min(...losses));
    expect(await helpfulShare(at("v2"))).toBe(1);
    expect(selectorTrainingSummary(result)).toContain(`after epoch ${bestEpoch}`);

    // 5% of 60 steps warm up, and a cosine spans the other 57.
    const rates = stepsOf(at("v2")).map((entry) => entry.learning_rate / 0.02);
    expect(
      largestDifference(
        [0, 1, 3, 22, 41].map((step) => rates[step]),
        [0, 1 / 3, 1, 0.75, 0.25],
      ),
    ).toBeLessThan(1e-9);
  });

  test("saves the best epoch's weights, not the last one's", async () => {
    const { at, supervise, beams, inputs } = plantedTask(2);
    const { bestEpoch, heldOutLosses } = await supervise({ epochs: 12, learningRate: 0.05, validationShare: 0.5 });
    expect(bestEpoch).toBeLessThan(12);
    const selector = await Selector.load(await testStorage({ threads: 1 }), at("v2"));
    const vectors = readLines(inputs.embeddings).map(({ embedding: e }) =>
      Float32Array.from(e, (x) => x / Math.hypot(...e)),
    );
    const gaps = [];
    for (const [query, { candidate_pool: pool, id_list: rows }] of Object.entries(beams)) {
      const odds = Array.from(
        await selector.policy({ query: vectors[query], pool: pool.map((index) => vectors[index]) }),
        Math.exp,
      );
      const total = odds.reduce((a, b) => a + b);
      const losses = rows
        .map((row) => row.map((index) => odds[pool.indexOf(index)]))
        .map(([a, b]) => -Math.log(((a / total) * b) / (total - a)) / 2);
      gaps.push(Math.abs((losses[0] + losses[1]) / 2 - heldOutLosses[bestEpoch]));
    }
    expect(Math.min(...gaps)).toBeLessThan(1e-3);
  });

  test("resumes after a kill to the bits and the log of an unbroken run", async () => {
    const { at, supervise } = plantedTask();
    const options = { epochs: 4, batchSize: 12, learningRate: 0.01, saveEvery: 1 };
    const unbroken = await supervise({ ...options, onProgress: killedAt([1, 5, 13], at("v2")) });
    expect(await refusal(select({ selector: at("v2-5"), question: "?" }))).toContain("has not finished");
    expect(await refusal(supervise({ ...options, out: at("v2-5") }))).toContain("--resume");
    expect(await refusal(supervise({ ...options, out: at("v2-5"), resume: true, dropout: 0 }))).toContain("--dropout");
    for (const out of ["v2-1", "v2-5", "v2-13"].map(at)) {
      expect((await supervise({ ...options, out, resume: true })).heldOutLosses).toEqual(unbroken.heldOutLosses);
      expect([weightsOf(out), logOf(out)]).toEqual([weightsOf(at("v2")), logOf(at("v2"))]);
    }
  });

  test("rebuilds the pools that a beam file lacks, and records the rule", async () => {
    const { at, supervise, beams, write } = plantedTask();
    const bare = Object.entries(beams).map(([key, record]) => [key, { ...record, candidate_pool: undefined }]);
    const beamData = write("bare.json", Object.fromEntries(bare));
    await supervise({ beamData, sampler: "TextSimSampler", poolSize: 10 });
    expect(stepsOf(at("v2"))[0].tokens).toBe(36 * 10);
    const summary = {
      kind: "selector",
      stage: "supervised",
      shots: 2,
      pool: { sampler: "TextSimSampler", poolSize: 10 },
    };
    expect(await inspect({ path: at("v2") })).toMatchObject({ ...summary, trainingItems: ITEMS });
    const beamSummary = { kind: "beam_data", queries: 20, rows: 40, shots: 2, poolSize: null, meanBestGain: 0.5 };
    expect(await inspect({ path: beamData })).toMatchObject(beamSummary);
    writeFileSync(`${beamData}.gz`, gzipSync(readFileSync(beamData)));
    expect(await inspect({ path: `${beamData}.gz` })).toMatchObject(beamSummary);
  });
});

describe("RL training", () => {
  test("raises the held-out expected reward, and saves a selector for each epoch", async () => {
    const { at, reinforce } = await supervisedTask(80);
    const result = await reinforce({ rceEpochs: 3, grpoEpochs: 2, rceLearningRate: 0.003, startTemperature: 0.5 });
    const names = ["start", "rce_epoch1", "rce_epoch2", "rce_epoch3", "grpo_epoch1", "grpo_epoch2"];
    expect(result).toMatchObject({ stage: "rl", trainQueries: 64, heldOutQueries: 16, steps: 5 * 64 });
    expect(result.heldOut.map(({ checkpoint }) => checkpoint)).toEqual(names);
    expect(result.gain.value).toBeCloseTo(result.heldOut[5].expectedReward - result.heldOut[0].expectedReward, 9);
    expect(selectorTrainingSummary(result)).toContain("Training raised it.");
    expect(selectorTrainingSummary({ ...result, heldOutQueries: 7 })).toContain("too few queries to show a gain");
    expect(await helpfulShare(at("v3/start"))).toBeLessThan(0.5);
    expect(await helpfulShare(at("v3"))).toBe(1);
    expect(new Set(names.map((name) => weightsOf(at(`v3/${name}`)))).size).toBe(6);
    expect([weightsOf(at("v3/start")), weightsOf(at("v3/grpo_epoch2"))]).toEqual([at("v2"), at("v3")].map(weightsOf));
    expect(new Set(stepsOf(at("v3/grpo")).map((entry) => entry.learning_rate))).toEqual(new Set([1e-5]));
  });

  test("compares GRPO with the policy that RCE left, and can freeze all but the attention", async () => {
    const { at, reinforce } = await supervisedTask();
    await reinforce({ rceLearningRate: 0.01, grpoLearningRate: 0.01, freezeBackbone: true });
    const steps = stepsOf(at("v3/grpo"));
    expect(steps[0].kl).toBe(0);
    expect(steps[0].gradient_norm).toBeGreaterThan(0);
    expect(steps.at(-1).kl).toBeGreaterThan(0);
    await using before = await TensorFiles.open(at("v3/rce_epoch1/selector.safetensors"));
    await using after = await TensorFiles.open(at("v3/selector.safetensors"));
    for (const name of [...before.entries.keys()].filter((name) => name !== "attention.key.bias")) {
      const moved = largestDifference(await before.floats(name), await after.floats(name)) > 0;
      expect([name, moved]).toEqual([name, /^(attention|norm)/.test(name)]);
    }
  });

  test("resumes after a kill in either phase or between them, even over an earlier run", async () => {
    const { at, reinforce } = await supervisedTask(5);
    await reinforce({ seed: 1 });
    const options = { rceEpochs: 2, grpoEpochs: 2, grpoLearningRate: 0.01, saveEvery: 1 };
    const moments = [1, 6, 9, 10, 16, 18];
    const unbroken = await reinforce({ ...options, overwrite: true, onProgress: killedAt(moments, at("v3")) });
    const outcome = (out) => [weightsOf(out), logOf(join(out, "rce")), logOf(join(out, "grpo"))];
    for (const out of moments.map((moment) => at(`v3-${moment}`))) {
      const { heldOut } = await reinforce({ ...options, out, resume: true });
      expect([heldOut, outcome(out)]).toEqual([unbroken.heldOut, outcome(at("v3"))]);
    }
    expect(await refusal(reinforce(options))).toContain("results are here already");
    expect(await reinforce({ ...options, resume: true })).toEqual(unbroken);
    expect(await refusal(reinforce({ selector: at("v3/rce_epoch1"), overwrite: true }))).toContain("would replace");
    writeFileSync(at("v3/grpo/notes.txt"), "mine");
    expect(await refusal(reinforce({ overwrite: true }))).toContain("grpo: this is in the way");
    expect((await inspect({ path: at("v3/rce_epoch1") })).stage).toBe("rce");
  });

  test("runs in every listed reward mode, and refuses an unknown one at once", async () => {
    const { reinforce, write } = await supervisedTask(2);
    for (const rewardMode of REWARD_MODES)
      expect((await reinforce({ rewardMode, grpoEpochs: 0, overwrite: true })).steps).toBe(2);
    expect(await refusal(reinforce({ rewardMode: "legacy", rlData: "absent.json" }))).toContain(
      "--reward-mode cannot be",
    );
    const rlData = write("null.json", { 0: queryOf(0, [candidateOf([1], 1, { vqa_gt_prob: null })]) });
    expect(await refusal(reinforce({ rlData, rewardMode: "hard01_plus_gtprob" }))).toContain("null in query 0");
  });

  test("skips and counts what teaches nothing, and stops if that is everything", async () => {
    const { reinforce, write } = await supervisedTask(2);
    const flat = {
      0: queryOf(0, [candidateOf([5], 0.3)]),
      1: queryOf(1, [candidateOf([5], 0.3), candidateOf([6], 0.1 + 0.2)]),
      2: queryOf(2, [candidateOf([5], 1), candidateOf([6], 0, { eval_failed: true, vqa_eval_mode: "error" })]),
      3: queryOf(3, [candidateOf([5], 1), candidateOf([6], 0, { vqa_eval_mode: "fallback" })]),
      4: queryOf(4, [candidateOf([5], 0), candidateOf([6], 0, { vqa_gt_prob: 0.1 })]),
    };
    const options = { rlData: write("flat.json", flat), overwrite: true };
    expect(await refusal(reinforce(options))).toMatch(/nothing to learn.*\n.*--include-fallback/);
    expect(await reinforce({ ...options, includeFallback: true })).toMatchObject({
      trainQueries: 1,
      gain: null,
      skipped: { flatQueries: 4, failedCandidates: 1, fallbackCandidates: 0 },
    });
    const byProbability = { ...options, rewardMode: "hard01_plus_gtprob", includeFallback: true };
    expect((await reinforce(byProbability)).trainQueries).toBe(2);
    const { skipped } = await reinforce({ ...byProbability, requirePositiveQuery: true });
    expect(skipped).toMatchObject({ flatQueries: 3, queriesWithoutPositive: 1 });
  });

  test("is the same wherever _meta stands, and sets a query without a pool against all other items", async () => {
    const { at, reinforce, write, rl } = await supervisedTask(4);
    const members = Object.entries(rl).map(
      ([key, entry]) => `"${key}": ${JSON.stringify({ ...entry, candidate_pool: null })}`,
    );
    const orders = [members, ['"_meta": {}', ...members], [...members.toReversed(), '"_meta": {}']];
    const trained = new Set();
    for (const order of orders) {
      await reinforce({ rlData: write("source.json", `{${order.join()}}`), overwrite: true });
      trained.add(weightsOf(at("v3")));
    }
    expect(trained.size).toBe(1);
    expect(stepsOf(at("v3/rce"))[0].tokens).toBe(ITEMS - 1);
    await reinforce({ rlData: at("source.json"), overwrite: true, maxPool: 20 });
    expect(stepsOf(at("v3/grpo"))[0]).toMatchObject({ tokens: 20, kl: 0 });
  });

  test("refuses items that the file's indices do not mean, and writes nothing", async () => {
    const { at, reinforce, write, items, rl } = await supervisedTask();
    const withItems = (rows) => refusal(reinforce({ data: write("other.jsonl", jsonLines(rows)) }));
    expect(await withItems(items.toReversed())).toContain(
      "query 0 is question q0, but training item 0 is question q79",
    );
    expect(await withItems(items.slice(0, 15))).toContain("there are 15 training items");
    const rlData = write("hashed.json", { ...rl, _meta: { train_sha256: "0" } });
    expect(await refusal(reinforce({ rlData }))).toContain("other training items");
    expect(existsSync(at("v3"))).toBe(false);
  });
});

describe("options", () => {
  test("default to the published recipe", async () => {
    const { at, supervise, reinforce } = plantedTask(2);
    await supervise({ width: undefined, epochs: undefined });
    await reinforce({ rceEpochs: undefined, grpoEpochs: undefined });
    const [v2, v3] = [await inspect({ path: at("v2") }), await inspect({ path: at("v3") })];
    expect(v2.run.settings).toMatchObject({
      ...{ width: 256, epochs: 20, learningRate: 1e-4, batchSize: 64 },
      ...{ warmupRatio: 0.05, attentionDropout: 0.1, seed: 42 },
    });
    expect(v3.run.settings).toMatchObject({
      ...{ rewardMode: "hard_plus_soft", hardWeight: 1, softWeight: 1, relevanceWeight: 0.1, maxGradNorm: 1 },
      ...{ rceEpochs: 5, rceLearningRate: 1e-4, grpoEpochs: 3, grpoLearningRate: 1e-5, clip: 0.2, klWeight: 0.1 },
    });
  });

  test("that depend on the stage are on each run's record", async () => {
    const { at, reinforce } = await supervisedTask(2);
    await reinforce();
    const settingsOf = async (name) => (await inspect({ path: at(name) })).run.settings;
    expect(await settingsOf("v2")).toMatchObject({ dropout: 0.5, weightDecay: 1e-3, validationShare: 0.1 });
    expect(await settingsOf("v3")).toMatchObject({ dropout: 0.1, weightDecay: 0.01, validationShare: 0.2 });
  });

  test("that would be ignored are errors, and so are missing embeddings", async () => {
    const { at, supervise, reinforce, write, inputs } = plantedTask(2);
    const quiet = vi.spyOn(process.stderr, "write").mockReturnValue(true);
    const surplus = runProgram(["train", "selector", "--out", at("v3"), "--rl-data", at("rl.json"), "more.json"]);
    await expect(surplus.finally(() => quiet.mockRestore())).rejects.toThrow(/too many arguments/);
    expect(await refusal(supervise({ rlData: at("rl.json") }))).toContain("either --beam-data or --rl-data");
    expect(await refusal(supervise({ grpoEpochs: 1 }))).toContain("--grpo-epochs does nothing");
    expect(await refusal(reinforce({ learningRate: 0.1 }))).toContain("--learning-rate does nothing");
    expect(await refusal(reinforce({ selector: undefined }))).toContain("needs a --selector");
    const embeddings = write("few.jsonl", jsonLines(readLines(inputs.embeddings).slice(0, 70)));
    expect(await refusal(supervise({ embeddings }))).toContain('no embedding for the question_id "q70"');
    expect(await refusal(trainSelector())).toContain("--out is required");
  });
});

describe("a saved selector", () => {
  test("gives identical scores, and a renamed, extra, misshapen or changed tensor is named", async () => {
    const storage = await testStorage({ threads: 1 });
    const [{ config }, folder] = [await Selector.load(storage, STORED), dataFolder()];
    const made = Selector.create(storage, config, 7);
    await made.save(folder);
    const [query, ...pool] = range(6).map((i) => Float32Array.from(range(512), (at) => Math.sin(at * (i + 1))));
    expect(await (await Selector.load(storage, folder)).policy({ query, pool })).toEqual(
      await made.policy({ query, pool }),
    );
    expect(await refusal(made.policy({ query: query.subarray(1), pool }))).toContain("511 values");

    await using files = await TensorFiles.open(join(STORED, "selector.safetensors"));
    const tensors = Array.from(files.entries, ([name, entry]) => ({ name, ...entry, bytes: () => files.bytes(name) }));
    const [gain, others] = [true, false].map((is) => tensors.filter(({ name }) => (name === "norm.weight") === is));
    for (const [written, message] of [
      [[...others, { ...gain[0], name: "ln.weight" }], "no tensor ln.weight, and norm.weight is missing"],
      [[...tensors, { ...gain[0], name: "head.weight" }], "no tensor head.weight"],
      [others, "norm.weight is missing"],
      [[...others, { ...gain[0], shape: [2, 2] }], "norm.weight has the shape [2, 2]"],
      [tensors, "not the weights that were saved"],
    ]) {
      await writeSafetensors(join(folder, "selector.safetensors"), written, {});
      expect(await refusal(Selector.load(storage, folder))).toContain(message);
    }
  });

  test("of version 1 opens with no other option, and scores as PyTorch does with its weights", async () => {
    const { warnings, onProgress } = listening();
    const result = await select({ selector: STORED, question: "Where is my new card?", threads: 1, onProgress });
    expect(result.examples.map(({ index }) => index)).toEqual([1, 0]);
    expect(
      largestDifference(
        result.examples.map(({ score }) => score),
        [9.1203, 8.7598],
      ),
    ).toBeLessThan(1e-3);
    const [first, second] = result.examples;
    expect(result.prompt.parts.map(({ text }) => text).join("")).toMatch(
      new RegExp(`${first.answer}.*${second.answer}.*Where is my new card`, "s"),
    );
    expect(selectionSummary(result)).toContain(`2. ${second.question}\n   Answer: ${second.answer}`);
    expect(warnings).toEqual([]);
  });

  test("picks any number of examples, never the question itself, and refuses what it cannot use", async () => {
    await using selector = await loadSelector({ selector: STORED, threads: 1 });
    const { question } = readLines(join(STORED, "items.jsonl"))[0];
    expect((await selector.select({ question, shots: 0 })).examples).toEqual([]);
    const { examples } = await selector.select({ question, shots: 7 });
    expect(examples.map(({ index }) => index).sort()).toEqual(range(7, 1));
    expect(await refusal(selector.select({ question, shots: 8 }))).toContain("Only 7");
    expect(await refusal(selector.select({ question: " " }))).toContain("--question");
    expect(await refusal(selector.select({ question, image: "a.png" }))).toContain("--image is of no use");
    await selector.close();
    expect(await refusal(selector.select({ question }))).toContain("closed");
  });

  test("moves with its items, says how others differ, and refuses another encoder or a newer version", async () => {
    const selector = join(dataFolder(), "moved");
    cpSync(STORED, selector, { recursive: true });
    const [data, { warnings, onProgress }] = [join(selector, "items.jsonl"), listening()];
    const ask = (options = {}) => select({ selector, question: "Card?", threads: 1, onProgress, ...options });
    const items = readLines(data);
    for (const rows of [items, items.with(3, { ...items[3], answer: "other" }), items.slice(1)]) {
      writeFileSync(data, jsonLines(rows));
      await ask();
    }
    expect(warnings.map((text) => text.split(": ")[1])).toEqual([
      "they differ in their answers.",
      "there were 8, and there are 7.",
    ]);
    renameSync(data, `${data}.jsonl`);
    expect(await refusal(ask())).toMatch(/its --data was .*items.jsonl, which is not there/);
    const { embeddings } = plantedTask().inputs;
    expect(await refusal(ask({ data: `${data}.jsonl`, embeddings }))).toContain(
      "trained with the encoder hashing, not",
    );
    const config = join(selector, "selector_config.json");
    writeFileSync(config, readFileSync(config, "utf8").replace('"format_version": 1', '"format_version": 3'));
    expect(await refusal(ask())).toContain("Upgrade");
  });
});

test("a selector's config cannot send writes to just any folder, or to a new one", async () => {
  const folder = dataFolder();
  expect(await collectionFolder({ cacheFolder: join(folder, "cache") })).toBe(folder);
  expect(await collectionFolder({ cacheFolder: folder })).toBeUndefined();
  expect(await collectionFolder({ cacheFolder: join(folder, "new/cache") })).toBeUndefined();
});

describe("inspect, on an RL file", () => {
  const tried = (example, accuracy, method, changes) =>
    candidateOf([example], accuracy, { gen_method: method, ...changes });
  const HOSTILE = '<script>alert("x")</script>';
  const rl = {
    _meta: { vqa_model: HOSTILE },
    0: queryOf(0, [tried(10, 1, "beam", { vqa_pred_answer: HOSTILE }), tried(11, 0, "random")]),
    1: queryOf(1, [tried(10, 0.6, "beam"), tried(12, 0.3, "beam"), tried(11, 0, "random")]),
    2: queryOf(2, [tried(13, 1, "beam"), tried(14, 1, "random")]),
    3: queryOf(3, [tried(13, 0, "beam"), tried(14, 0, "random"), tried(15, 0, "random", { eval_failed: true })]),
  };

  test("gives the reward by method, and the share of queries that teach nothing", async () => {
    const { write, at } = plantedTask();
    const result = await inspect({ path: write("small.json", rl), html: at("page.html") });
    expect(result).toMatchObject({
      kind: "rl_data",
      queries: 4,
      candidates: 10,
      failed: 1,
      flatShare: 0.5,
      alwaysRight: 1,
      alwaysWrong: 1,
    });
    // The beams' rewards are 2, 1.6, 1.3, 2 and 0. They lead their queries' means by 1, 1.45 - 2.9 / 3, 0 and 0.
    const [{ reward, accuracy, lead }, random] = result.methods;
    expect(largestDifference([reward, accuracy, lead.value, random.reward], [1.38, 0.58, 0.370833, 0.5])).toBeLessThan(
      1e-6,
    );
    expect(largestDifference(lead.interval, [-0.3887, 1.1304])).toBeLessThan(0.005);
    expect(inspectionSummary(result)).toMatch(/teach nothing: 50.0%.*beam +reward 1.38.*by number only/s);
    for (const encoding of ["utf8", "utf16le"]) {
      writeFileSync(at("saved.json"), `\uFEFF${JSON.stringify(rl, null, 2).replaceAll("\n", "\r\n")}`, encoding);
      expect((await inspect({ path: at("saved.json") })).methods).toEqual(result.methods);
    }
    expect(await refusal(inspect({ path: at("small.json"), html: at("items.jsonl") }))).toContain("left alone");
    expect(await refusal(inspect({ path: at("beams.json"), selector: at("v2") }))).toContain("only for the page");
  });

  test("shows the best and worst examples with their images, by the selector beside the file", async () => {
    const { write, at, items, supervise } = plantedTask();
    copyFileSync("test/fixtures/images/wide.png", at("a.png"));
    const pictured = items.map((item, i) => ({ ...item, image: { 10: "a.png", 11: "broken.png" }[i] }));
    write("broken.png", "not a picture");
    await supervise({ data: write("pictured.jsonl", jsonLines(pictured)), out: at("model_cpk/v2") });
    mkdirSync(at("generated_data"));
    const path = write("generated_data/rl.json", rl);
    const { warnings } = await inspect({ path, html: at("page.html"), maxQuestions: 1 });
    expect(warnings).toEqual([expect.stringMatching(/could not be read: 1.*broken.png/)]);
    const page = readFileSync(at("page.html"), "utf8");
    const [, best, worst, queries] = page.split(/Best examples|Worst examples|matter most/);
    expect([best, worst, queries].map((part) => part.match(/Question \d+/g).join())).toEqual([
      "Question 10,Question 12",
      "Question 11",
      "Question 0,Question 10,Question 11",
    ]);
    expect(best).toContain('<img src="data:image/');
    expect(page).not.toMatch(/<script|(src|href)="(?!data:)/);
    expect(readdirSync(at("generated_data"))).toEqual(["rl.json"]);
  });
});

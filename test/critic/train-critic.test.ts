import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { mean, range } from "../../src/base/numbers.js";
import { criticSummary } from "../../src/commands/critic/train.js";
import { evalReward } from "../../src/commands/reward/eval.js";
import { trainReward } from "../../src/commands/reward/train.js";
import { TensorFiles } from "../../src/formats/safetensors.js";
import { openRewardModelSource } from "../../src/reward/load.js";
import { promptHash, readSavedPairs, trainingPromptHashes } from "../../src/reward/saved-pairs.js";
import { dataFolder, refusal } from "../support/data-files.js";
import { largestDifference, RANKED, readLines, scoresOf } from "../support/engine.js";
import {
  atStep,
  linesOf,
  metricsOf,
  QUICK,
  rowsFile,
  stopped,
  storedRows,
  teacherRows,
  trained,
} from "./critic-runs.js";

const ADAPTER = "adapter_model.safetensors";
const bytesOf = ({ out }, name) => readFileSync(join(out, name)).toString("base64");

const swapped = (row) => ({
  ...row,
  teacher_response: row.student_responses[0],
  student_responses: [row.teacher_response],
});

async function tensorOf(file, name) {
  await using files = await TensorFiles.open(file);
  return [...(await files.floats(name))];
}

async function expectScoresOfSavedWeights(run, pairs) {
  const rows = pairs.flatMap(({ prompt, teacher_text, student_text }) =>
    [teacher_text, student_text].map((response) => ({ prompt, response })),
  );
  const saved = pairs.flatMap((pair) => [pair.teacher_score, pair.student_score]);
  expect(largestDifference(saved, await scoresOf(run.out, { threads: 1 }, rows))).toBeLessThan(1e-4);
}

test("d_acc, its moving average and the mean scores follow from the saved live scores", async () => {
  const run = await trained({ data: rowsFile(storedRows(14)), holdOut: 0, batchSize: 3, learningRate: 1e-4 });
  const pairs = linesOf(run, "responses.jsonl");
  let smoothed;
  const expected = range(5, 1).map((step) => {
    const own = pairs.filter((pair) => pair.step === step);
    const dAcc = own.filter((pair) => pair.teacher_score_live > pair.student_score_live).length / own.length;
    smoothed = 0.9 * (smoothed ?? dAcc) + 0.1 * dAcc;
    return {
      step,
      pairs: step < 5 ? 6 : 4,
      d_acc: dAcc,
      d_acc_smoothed: expect.closeTo(smoothed, 12),
      mean_teacher: expect.closeTo(mean(own.map((pair) => pair.teacher_score_live)), 12),
      mean_student: expect.closeTo(mean(own.map((pair) => pair.student_score_live)), 12),
    };
  });
  expect(metricsOf(run, "train")).toMatchObject(expected);
  expect(new Set(expected.map((line) => line.d_acc)).size).toBeGreaterThan(1);
  expect(run).toMatchObject({ dAcc: expected[4].d_acc, dAccSmoothed: expected[4].d_acc_smoothed, trainPairs: 28 });
  expect(run).toMatchObject({ accuracy: null, bestStep: null, truncatedShare: null });
});

test("on stored samples it takes the very steps of train reward", async () => {
  const data = rowsFile(storedRows(10));
  const critic = await trained({ data, holdOut: 0.2, batchSize: 2, keep: "last" });
  const reward = await trainReward({ ...QUICK, data, holdOut: 0.2, batchSize: 4, out: dataFolder() });
  expect(bytesOf(critic, ADAPTER)).toBe(bytesOf(reward, ADAPTER));
  expect(metricsOf(critic, "train").map((line) => [line.loss, line.d_acc])).toEqual(
    metricsOf(reward, "train").map((line) => [line.loss, line.strict_accuracy]),
  );
  expect(critic).toMatchObject({ steps: 4, loss: reward.loss, interval: reward.interval });
  // Each remedy's command names its own folder.
  const found = ({ findings }) => findings.map(({ id, severity, evidence }) => ({ id, severity, evidence }));
  expect(found(critic)).toEqual(found(reward));
});

test.each([
  ["lora", { encoding: "chat" }],
  ["full", { keepMarkers: true, pooling: "last" }],
  ["head", { pooling: "mean" }],
])(
  "%s: the last ten steps are saved with raw texts, the ids seen, and the saved weights' scores",
  async (tune, more) => {
    const run = await trained({
      data: rowsFile(storedRows(6)),
      holdOut: 0,
      batchSize: 1,
      warmupSteps: 12,
      tune,
      ...more,
    });
    const pairs = linesOf(run, "responses.jsonl");
    expect(pairs.map(({ step }) => step)).toEqual(range(10, 3).flatMap((step) => [step, step]));
    await expectScoresOfSavedWeights(run, pairs);
    expect(Math.abs(pairs[0].teacher_score - pairs[0].teacher_score_live)).toBeGreaterThan(1e-3);

    const { tokenizer } = await openRewardModelSource(run.out);
    const { teacher_text, student_text, teacher_ids, student_ids, teacher_start, student_start } = pairs[0];
    expect(student_text).toMatch(/ no<\|endoftext\|>$/);
    expect((await tokenizer.decode(teacher_ids.slice(teacher_start))).trimEnd()).toBe(teacher_text);
    expect(await tokenizer.decode(student_ids.slice(student_start))).toMatch(/^It is \d+, {2}no/);
    const marker = [...(await tokenizer.encode("no<|endoftext|>", { addSpecialTokens: false }))].join();
    expect(student_ids.slice(0, -1).join().includes(marker)).toBe(tune === "full");
  },
);

test("at most 512 pairs are saved, the latest, in whole prompts", async () => {
  const rows = teacherRows(3).map((row) => ({ ...row, student_responses: range(100).map((i) => `${i % 3}`) }));
  const run = await trained({ data: rowsFile(rows), holdOut: 0, epochs: 2, tune: "head" });
  const steps = linesOf(run, "responses.jsonl").map(({ step }) => step);
  expect(steps).toEqual([...Array(200).fill(1), ...Array(300).fill(2)]);
});

test("files at several temperatures join by prompt, and each temperature gets its own accuracy", async () => {
  // At temperature 1 the test's labels are the wrong way round, so a critic that learns must fail there.
  const run = await trained({
    data: [0.3, 1].map((temperature) =>
      rowsFile(storedRows(12, 10, { temperature, truncated: [temperature === 1, false] })),
    ),
    evalData: [
      rowsFile(storedRows(4, 50, { temperature: 0.3 })),
      rowsFile(storedRows(4, 50, { temperature: 1 }).map(swapped)),
    ],
    ...{ batchSize: 3, epochs: 3, keep: "last" },
  });
  expect(run).toMatchObject({ steps: 12, trainPairs: 48, prompts: 4, pairs: 12, truncatedShare: 0.25 });
  expect(run.accuracyByTemperature).toMatchObject([
    { temperature: 0.3, accuracy: 1, pairs: 8 },
    { temperature: 1, accuracy: 0, pairs: 4 },
  ]);
  expect(metricsOf(run, "eval").map(({ step }) => step)).toEqual([0, 10, 12]);
  expect(metricsOf(run, "eval")[2]).toMatchObject({ accuracy: 8 / 12, "accuracy_t0.3": 1, accuracy_t1: 0 });
  expect(criticSummary(run)).toContain("At temperature 0.3: 100.0%");

  const hashes = await trainingPromptHashes(run.out);
  expect([hashes.size, hashes.has(promptHash("Q 10")), hashes.has(promptHash("Q 50"))]).toEqual([12, true, false]);
});

test("a short warm-up records only the prompts that it reached", async () => {
  const run = await trained({ data: rowsFile(storedRows(10)), holdOut: 0, batchSize: 2, warmupSteps: 2, tune: "head" });
  const reached = new Set(linesOf(run, "responses.jsonl").map(({ prompt_id }) => prompt_id));
  expect([reached.size, await trainingPromptHashes(run.out)]).toEqual([4, reached]);
});

test("the best weights on the fixed test set are saved, with the pairs up to their step, also after a stop", async () => {
  // The prompts of the first four steps teach the rule, and the six after them its opposite.
  const dry = await trained({ data: rowsFile(storedRows(10)), holdOut: 0, batchSize: 1, tune: "head" });
  const early = linesOf(dry, "responses.jsonl").flatMap(({ step, teacher_text }) => (step <= 4 ? teacher_text : []));
  const data = rowsFile(storedRows(10).map((row) => (early.includes(row.teacher_response) ? row : swapped(row))));
  const options = {
    data,
    evalData: rowsFile(storedRows(6, 50)),
    batchSize: 1,
    evalEvery: 1,
    epochs: 2,
    learningRate: 0.01,
  };
  const run = await trained(options);
  const curve = metricsOf(run, "eval");
  const top = Math.max(...curve.map(({ accuracy }) => accuracy));
  const best = curve.findLast(({ accuracy }) => accuracy === top);
  expect(top).toBeGreaterThan(Math.max(curve[0].accuracy, curve[19].accuracy, curve[20].accuracy));
  expect(run).toMatchObject({ steps: 20, bestStep: best.step, accuracy: top, loss: best.loss });

  const resumed = await trained({ ...options, out: await stopped(options, atStep(19)), resume: true });
  for (const name of [ADAPTER, "responses.jsonl"]) expect(bytesOf(resumed, name)).toBe(bytesOf(run, name));

  const again = await evalReward({
    model: run.out,
    data: join(run.out, "fixed_test.jsonl"),
    precision: "f32",
    threads: 1,
  });
  expect(again.loss).toBeCloseTo(best.loss, 5);
  const pairs = linesOf(run, "responses.jsonl");
  expect(pairs.at(-1).step).toBe(best.step);
  await expectScoresOfSavedWeights(run, pairs);
  expect(criticSummary(run)).toContain("optimistic");
});

test("of equally good steps the later is kept", async () => {
  const run = await trained({ data: rowsFile(storedRows(6)), batchSize: 2, evalEvery: 1, learningRate: 1e-9 });
  expect(new Set(metricsOf(run, "eval").map(({ accuracy }) => accuracy)).size).toBe(1);
  expect(run.bestStep).toBe(3);
});

test("a pretrained reward model keeps its head: whole after no steps, and through training if frozen", async () => {
  const start = { model: "test/fixtures/classifiers/llama", data: rowsFile(storedRows(6)), encoding: undefined };
  const [head, scores] = [
    await tensorOf(`${start.model}/model.safetensors`, "score.weight"),
    await scoresOf(start.model, { threads: 1 }),
  ];
  const headOf = ({ out }) => tensorOf(join(out, ADAPTER), "base_model.model.score.weight");

  const untrained = await trained({ ...start, warmupSteps: 0 });
  expect(untrained).toMatchObject({ steps: 0, bestStep: 0, dAcc: null, pairs: 2, tokensPerSecond: 0 });
  expect(largestDifference(await scoresOf(untrained.out, { threads: 1 }), scores)).toBeLessThan(1e-5);
  expect(existsSync(join(untrained.out, "responses.jsonl"))).toBe(false);

  const frozen = await trained({ ...start, warmupSteps: 2, keep: "last", freezeHead: true });
  expect(await headOf(frozen)).toEqual(head);
  expect(largestDifference(await scoresOf(frozen.out, { threads: 1 }), scores)).toBeGreaterThan(1e-3);

  const free = await trained({
    ...start,
    model: frozen.out,
    data: rowsFile(storedRows(3, 70)),
    warmupSteps: 2,
    holdOut: 0,
  });
  expect(await headOf(free)).not.toEqual(head);
  expect((await trainingPromptHashes(free.out)).size).toBe(5 + 3);
});

test("training ends with the quick checks, which see markers only where the critic did", async () => {
  const rows = storedRows(40).map((row) => ({ ...row, student_responses: row.student_responses.slice(0, 1) }));
  const options = { data: rowsFile(rows), tune: "head", warmupSteps: 1 };
  const kept = await trained({ ...options, keepMarkers: true });
  expect(criticSummary(kept)).toMatch(/MARKER_IN_DATA[^]*rewardtree audit --model/);
  expect((await trained(options)).findings.map(({ id }) => id)).not.toContain("MARKER_IN_DATA");
});

test("a model saved over a critic takes its saved pairs away, and leaves a user's file of that name", async () => {
  const data = rowsFile(storedRows(2));
  const [critic, own] = [await trained({ data, holdOut: 0 }), { out: dataFolder() }];
  writeFileSync(join(own.out, "responses.jsonl"), "mine");
  expect(await refusal(trained({ data, ...own }))).toContain("results are here already");
  for (const { out } of [critic, own]) await trainReward({ ...QUICK, data, out, overwrite: true });
  expect([critic, own].map(({ out }) => existsSync(join(out, "responses.jsonl")))).toEqual([false, true]);
});

test("unusable data and options are refused with a remedy", async () => {
  const data = rowsFile(storedRows(4));
  const refused = (options) => refusal(trained({ data, ...options }));
  expect(await refused({ data: RANKED })).toMatch(/line 1: this is not a teacher row[^]*train reward/);
  expect(await refused({ data: rowsFile(teacherRows(2)) })).toContain("--student");
  expect(await refused({ data: rowsFile(storedRows(1, 1, { temperature: "hot" })) })).toContain(
    'line 1: "temperature"',
  );
  expect(await refused({ freezeHead: true })).toContain("no head to freeze");
  expect(await refused({ epochs: 2, warmupSteps: 3 })).toContain("exclude each other");
  expect(await refused({ testTemperatures: "0.3;0.6" })).toContain("--test-temperatures cannot be");
  const { out } = await trained({ data, warmupSteps: 0 });
  expect(await refused({ out, overwrite: true, evalData: join(out, "fixed_test.jsonl") })).toContain(
    "would replace this file",
  );
});

test("saved pairs of format 1 still open, and damaged or newer ones are refused", async () => {
  const file = "test/fixtures/stored/v1/critic/responses.jsonl";
  const [stored] = readLines(file);
  expect((await readSavedPairs(file))[0]).toMatchObject({
    promptId: promptHash("Q 10"),
    teacherText: "It is 10, yes",
    studentIds: stored.student_ids,
    teacherScoreLive: stored.teacher_score_live,
    precision: "f32",
    sampling: { temperature: 0.6, topP: 0.95 },
  });
  expect(await trainingPromptHashes("test/fixtures/stored/v1/critic")).toEqual(new Set([promptHash("Q 10")]));
  const refused = (changes) => refusal(readSavedPairs(rowsFile([stored, { ...stored, ...changes }])));
  expect(await refused({ format_version: 2 })).toContain("Upgrade");
  expect(await refused({ teacher_ids: "1 2" })).toContain("line 2: teacher_ids");
  expect(await refused({ student_read: [900, 901] })).toContain("line 2: student_read");
});

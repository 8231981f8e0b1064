// Faults that are planted in the files of a small trained critic.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { readCurve } from "../../src/audit/curve.js";
import { readRecorded } from "../../src/audit/inputs/recorded.js";
import { range } from "../../src/base/numbers.js";
import { audit } from "../../src/commands/audit/audit.js";
import { loadScorer } from "../../src/commands/shared/load-scorer.js";
import { trainCritic } from "../../src/commands/critic/train.js";
import { debias } from "../../src/commands/reward/debias.js";
import { Tokenizer } from "../../src/models/tokenizer/tokenizer.js";
import { newHead } from "../../src/reward/head.js";
import { dataFolder, jsonLines, refusal } from "../support/data-files.js";
import { copyOf, editJson, editTensors } from "../support/model-folders.js";
import { idsOf, rowsFile, statusesOf } from "./stubs.js";

const ENGINE = { precision: "f32", threads: 1 };
const HEAD = "base_model.model.score.weight";
const [CLASSIFIER, TORCH] = ["test/fixtures/classifiers/llama", "test/fixtures/saved-responses"];

const rows = (count, first, temperature = 0.6) =>
  range(count, first).map((i) => ({
    content: `Q ${i}`,
    teacher_response: `It is ${i}, yes`,
    student_responses: [`It is ${i + 10 * temperature}, not<|endoftext|>`],
    temperature,
  }));

const root = mkdtempSync(join(tmpdir(), "rewardtree-audit-"));
const critic = join(root, "critic");
afterAll(() => rmSync(root, { recursive: true }));
beforeAll(async () => {
  const [data, evalData] = ["train", "test"].map((name) => join(root, `${name}.jsonl`));
  writeFileSync(data, jsonLines(rows(40, 10)));
  writeFileSync(evalData, jsonLines(rows(32, 60)));
  await trainCritic({
    ...ENGINE,
    model: "test/fixtures/models/llama3",
    data,
    evalData,
    out: critic,
    epochs: 2,
    learningRate: 1e-2,
    keep: "last",
  });
});

const audited = (options) => audit({ ...ENGINE, model: critic, interventions: 0, ...options });

async function withTensors(edit) {
  const folder = copyOf(critic);
  await editTensors(join(folder, "adapter_model.safetensors"), edit);
  return folder;
}
const withNewHead = (tensors) => (tensors[HEAD].values = newHead(tensors[HEAD].values.length, 5).weight);

test("a sound critic passes on its own files, and rows are sorted by prompt and temperature", async () => {
  const html = join(dataFolder(), "report.html");
  const result = await audited({ data: rowsFile([...rows(40, 10), ...rows(35, 10, 0.9)]), html, interventions: 5 });
  expect(result).toMatchObject({ verdict: "OK", html });
  expect(statusesOf(result)).toEqual(["passed", "passed", "passed", "skipped", "passed", "passed"]);
  expect(result.rungs.slice(4).map(({ prompts }) => prompts)).toEqual([35, 32]);
  expect(result.replay.largestDifference).toBeLessThan(1e-4);
  expect(result.interventions).toHaveLength(6);
  expect(readFileSync(html, "utf8")).toContain("<svg");
  const curve = await readCurve(critic);
  expect([curve[0], curve[10]].map(Object.keys)).toEqual([
    ["step", "fixed"],
    ["step", "live", "smoothed", "fixed"],
  ]);
});

test("rounding to 8 bits is no fault", async () => {
  expect((await audited({ precision: "q8" })).verdict).toBe("OK");
});

test.each([
  ["a new head", withNewHead, /changed: base_model\.model\.score\.weight.*probes scored/],
  ["a negated head", ({ [HEAD]: head }) => (head.values = head.values.map((value) => -value)), /probes scored/],
  ["a deleted head", (tensors) => delete tensors[HEAD], /there is no score head/],
  ["a head of NaN", ({ [HEAD]: head }) => head.values.fill(NaN), /not finite/],
])("%s is a load fault", async (_, edit, evidence) => {
  const result = await audited({ model: await withTensors(edit), data: rowsFile(rows(35, 10, 0.9)) });
  expect([idsOf(result, "error"), result.evidence]).toEqual([["LOAD_FAULT"], expect.stringMatching(evidence)]);
  expect(statusesOf(result)).toEqual(["failed", ...Array(5).fill("skipped")]);
});

test("an adapter that is not applied is a load fault, by the probes or by the saved pairs", async () => {
  const model = copyOf(critic);
  editJson(join(model, "adapter_config.json"), { lora_alpha: 1e-9 });
  expect(await audited({ model })).toMatchObject({
    verdict: "LOAD_FAULT",
    evidence: expect.stringMatching(/^Its probes/),
  });
  rmSync(join(model, "reward_config.json"));
  expect(await audited({ model })).toMatchObject({
    verdict: "LOAD_FAULT",
    evidence: expect.stringMatching(/saved scores do not/),
  });
});

test("a language model is a load fault", async () => {
  const result = await audited({ model: "test/fixtures/models/gpt2", data: rowsFile(rows(3, 0)) });
  expect(result).toMatchObject({ verdict: "LOAD_FAULT", evidence: expect.stringContaining("no score head") });
});

test("the score files of a critic and of its copy with a new head show the fault without a model", async () => {
  const [trainScores, testScores] = ["train", "test"].map((name) => join(dataFolder(), `${name}.jsonl`));
  await audited({ saveScores: trainScores });
  await audited({ model: await withTensors(withNewHead), saveScores: testScores });
  expect((await audit({ trainScores, testScores })).verdict).toBe("LOAD_FAULT");
  expect((await audit({ trainScores, testScores: trainScores })).verdict).toBe("OK");
  // A sound checkpoint beside the scores of a broken test.
  expect((await audited({ testScores })).verdict).toBe("LOAD_FAULT");
});

test.each([
  [{ encoding: "plain" }, /position 1,/],
  [{ maxLength: 12 }, /now has 12\./],
  [{ pooling: "mean" }, /same ids/],
])("%j at test time is an encoding mismatch", async (options, evidence) => {
  const said = [];
  const result = await audited({
    ...options,
    onProgress: (event) => event.kind === "warning" && said.push(event.message),
  });
  expect([idsOf(result, "error"), result.evidence]).toEqual([["ENCODING_MISMATCH"], expect.stringMatching(evidence)]);
  expect(said.join()).toContain("overrides the model's encoding");
});

test("a template that doubles BOS, or is gone, is an encoding mismatch", async () => {
  const model = copyOf(critic);
  const template = join(model, "chat_template.jinja");
  writeFileSync(template, `{{ bos_token }}${readFileSync(template, "utf8")}`);
  const result = await audited({ model });
  expect(result.verdict).toBe("ENCODING_MISMATCH");
  expect(result.evidence).toMatch(/position 1, .* now holds "<\|begin_of_text\|>"/);
  rmSync(template);
  expect((await audited({ model })).verdict).toBe("ENCODING_MISMATCH");
});

// The expected values are what test/reference/saved_responses.py prints.
test("both layouts of torch.save's files are read, with a tokenizer or without", async () => {
  const { pairs } = await readRecorded(TORCH, { tokenizer: await Tokenizer.load(CLASSIFIER) });
  expect([pairs[0], pairs[19]]).toMatchObject([
    { step: 300, prompt: "Question 300-0?", chosen: "A blue two", rejected: "B is the<|im_end|>" },
    { step: 301, prompt: "Question 301-9?", chosen: "A air sky red", rejected: "B is one blue one<|im_end|>" },
  ]);
  const { verdict, rungs } = await audit({ saved: join(TORCH, "step_300.pt") });
  const means = { meanChosen: expect.closeTo(0.125026, 5), meanRejected: expect.closeTo(0.205741, 5) };
  expect([verdict, rungs[1]]).toMatchObject(["INCONCLUSIVE", { pairs: 10, accuracy: 0.6, ...means }]);
});

test("the pooling that recorded scores were made with is named, and gives them again", async () => {
  const result = await audited({ model: CLASSIFIER, saved: TORCH });
  expect(result).toMatchObject({ verdict: "LOAD_FAULT", remedy: expect.stringContaining("--pooling mean") });
  const { verdict, replay } = await audited({ model: CLASSIFIER, saved: TORCH, pooling: "mean" });
  expect([verdict, replay.largestDifference]).toEqual(["INCONCLUSIVE", expect.closeTo(0, 4)]);
});

test("a score file whose prompts have their template already is replayed without a second one", async () => {
  const tokenizer = await Tokenizer.load(CLASSIFIER);
  const logged = (await readRecorded(TORCH, { tokenizer })).pairs.map((pair) => ({
    prompt: tokenizer.renderChat([{ role: "user", content: pair.prompt }], { addGenerationPrompt: true }),
    ...{ teacher_text: pair.chosen, student_text: pair.rejected },
    ...{ teacher_score: pair.chosenScore, student_score: pair.rejectedScore },
  }));
  const { replay } = await audited({ model: CLASSIFIER, trainScores: rowsFile(logged), pooling: "mean" });
  expect(replay.largestDifference).toBeLessThan(1e-4);
});

test("every command says how to merge verl's shards", async () => {
  const step = dataFolder();
  const shards = join(step, "critic");
  mkdirSync(shards);
  for (const name of ["model_world_size_2_rank_0.pt", "config.json"]) writeFileSync(join(shards, name), "{}");
  for (const call of [
    () => audit({ model: shards }),
    () => audit({ saved: shards }),
    () => loadScorer({ model: step }),
  ])
    expect(await refusal(call())).toContain(`python -m verl.model_merger merge --backend fsdp --local_dir ${shards} `);
});

test("saved scores of pairs that were cut from whole texts come out again", async () => {
  const opening = (i) => (i < 4 ? "" : `Q ${i}: `);
  const data = rowsFile(range(36).map((i) => ({ chosen: `${opening(i)}yes ${i}`, rejected: `${opening(i)}no ${i}` })));
  const saveScores = join(dataFolder(), "scores.jsonl");
  await audited({ model: CLASSIFIER, data, saveScores });
  const { replay } = await audited({ model: CLASSIFIER, trainScores: saveScores });
  expect(replay.largestDifference).toBeLessThan(1e-4);
  // Four pairs have no opening in common, and must not count as one prompt.
  expect(replay.replayed.prompts).toBe(36);
});

test("a loaded scorer is given whole texts as its checkpoint is", async () => {
  const data = rowsFile(range(4).map((i) => ({ chosen: `Q ${i}: yes`, rejected: `Q ${i}: no` })));
  await using scorer = await loadScorer({ ...ENGINE, model: CLASSIFIER });
  const [byModel, byScorer] = [
    await audited({ model: CLASSIFIER, data }),
    await audit({ scorer, data, interventions: 0 }),
  ];
  expect(byScorer.rungs[1].meanChosen).toBeCloseTo(byModel.rungs[1].meanChosen, 4);
});

test("a corrected critic replays its saved scores, and is then judged by the corrected ones", async () => {
  const { out } = await debias({ ...ENGINE, model: critic, data: rowsFile(rows(30, 100)), out: dataFolder() });
  editJson(join(out, "length_correction.json"), { lengths: [0], amounts: [7] });
  const [plain, corrected] = [await audited(), await audited({ model: out })];
  expect([corrected.verdict, corrected.replay]).toEqual([plain.verdict, plain.replay]);
  expect(corrected.rungs[1].meanChosen).toBeCloseTo(plain.rungs[1].meanChosen - 7, 5);
});

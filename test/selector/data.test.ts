import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { range } from "../../src/base/numbers.js";
import { regradingSummary } from "../../src/commands/selector/grade-shots.js";
import { gradeShots } from "../../src/commands/selector/grade-shots.js";
import { checkSameTrain, loadTask, requireEvaluationFiles } from "../../src/selector/task/task.js";
import { itemOptions } from "../../src/commands/selector/options.js";
import { openJsonMembers } from "../../src/formats/json-members.js";
import { readBeamFile, writeBeamFile } from "../../src/selector/files/beam-file.js";
import { buildPool, sampleQueries, eligible, withBeamMembers } from "../../src/selector/pools.js";
import { readRlFile, summariseRl, writeRlFile } from "../../src/selector/files/rl-file.js";
import * as types from "../../src/selector/types.js";
import { dataFile, dataFolder, jsonLines, refusal } from "../support/data-files.js";

/** Lever-Plus's. */
const SAMPLERS = types.SAMPLERS.filter((sampler) => sampler !== types.RETRIEVED);
const json = (value) => dataFile("file.json", JSON.stringify(value));
const rowsFile = (rows) => dataFile("rows.jsonl", jsonLines(rows));
const load = (options) => loadTask(z.object(itemOptions).parse(options));

async function all(stream) {
  const values = [];
  for await (const value of stream) values.push(value);
  return values;
}

describe("items", () => {
  const questions = (ids) =>
    json({ questions: ids.map((id) => ({ question_id: id, image_id: Math.floor(id / 2), question: `Q${id}?` })) });
  const answers = (id) => ["x", `a${id}`, `a${id}`, "y", "y"].map((answer) => ({ answer }));
  const annotations = (ids) => json({ annotations: ids.map((id) => ({ question_id: id, answers: answers(id) })) });
  const pair = (ids) => ({ trainQuesPath: questions(ids), trainAnnPath: annotations(ids.toReversed()) });

  function imageFolder(...names) {
    const folder = dataFolder();
    for (const name of names) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), "");
    }
    return folder;
  }

  test("official files join on the id, and the first of the commonest answers is shown", async () => {
    const { train, rule } = await load(pair([5, "007", 7]));
    expect(train.map(({ index, questionId, shownAnswer }) => [index, questionId, shownAnswer])).toEqual([
      [0, 5, "a5"],
      [1, "007", "a007"],
      [2, 7, "a7"],
    ]);
    expect(rule).toEqual({ metric: "always_normalise", postprocess: "standard" });
  });

  test("answers are looked up in the training pair, then in the val pair", async () => {
    const train = { trainQuesPath: questions([1, 2, 3]), trainAnnPath: annotations([1]) };
    const task = await load({ ...train, valQuesPath: questions([1, 2]), valAnnPath: annotations([1, 2]) });
    expect(task.answerSources).toEqual(["train", "val", "none"]);
    expect(task.train.map((item) => item.shownAnswer)).toEqual(["a1", "a2", ""]);
  });

  test("a plain file is its own evaluation file, unless a training pair stands beside it", async () => {
    const data = rowsFile([
      { question: "Q0?", answer: "own" },
      { question: "Not Q1", answer: "own" },
      { question: "?" },
    ]);
    expect((await load({ data })).answerSources).toEqual(["plain", "plain", "none"]);
    expect((await load({ data, ...pair([0, 1]) })).answerSources).toEqual(["train", "fallback", "none"]);
  });

  test("strict evaluation fails where no file holds answers", async () => {
    const check = async (options) => requireEvaluationFiles(await load(options));
    await check(pair([1]));
    await check({ data: rowsFile([{ text: "Hi", label: 3 }]) });
    expect(await refusal(check({ trainQuesPath: questions([1]) }))).toContain("--train-ann-path");
    expect(await refusal(check({ data: rowsFile([{ text: "Hi" }]) }))).toContain("Strict evaluation");
  });

  test("a label's spellings are listed once, and rows that can never score are pointed out", async () => {
    const data = dataFile("rows.csv", "text,label\na,fee\nb,FEE.\nc,\nd,cafe\u0301\ne,A\nf,\uff46\uff45\uff45\n");
    const warnings = [];
    const onProgress = ({ message }) => warnings.push(message);
    const { labels } = await loadTask(z.object(itemOptions).parse({ data }), { onProgress });
    expect(labels).toEqual(["A", "caf\u00e9", "fee"]);
    expect(warnings).toEqual([expect.stringContaining('line 4: no "label"')]);
  });

  test("faulty files and options are named", async () => {
    const one = pair([1]);
    const faults = [
      [{}, "no training items"],
      [{ ...one, valQuesPath: one.trainQuesPath, valAnnPath: "gone.json" }, "gone.json: no such file"],
      [{ trainQuesPath: one.trainAnnPath }, 'no list of "questions"'],
      [{ ...one, trainAnnPath: annotations([2]) }, "annotates none"],
      [{ trainQuesPath: questions([1, "1"]) }, "row 2: the question_id"],
      [{ trainQuesPath: questions([2 ** 60]) }, "in quotes"],
      [{ ...one, captions: rowsFile([{ image_id: 9, caption: "A cat" }]) }, "no caption for image 0"],
      [{ ...one, holdOut: 0.1 }, "leaves one part empty"],
      [{ data: rowsFile([{ text: "Hi", answer: "a" }]), metric: "official" }, "--metric exact"],
    ];
    for (const [options, cause] of faults) expect(await refusal(load(options))).toContain(cause);
  });

  test("image files are found by the id in their names, or by a pattern where two fit", async () => {
    const names = ["train2014/COCO_train2014_000000000009.jpg", "synpic19.JPG", "thumb_9.png"];
    const images = imageFolder(...names.slice(0, 2), "._synpic19.JPG", "19.txt");
    const found = (await load({ ...pair([18, 38]), images })).train.map(({ image }) => image);
    expect(found).toEqual(names.slice(0, 2).map((name) => join(images, name)));
    expect(await refusal(load({ ...pair([2]), images }))).toContain("no file for image 1");

    const crowded = { ...pair([18]), images: imageFolder(...names) };
    expect(await refusal(load(crowded))).toContain("--image-pattern");
    const { train } = await load({ ...crowded, imagePattern: ["{id}.gif", "train2014/COCO_train2014_{id:12}.jpg"] });
    expect(train[0].image).toBe(join(crowded.images, names[0]));
  });

  test("a row's image lies below its file's folder", async () => {
    const folder = imageFolder("set/photos/cat.jpg", "outside.jpg");
    const data = join(folder, "set/rows.csv");
    writeFileSync(data, "question,answer,image\nWhat?,cat,photos\\cat.jpg\n");
    expect((await load({ data })).train[0].image).toBe(join(folder, "set/photos/cat.jpg"));
    writeFileSync(data, "question,answer,image\nWhat?,cat,../outside.jpg\n");
    expect(await refusal(load({ data }))).toContain("does not hold ../outside.jpg");
  });

  test("a hold-out takes whole images, shifts no index, and gives no query or example", async () => {
    const files = pair(range(40));
    const task = await load({ ...files, holdOut: 0.25 });
    const held = task.val.map(({ questionId }) => questionId);
    expect(held.filter((id) => held.includes(id ^ 1))).toHaveLength(10);
    expect(task.val.map(({ shownAnswer }) => shownAnswer)).toEqual(held.map((id) => `a${id}`));
    expect(task.train.map(({ questionId }) => questionId)).toEqual(range(40));

    const rest = range(40).filter((id) => !held.includes(id));
    expect(sampleQueries(task.train, 800, 1).map(({ index }) => index)).toEqual(rest);
    expect(eligible(task.val[0], task.train, { allowSameImage: true })).toEqual(rest);
    expect(sampleQueries(task.val, 800, 1)).toHaveLength(10);

    const reversed = await load({ ...pair(range(40).reverse()), holdOut: 0.25 });
    expect(reversed.val.map(({ questionId }) => questionId).reverse()).toEqual(held);
    const meta = { train_sha256: task.trainSha256 };
    checkSameTrain(meta, await load({ ...files, holdOut: 0.25 }), "rl.json");
    const other = await load({ ...files, holdOut: 0.25, splitSeed: 1 });
    expect(() => checkSameTrain(meta, other, "rl.json")).toThrow("other training items");
  });

  const shared = process.env.REWARDTREE_TEST_DATA;
  const official = (folder, role, split) => ({
    [`${role}QuesPath`]: `${shared}/${folder}/${split}_questions.json`,
    [`${role}AnnPath`]: `${shared}/${folder}/${split}_annotations.json`,
  });

  test.skipIf(!shared)("BANKING77 loads as published, with its labels and the exact metric", async () => {
    const task = await load({ data: `${shared}/banking77/train.csv`, evalData: `${shared}/banking77/test.csv` });
    expect([task.train.length, task.val.length, task.rule.metric, task.textOnly]).toEqual([10003, 3080, "exact", true]);
    expect(task.labels.toSorted()).toEqual(JSON.parse(readFileSync(`${shared}/banking77/categories.json`)).sort());
    expect([task.train[7].questionId, task.val[7].questionId]).toEqual([7, "eval-7"]);
  });

  test.skipIf(!shared)("VQA-RAD loads with its images, and OK-VQA with captions and a hold-out", async () => {
    const images = `${shared}/vqa-rad/images`;
    const rad = await load({ ...official("vqa-rad", "train", "train"), ...official("vqa-rad", "val", "val"), images });
    expect([rad.train.length, rad.val.length, rad.labels]).toEqual([367, 124, undefined]);
    expect([...rad.train, ...rad.val].every(({ image, imageId }) => image.endsWith(`synpic${imageId}.jpg`))).toBe(true);

    const captions = `${shared}/okvqa/captions.jsonl`;
    const { train, val } = await load({ ...official("okvqa", "train", "val"), captions, holdOut: 0.2 });
    expect(train.filter(({ caption }) => caption)).toHaveLength(5046);
    expect(new Set(val.map(({ imageId }) => imageId)).size).toBe(Math.round(0.2 * 5033));
  });
});

describe("pools", () => {
  const item = (index, question = `Q${index}`, imageId = index) => ({
    index,
    questionId: index,
    imageId,
    question,
    shownAnswer: "a",
  });
  const at = (degrees) => Float32Array.from([Math.cos, Math.sin], (f) => f((degrees * Math.PI) / 180));
  const embedding = (text, image) => ({ joint: at((text + image) / 2), text: at(text), image: at(image) });
  const rule = (sampler, poolSize = 64, seed = 42) => ({ sampler, poolSize, allowSameImage: false, seed });
  const poolOf = (train, vectors, ...rest) => buildPool(train[0], vectors[0], train, vectors, ...rest);

  // Text similarity to item 0 falls with the index, and image similarity rises.
  const train = range(40).map((index) => item(index));
  const vectors = range(40).map((index) => embedding(index, index && 40 - index));

  test("each sampler gives its own pool", () => {
    const [random, text, image, mix] = SAMPLERS.map((sampler) => poolOf(train, vectors, rule(sampler, 9)));
    expect(text).toEqual(range(9, 1));
    expect(image).toEqual(range(9, 31).reverse());
    expect(random).not.toEqual(poolOf(train, vectors, rule("RandSampler", 9, 43)));
    const fresh = (ranking) => ranking.filter((index) => !mix.slice(0, 4).includes(index));
    expect(mix).toEqual([...random.slice(0, 4), ...fresh(text).slice(0, 2), ...fresh(image).slice(0, 3)]);
  });

  test.each(SAMPLERS)("with identical vectors %s leaves out the query and repeats nothing", (sampler) => {
    const same = range(3).map(() => embedding(0, 0));
    expect(buildPool(train[2], same[2], train.slice(0, 3), same, rule(sampler, 4)).sort()).toEqual([0, 1]);
  });

  test.each(SAMPLERS)("under %s a copy of the query is no example, and enough others remain", (sampler) => {
    const copies = [item(0, "A", 1), item(1, " a ", "1"), item(2, "B"), item(3, "C")];
    for (const seed of range(10)) {
      expect(poolOf(copies, vectors, { ...rule(sampler, 2, seed), allowSameImage: true }, 2).sort()).toEqual([2, 3]);
    }
    expect(() => poolOf(copies, vectors, rule(sampler), 3)).toThrow('question 0 ("A")');
  });

  test("a pool larger than the data is all of it, best first", () => {
    expect(poolOf(train.slice(0, 6), vectors, rule("ImgSimSampler"))).toEqual([5, 4, 3, 2, 1]);
    expect(poolOf(train.slice(0, 6), vectors, rule("RandSampler")).sort()).toEqual([1, 2, 3, 4, 5]);
  });

  test("other questions on the query's image are barred by default, and its question on another image is not", () => {
    const items = [item(0, "A", 1), item(1, "B", 1), item(2, "A", 2)];
    expect(eligible(items[0], items, { allowSameImage: false })).toEqual([2]);
    expect(eligible(items[0], items, { allowSameImage: true })).toEqual([1, 2]);
    expect(eligible(item(0, "Held out", 9), items, { allowSameImage: false })).toEqual([0, 1, 2]);
  });

  test("without images the image sampler is refused, and the mix gives its share to text", () => {
    const texts = range(40).map((index) => item(index, `Q${index}`, null));
    expect(() => poolOf(texts, vectors, rule("ImgSimSampler"))).toThrow("needs images");
    const mix = poolOf(texts, vectors, rule("MixSampler", 8));
    const rest = range(39, 1).filter((index) => !mix.slice(0, 4).includes(index));
    expect(mix.slice(4)).toEqual(rest.slice(0, 4));
  });

  test("random pools are uniform", () => {
    const counts = Array(5).fill(0);
    for (const seed of range(2000)) counts[poolOf(train.slice(0, 5), vectors, rule("RandSampler", 2, seed))[1]]++;
    // 500 each, with a standard deviation of 19.
    expect(counts.map((count) => Math.round(count / 160))).toEqual([0, 3, 3, 3, 3]);
  });

  test("beam members replace the last other members of a rebuilt pool", () => {
    expect(
      withBeamMembers([1, 2, 3, 4], {
        rows: [
          [8, 4],
          [9, 8],
        ],
      }),
    ).toEqual([1, 8, 9, 4]);
    expect(withBeamMembers([1], { rows: [[8, 9]] }).sort()).toEqual([8, 9]);
  });
});

describe("a JSON object read by member", () => {
  const read = async (file, largestHeld) => {
    const object = await openJsonMembers(file, {}, largestHeld);
    return Object.fromEntries((await all(object.values(object.members))).map(([{ key }, value]) => [key, value]));
  };

  test("gives what JSON.parse gives", async () => {
    const text = fc.string({ unit: fc.constantFrom(...'"\\{}[],: é😀\n') });
    const objects = fc.dictionary(text, fc.oneof(text, fc.jsonValue({ maxDepth: 2 }), fc.dictionary(text, text)));
    const property = fc.asyncProperty(objects, fc.nat(1), async (value, indent) => {
      const written = JSON.stringify(value, null, indent);
      expect(await read(dataFile("a.json", `\uFEFF${written}\r\n`), 0)).toEqual(JSON.parse(written));
    });
    await fc.assert(property, { seed: 6, numRuns: 100 });
  });

  test.each([0, 1])("follows an escape across two reads of the file (shifted by %i)", async (shift) => {
    const value = { a: "x".repeat(shift) + '"'.repeat(2 ** 19 + 9), b: ["}"] };
    expect(await read(json(value), 0)).toEqual(value);
  });

  test("takes UTF-16, and Python's -Infinity", async () => {
    const file = dataFile("a.json", Buffer.from('\uFEFF{"é": [-Infinity]}', "utf16le"));
    expect(await read(file)).toEqual({ é: [-Infinity] });
  });

  test.each([
    ["", "empty"],
    ["[]", "one JSON object"],
    ['{"1": {"a": [', "ends before"],
    ['{"1": 1,\n"1": 2}', 'line 2: the key "1" occurs twice'],
    ['{"1": 1,}', "expected a key"],
    ['{"1": 1}\n{"2": 2}', "line 2: not valid JSON: more text"],
    ['{"1": {\n\n"a": 1 2}}', 'line 3: "1" is not valid JSON'],
  ])("refuses %j", async (text, cause) => {
    expect(await refusal(read(dataFile("a.json", text)))).toContain(cause);
  });
});

describe("the beam file", () => {
  test("has queries as its only keys, with each row ending in its query", async () => {
    const path = join(dataFolder(), "beams.json");
    const records = [10, 9].map((queryId) => ({ queryId, rows: [[12, 40]], gains: [0.5], pool: [40, 7, 12] }));
    await writeBeamFile(path, records, { sampler: "MixSampler" });
    const stored = JSON.parse(readFileSync(path, "utf8"));
    expect(Object.keys(stored)).toEqual(["9", "10"]);
    const fields = { id_list: [[12, 40, 10]], score_list: [0.5], candidate_pool: [40, 7, 12], format_version: 1 };
    expect(stored[10]).toEqual(fields);
    expect(await readBeamFile(path)).toEqual({ meta: { sampler: "MixSampler" }, records: records.toReversed() });
  });

  const foreign = { id_list: [[1, 2, 3]], score_list: [-0.1], pointer_list: [] };

  test("from Lever-Plus has no pool", async () => {
    const records = [{ queryId: 3, rows: [[1, 2]], gains: [-0.1] }];
    expect(await readBeamFile(json({ 3: foreign }))).toEqual({ meta: {}, records });
  });

  test.each([
    [{ id_list: [[1, 2]] }, "followed by 3"],
    [{ id_list: [[3, 1, 3]] }, "repeats"],
    [{ score_list: [] }, "one finite number"],
    [{ candidate_pool: [1, 4] }, "example 2 is not in"],
    [{ format_version: 3 }, "Upgrade"],
  ])("is refused with %j", async (change, cause) => {
    expect(await refusal(readBeamFile(json({ 3: { ...foreign, ...change } })))).toContain(cause);
  });
});

describe("the RL file", () => {
  const candidate = (raw, prediction, score, more = {}) => ({
    pointer_pos: [2, 0],
    pointer: [12, 40],
    gen_method: "beam",
    ...{ beam_rank: 0, beam_score: 1.5, logprob_score: -1, temperature: null },
    ...{ vqa_raw_generation: raw, vqa_pred_answer: prediction, vqa_acc_score: score, vqa_correct: score },
    ...{ vqa_gt_prob: 0.25, vqa_rel_token_f1: score, vqa_rel_edit_sim: score, vqa_rel_score: score },
    ...{ vqa_eval_mode: "vqaEval", eval_split_used: "train", eval_failed: false },
    ...more,
  });
  const right = candidate("shorts", "shorts", 1);
  const cut = candidate("Shorts", "", 0, { gen_method: "random", mine: { someKey: 1 } });
  const failed = candidate("", "", 0, { vqa_eval_mode: "error", eval_failed: true, eval_split_used: null });
  const answers = Array(10).fill("shorts");
  const entry = (id, candidates = [right, cut]) => ({
    query: { query_id: id, question_id: `q${id}`, question: "?", gt_answers_raw: answers, gt_answers_norm: answers },
    pointer_candidates: candidates,
    candidate_pool: [40, 7, 12],
  });
  const inOrder = (...members) =>
    dataFile("rl.json", `{${members.map(([key, value]) => `"${key}": ${JSON.stringify(value, null, 2)}`).join()}}`);
  const queriesOf = async (file) => all((await readRlFile(file)).queries);
  const newPath = () => join(dataFolder(), "out.json");

  test.each([{ vqa_eval_mode: "error" }, { eval_failed: true }])(
    "a failure marked only by %j is no wrong answer",
    async (mark) => {
      const data = json({ 3: entry(3, [right, candidate("", "", 0, mark)]) });
      const result = await gradeShots({ data, out: newPath() });
      expect(result).toMatchObject({
        failed: 1,
        accuracy: 1,
        before: { accuracy: 1 },
        interval: [expect.any(Number), 1],
      });
    },
  );

  test("reads alike with _meta first, last or absent, and its queries in any order", async () => {
    const [meta, nine, ten] = [
      ["_meta", { notes: "n" }],
      [9, entry(9)],
      [10, entry(10)],
    ];
    for (const members of [
      [meta, nine, ten],
      [ten, nine, meta],
      [ten, nine],
    ]) {
      const file = await readRlFile(inOrder(...members));
      expect(file.meta).toEqual(members.length === 3 ? { notes: "n" } : {});
      expect([await all(file.queries), await all(file.queries)]).toEqual(Array(2).fill([entry(9), entry(10)]));
    }
  });

  test("a pointer that its positions do not give is refused, but without a pool only the pointer counts", async () => {
    const shifted = entry(1, [right, { ...right, pointer_pos: [1, 0] }]);
    expect(await refusal(queriesOf(json({ 1: shifted })))).toMatch(/query 1: in candidate 2.*\[7,40\].*\[12,40\]/);
    expect(await queriesOf(json({ 1: { ...shifted, candidate_pool: undefined } }))).toHaveLength(1);
  });

  test.each([
    [{ _meta: { format_version: 2 }, 1: entry(1) }, "Upgrade"],
    [{ _meta: {} }, "no queries"],
    [{ questions: [] }, "not a query's index"],
    [{ 1: entry(2) }, '"query_id" is the number 2'],
    [{ 1: entry(1, [{ ...right, vqa_acc_score: 30 }]) }, '"vqa_acc_score" must be a number from 0 to 1'],
    [{ 12: { ...entry(12), candidate_pool: undefined } }, "its own example"],
  ])("a faulty file is refused (%#)", async (content, cause) => {
    expect(await refusal(queriesOf(json(content)))).toContain(cause);
  });

  test("is written with a versioned _meta first, and whole or not at all", async () => {
    const path = newPath();
    await writeRlFile(path, { notes: "n" }, [entry(9), entry(10)]);
    await expect(writeRlFile(path, {}, [entry(2), entry(1)])).rejects.toThrow("ascending");
    const text = readFileSync(path, "utf8");
    expect(text).toMatch(/^\{\s*"_meta"/);
    expect(JSON.parse(text)).toEqual({ _meta: { notes: "n", format_version: 1 }, 9: entry(9), 10: entry(10) });
    expect(readdirSync(dirname(path))).toEqual(["out.json"]);
  });

  test("its summary leaves failed candidates out of the means and of what a query teaches", async () => {
    expect(await summariseRl([entry(1), entry(2, [right, right, failed])])).toEqual({
      ...{ queries: 2, candidates: 5, failed: 1, fallback: 0, accuracy: 0.75, flatShare: 0.5 },
      methods: [
        { method: "beam", candidates: 3, accuracy: 1 },
        { method: "random", candidates: 1, accuracy: 0 },
      ],
    });
  });

  test("grade shots assumes legacy for a file without settings, and then changes nothing", async () => {
    const [data, out] = [inOrder([10, entry(10)], [9, entry(9)]), newPath()];
    expect(await gradeShots({ data, out })).toMatchObject({ postprocess: "legacy", changed: 0, accuracy: 0.5 });
    expect(await queriesOf(out)).toEqual([entry(9), entry(10)]);
    expect(await refusal(gradeShots({ data, out }))).toContain("--overwrite");
  });

  test("grade shots applies another rule, and copies failed rows, probabilities and unknown fields", async () => {
    const loose = candidate("red shorts", "red shorts", 0, { vqa_eval_mode: "fallback" });
    const [data, out] = [json({ _meta: { mine: 1 }, 1: entry(1, [right, cut, failed, loose]) }), newPath()];
    const result = await gradeShots({ data, out, postprocess: "standard" });
    expect(regradingSummary(result)).toMatch(/^Changed: 2 of 4 candidates.*\nBefore.*33\.33\nAfter.*83\.33/);
    const stored = JSON.parse(readFileSync(out, "utf8"));
    expect(stored._meta).toMatchObject({ mine: 1, metric: "always_normalise", postprocess: "standard" });
    expect(stored[1].pointer_candidates).toMatchObject([
      right,
      candidate("Shorts", "Shorts", 1, { gen_method: "random", mine: { someKey: 1 } }),
      failed,
      { vqa_eval_mode: "fallback", vqa_acc_score: 0.5, vqa_correct: 1, vqa_rel_edit_sim: 12 / 16 },
    ]);
    const again = await gradeShots({ data: out, out, overwrite: true, metric: "official" });
    expect(again).toMatchObject({ postprocess: "standard", changed: 1, accuracy: 0.5 });
  });
});

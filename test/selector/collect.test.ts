import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { Random } from "../../src/base/random.js";
import { selectorEvaluationSummary } from "../../src/commands/selector/eval.js";
import { collectShotBeams, collectShots, evalSelector, gradeVqa, trainSelector } from "../../src/index.js";
import { runCli, startCli } from "../support/cli.js";
import { dataFile, dataFolder, jsonLines, refusal } from "../support/data-files.js";
import { choice, mockServer, vllmCompletion, withKeys } from "../support/mock-server.js";

const readJson = (file) => JSON.parse(readFileSync(file, "utf8"));
const queriesOf = (file) => Object.entries(readJson(file)).flatMap(([key, entry]) => (key === "_meta" ? [] : [entry]));
const candidatesOf = (file) => queriesOf(file).flatMap((entry) => entry.pointer_candidates);
const textOf = ({ parts }) => parts.map(({ text }) => text).join("");

/** Twelve questions in the official layout, on six images. Question n's id is 100 + n. */
function officialTask() {
  const folder = dataFolder();
  const write = (name, content) => (writeFileSync(join(folder, name), content), join(folder, name));
  const ids = Array.from({ length: 12 }, (_, n) => ({ question_id: 100 + n, image_id: n % 6 }));
  const questions = ids.map((id, n) => ({
    ...id,
    question: `Which ${["tram", "fern", "owl"][n % 3]} is number ${n}?`,
  }));
  const answers = (n) => [...Array(7).fill(n % 2 ? "Two" : "bus"), "van", "van", "a cab"].map((answer) => ({ answer }));
  const annotations = ids.map((id, n) => ({ ...id, answers: answers(n) }));
  const captions = ids.slice(0, 6).map(({ image_id }) => ({ image_id, caption: `photo ${image_id}` }));
  return {
    trainQuesPath: write("questions.json", JSON.stringify({ questions })),
    trainAnnPath: write("annotations.json", JSON.stringify({ annotations })),
    captions: write("captions.jsonl", jsonLines(captions)),
    ...{ out: join(folder, "results"), encoder: "hashing", threads: 1 },
  };
}
/** Lever-Plus's recipe, and no more calls than its own. */
const SMALL = { sampler: "RandSampler", validationQueries: 0, poolSize: 4, beamWidth: 2, sampleNum: 4 };

/** Replies by the prompt's length, in ways that need post-processing and normalising. */
function scripted(fails = () => false) {
  const asked = [];
  const replies = [" Answer: 2\nQuestion: more", "bus, I think", "Van.", "the cab", "nothing", ""];
  const generate = (prompt) => {
    asked.push(prompt);
    if (fails(prompt)) throw new Error("out of order");
    return replies[[...textOf(prompt)].reduce((total, letter) => total + letter.charCodeAt(0), 0) % replies.length];
  };
  return { name: "scripted", generate, asked };
}

/** Beam data and a small supervised selector, where `collect shots` looks for them. */
async function prepared(more = {}) {
  const task = officialTask();
  const { file } = await collectShotBeams({ ...task, ...SMALL, ...more, answerer: scripted() });
  await trainSelector({ ...task, beamData: file, out: join(task.out, "model_cpk/v2"), width: 8, epochs: 1 });
  return task;
}

function listening() {
  const messages = [];
  return { messages, onProgress: ({ message }) => message && messages.push(message) };
}

describe("collect shots", () => {
  test("one command goes from nothing to an RL file whose rewards are what grade vqa gives", async () => {
    const [task, answerer, { messages, onProgress }] = [officialTask(), scripted(), listening()];
    const { file, log, modelCalls } = await collectShots({ ...task, ...SMALL, answerer, onProgress });
    expect(readdirSync(join(task.out, "generated_data")).filter((name) => !name.endsWith(".progress"))).toEqual([
      "beam_data_RandSampler.json",
      "rl_data_RandSampler_v4_strictEval.json",
      "rl_data_RandSampler_v4_strictEval.log",
    ]);
    expect(messages).toContain("Beam data: 44 model calls for 4 queries."); // 4 · (1 + 4 + 2 · 3)
    expect(messages.join()).toContain("vqa_gt_prob will be null");
    const candidates = candidatesOf(file);
    expect([modelCalls, answerer.asked.length]).toEqual([44 + candidates.length, 44 + candidates.length]);
    expect(readFileSync(file, "utf8")).toMatch(/^\{\s*"_meta"/);
    expect(readJson(file)._meta).toMatchObject({
      ...{ vqa_model: "scripted", strict_eval: true, save_prompts: false, shots: 2, encoder: "hashing" },
      eval: { train_ques_path: task.trainQuesPath, val_ann_path: null },
      counts: { queries: 4, candidates: candidates.length, skipped_queries: 0, skipped_candidates: 0, fallback: 0 },
    });
    expect(candidates[0]).toMatchObject({ gen_method: "beam", beam_rank: 0, temperature: null, vqa_gt_prob: null });
    expect(candidates[0]).toMatchObject({ vqa_eval_mode: "vqaEval", eval_split_used: "train", eval_failed: false });
    expect(candidates[0]).not.toHaveProperty("vqa_prompt_text");

    const rows = queriesOf(file).flatMap(({ query, pointer_candidates: own }) =>
      own.map((candidate) => ({ prediction: candidate.vqa_pred_answer, answers: query.gt_answers_raw })),
    );
    const { scores } = await gradeVqa({ data: dataFile("rows.jsonl", jsonLines(rows)) });
    expect(candidates.map((candidate) => candidate.vqa_acc_score)).toEqual(scores);
    expect(new Set(scores).size).toBeGreaterThan(2);
    expect(readFileSync(log, "utf8")).toMatch(/Queries: 4,[^]*accuracy of beam[^]*teach nothing: [\d.]+%\.\n$/);
  });

  test("every pointer lies in its pool, and two samplers give different pools", async () => {
    const task = await prepared();
    const pools = [];
    for (const sampler of ["RandSampler", "TextSimSampler"]) {
      const { file, selector } = await collectShots({ ...task, ...SMALL, sampler, answerer: scripted() });
      expect(readJson(join(selector, "selector_config.json")).pool.sampler).toBe(sampler);
      for (const { candidate_pool: pool, pointer_candidates: candidates } of queriesOf(file)) {
        for (const { pointer, pointer_pos: places } of candidates)
          expect(places.map((at) => pool[at])).toEqual(pointer);
        expect(pool).toHaveLength(4);
      }
      pools.push(queriesOf(file).map((entry) => entry.candidate_pool));
    }
    expect(pools[0]).not.toEqual(pools[1]);
  });

  test("strict mode without evaluation files stops before any model is opened", async () => {
    const { trainQuesPath, trainAnnPath, out } = officialTask();
    const options = { trainQuesPath, out, model: "test/fixtures/models/absent" };
    expect(await refusal(collectShots(options))).toContain("Strict evaluation needs answers");
    expect(await refusal(collectShots({ ...options, trainAnnPath: `${trainAnnPath}x` }))).toContain("no such file");
    const { status, stderr } = await runCli([
      "collect",
      "shots",
      "--train_ques_path",
      trainQuesPath,
      "--strict_eval",
      "--out",
      out,
    ]);
    expect([status, stderr]).toEqual([2, expect.stringContaining("Strict evaluation needs answers")]);
    expect(existsSync(out)).toBe(false);
  });

  test("questions about images that the model would not see are refused before any call", async () => {
    const [{ captions, ...blind }, answerer] = [officialTask(), scripted()];
    for (const collect of [collectShotBeams, collectShots]) {
      expect(await refusal(collect({ ...blind, ...SMALL, answerer }))).toMatch(
        /Question 100 is about image 0[^]*--captions/,
      );
    }
    expect(await refusal(collectShots({ ...blind, noStrictEval: true, answerer }))).toContain("would not see");
    expect([answerer.asked.length, existsSync(blind.out)]).toEqual([0, false]);

    const rows = readJson(blind.trainQuesPath).questions.map((row) => ({ ...row, answer: "bus" }));
    const plain = { data: dataFile("rows.jsonl", jsonLines(rows)), out: blind.out, ...SMALL, answerer };
    expect(await refusal(collectShotBeams(plain))).toContain("--column image_id=");
    expect(await collectShotBeams({ ...plain, column: ["image_id="] })).toMatchObject({ queries: 4 });
  });

  test("an evaluation is refused if only the held-out questions lack their images", async () => {
    const rows = Array.from({ length: 6 }, (_, n) => ({ question: `Number ${n}?`, answer: "bus" }));
    const task = { data: dataFile("rows.jsonl", jsonLines(rows)), out: dataFolder(), encoder: "hashing", threads: 1 };
    const { file: beamData } = await collectShotBeams({ ...task, ...SMALL, answerer: scripted() });
    const out = join(task.out, "model_cpk/v2");
    await trainSelector({ ...task, beamData, out, width: 8, epochs: 1 });
    const evalData = dataFile("val.jsonl", jsonLines([{ question: "What is it?", answer: "bus", image_id: 7 }]));
    expect(await refusal(evalSelector({ selector: [out], evalData, answerer: scripted() }))).toContain("about image 7");
  });

  test("a dry run counts the calls, opens no model and writes nothing", async () => {
    const options = {
      ...officialTask(),
      ...SMALL,
      model: "test/fixtures/models/absent",
      encoder: "absent",
      dryRun: true,
    };
    expect(await collectShotBeams(options)).toMatchObject({ file: null, modelCalls: 44 });
    expect(await collectShots(options)).toMatchObject({ file: null, modelCalls: 44 + 4 * 15 });
    expect(existsSync(options.out)).toBe(false);
  });

  test("the saved prompt is the request, and the system text names no count of examples", async () => {
    withKeys();
    const server = await mockServer(({ body }) =>
      vllmCompletion(
        body,
        () => "bus",
        () => Math.log(0.5),
      ),
    );
    const { file } = await collectShots({ ...(await prepared()), endpoint: server.url, savePrompts: true });
    const sent = server.posts
      .map(({ body }) => body.messages)
      .filter((messages) => messages[0].role === "system" && messages.at(-1).role === "user");
    const candidates = candidatesOf(file);
    expect(candidates.map((candidate) => candidate.vqa_prompt_text).sort()).toEqual(
      sent.map((messages) => messages.map(({ content }) => content).join("\n\n")).sort(),
    );
    expect(sent[0][0].content).not.toMatch(/(\d|two|three|four|five) (\w+ )?examples/i);
    // Weights 1, 2/3 and 1/3, and replies of 2, 2 and 3 tokens with their end.
    expect(candidates[0].vqa_gt_prob).toBeCloseTo(1 / 4 + 2 / 3 / 4 + 1 / 3 / 8, 12);
    expect(candidates[0].vqa_prompt_len).toBeGreaterThan(30);
    expect(readJson(file)._meta.task_gen_args).toMatchObject({ num_beams: 1, max_new_tokens: 5, do_sample: false });
  });

  test("failed calls are left out and counted, and a rerun asks for them alone", async () => {
    const task = await prepared();
    const whole = queriesOf((await collectShots({ ...task, suffix: "whole", answerer: scripted() })).file);
    const [lost, example] = [
      whole[0].query.question,
      `number ${whole[1].pointer_candidates[0].pointer[0]}? Short answer: `,
    ];
    const fails = (prompt) => textOf(prompt).endsWith(`${lost} Short answer:`) || textOf(prompt).includes(example);
    const flaky = scripted(fails);
    const { file, rl } = await collectShots({ ...task, answerer: flaky });
    const failed = flaky.asked.filter(fails).length;
    expect(rl).toMatchObject({ queries: 3, skippedQueries: 1, skippedCandidates: failed, failed: 0 });

    const lax = await collectShots({ ...task, suffix: "lax", strictEval: false, answerer: scripted(fails) });
    expect(lax.rl).toMatchObject({ queries: 4, skippedCandidates: 0, failed });
    expect(candidatesOf(lax.file)[0]).toMatchObject({ vqa_eval_mode: "error", eval_failed: true, vqa_acc_score: 0 });

    const mended = scripted();
    await collectShots({ ...task, answerer: mended });
    expect(mended.asked).toHaveLength(failed);
    expect(queriesOf(file)).toEqual(whole);
    await expect(collectShots({ ...task, suffix: "none", answerer: scripted(() => true) })).rejects.toThrow(
      "out of order",
    );
    expect(existsSync(file.replace("v4_strictEval", "none"))).toBe(false);
  });

  test("a question outside the evaluation files is not asked in strict mode, and else falls back", async () => {
    const task = officialTask();
    const rows = readJson(task.trainQuesPath).questions.map((row, n) => ({
      ...row,
      ...{ question_id: n < 6 ? row.question_id : `new ${n}`, answer: "the cab rank" },
    }));
    const options = { ...task, ...SMALL, sampleNum: 12, beamWidth: 1, data: dataFile("items.jsonl", jsonLines(rows)) };
    const { sampleNum, beamWidth, ...shared } = options;
    const { file: beamData } = await collectShotBeams({ ...shared, sampleNum, beamWidth, answerer: scripted() });
    await trainSelector({ ...shared, beamData, out: join(task.out, "model_cpk/v2"), width: 8, epochs: 1 });
    const [answerer, { messages, onProgress }] = [scripted(), listening()];
    const { rl } = await collectShots({ ...options, answerer });
    expect(rl).toMatchObject({ queries: 6, skippedQueries: 6, fallback: 0, candidates: answerer.asked.length });

    const { file } = await collectShots({ ...options, noStrictEval: true, suffix: "lax", answerer, onProgress });
    const partial = candidatesOf(file).filter(
      (row) => row.eval_split_used === "fallback" && row.vqa_pred_answer === "the cab",
    );
    expect(partial[0]).toMatchObject({ vqa_eval_mode: "fallback", vqa_acc_score: 0.5 });
    expect(messages.join()).toContain("graded by the fallback rule");
  });

  test("shards give the file of one run, and other settings are refused until --overwrite", async () => {
    const task = await prepared({ sampleNum: 6 });
    const whole = await collectShots({ ...task, suffix: "whole", answerer: scripted() });
    const answerer = scripted();
    expect(await collectShots({ ...task, shard: "1/2", answerer })).toMatchObject({ file: null });
    const { file } = await collectShots({ ...task, shard: "0/2", answerer });
    expect(queriesOf(file)).toEqual(queriesOf(whole.file));
    expect(answerer.asked).toHaveLength(whole.modelCalls);

    const renamed = { ...answerer, name: "other" };
    expect(await refusal(collectShots({ ...task, answerer: renamed }))).toContain("another --model");
    expect(await refusal(collectShots({ ...task, answerer, dedup: "ordered" }))).toContain("another --dedup");
    expect(await refusal(collectShots({ ...task, answerer, poolSize: 5 }))).toContain("another --pool-size (4, now 5)");
    await expect(collectShots({ ...task, overwrite: true, answerer: scripted(() => true) })).rejects.toThrow(
      "out of order",
    );
    expect(await collectShots({ ...task, answerer })).toMatchObject({ modelCalls: 0 });
    expect(await collectShots({ ...task, answerer: renamed, overwrite: true })).toMatchObject({
      modelCalls: whole.modelCalls,
    });
    rmSync(file.replace(".json", ".progress"), { recursive: true });
    expect(await refusal(collectShots({ ...task, answerer }))).toContain("here already");
    expect(await refusal(collectShots({ ...officialTask(), answerer, shard: "0/2" }))).toContain("must be there first");
  });

  test("a killed run repeats no finished query", async () => {
    withKeys();
    const task = await prepared({ sampleNum: 6 });
    const queryOf = ({ body }) => /number (\d+)\? Short answer:$/.exec(body.messages.at(-1).content)?.[1];
    const seen = new Set();
    const server = await mockServer((post) => {
      if (queryOf(post) && seen.size < 4 && seen.add(queryOf(post)).size === 4) return void child.kill("SIGKILL");
      return { choices: [choice("van")] };
    });
    const flags = Object.entries({ ...task, endpoint: server.url, concurrency: 1 });
    const config = dataFile("options.json", JSON.stringify(Object.fromEntries(flags)));
    const { child, finished } = startCli(["collect", "shots", "--config", config]);
    expect(await finished).toMatchObject({ signal: "SIGKILL" });
    // A dead process's lock lapses after five seconds.
    rmSync(join(task.out, "generated_data/rl_data_RandSampler_v4_strictEval.progress/all/.lock"), { recursive: true });

    const before = server.posts.length;
    const result = await collectShots({ ...task, endpoint: server.url });
    const later = new Set(server.posts.slice(before).map(queryOf));
    expect([...seen].map((query) => later.has(query))).toEqual([false, false, false, true]);
    expect(result).toMatchObject({ skipped: 3, rl: { queries: 6 } });
  });

  test("a local model's file does not depend on the order of the queries", async () => {
    const options = { ...(await prepared()), model: "test/fixtures/models/smolvlm" };
    const whole = await collectShots({ ...options, suffix: "whole" });
    await collectShots({ ...options, shard: "1/2" });
    expect(queriesOf((await collectShots(options)).file)).toEqual(queriesOf(whole.file));
    expect(candidatesOf(whole.file).every(({ vqa_gt_prob: chance }) => chance > 0 && chance < 1)).toBe(true);
  });
});

describe("from one command to the next", () => {
  const QUICK = { rceEpochs: 1, grpoEpochs: 0, threads: 1 };
  const configOf = (folder) => readJson(join(folder, "selector_config.json"));

  test("a second sampler keeps its beam data's encoder, and RL starts from its own selector and rule", async () => {
    const { encoder, ...task } = await prepared();
    const own = { ...task, sampler: "TextSimSampler", answerer: scripted() };
    const { file: beamData } = await collectShotBeams({ ...SMALL, ...own, encoder, shots: 1 });
    const [v2, second, v3] = ["v2", "v2_TextSimSampler", "v3"].map((name) => join(task.out, "model_cpk", name));
    await trainSelector({ ...task, beamData, out: second, width: 4, epochs: 1 });
    expect(configOf(second).encoder.name).toBe("hashing");
    const { file: rlData } = await collectShots({ ...own, metric: "official", postprocess: "legacy" });
    const { messages, onProgress } = listening();
    await trainSelector({ rlData, out: v3, ...QUICK, onProgress });
    expect(configOf(join(v3, "start")).weights_sha256).toBe(readJson(rlData)._meta.selector_sha256);
    expect(configOf(v3).inputs.options).toMatchObject({ metric: "official", postprocess: "legacy" });
    expect(messages.join()).not.toContain("Another selector");

    rmSync(second, { recursive: true });
    await trainSelector({ rlData, out: v3, overwrite: true, ...QUICK, onProgress });
    expect(messages.join()).toContain("Another selector proposed");
    expect([configOf(v2).shots, configOf(v3).shots]).toEqual([2, 1]);
    expect(configOf((await collectShots({ ...own, overwrite: true })).selector).encoder.name).toBe("hashing");
  });

  test("no item that a selector was trained with is held out later", async () => {
    const [task, answerer] = [await prepared(), scripted()];
    const evaluation = { selector: [join(task.out, "model_cpk/v2")], shots: [1], answerer, threads: 1 };
    expect(await refusal(evalSelector({ ...evaluation, holdOut: 0.5 }))).toContain("trained with no --hold-out");
    const { messages, onProgress } = listening();
    const again = { valQuesPath: task.trainQuesPath, valAnnPath: task.trainAnnPath, dryRun: true, onProgress };
    expect(await refusal(evalSelector({ ...evaluation, ...again }))).toContain(
      "12 of the 12 held-out items are training",
    );
    const [{ question, image_id }] = readJson(task.trainQuesPath).questions;
    const mixed = [question, "New?"].map((text) => ({ question: text, image_id, answers: Array(4).fill("bus") }));
    const partly = { evalData: dataFile("mixed.jsonl", jsonLines(mixed)), dryRun: true, onProgress };
    expect(await evalSelector({ ...evaluation, ...partly })).toMatchObject({ queries: 1 });
    expect(messages.splice(0).join()).toContain("1 of the 2 held-out items are training items too");

    const split = { ...task, holdOut: 0.34 };
    const { file: beamData } = await collectShotBeams({ ...split, ...SMALL, overwrite: true, answerer });
    expect(await refusal(collectShots({ ...split, answerer }))).toContain("trained with no --hold-out");
    await trainSelector({ ...split, beamData, out: evaluation.selector[0], overwrite: true, width: 8, epochs: 1 });
    for (const other of [{ holdOut: 0.5 }, { splitSeed: 1 }])
      expect(await refusal(evalSelector({ ...evaluation, ...other }))).toContain("--hold-out 0.34 and --split-seed 42");
    expect(await evalSelector({ ...evaluation, onProgress })).toMatchObject({ queries: 4 });
    expect(await evalSelector({ ...evaluation, holdOut: 0.17, overwrite: true })).toMatchObject({ queries: 2 });
    expect(messages.join()).not.toContain("learnt from");
    const evalData = dataFile("val.jsonl", jsonLines([{ question: "New?", answers: Array(4).fill("bus") }]));
    expect(await evalSelector({ ...evaluation, evalData, overwrite: true })).toMatchObject({ queries: 1 });
  });
});

describe("eval selector", () => {
  async function evaluation() {
    const { out, threads, trainQuesPath } = await prepared();
    const rows = readJson(trainQuesPath).questions.map(({ question, image_id }) => ({
      ...{ question: `And ${question}`, image_id, answers: [...Array(3).fill("bus"), ...Array(7).fill("van")] },
    }));
    return {
      selector: [join(out, "model_cpk/v2")],
      evalData: dataFile("val.jsonl", jsonLines(rows)),
      threads,
      queries: 5,
    };
  }

  test("0 shots send the query alone", async () => {
    const answerer = scripted();
    const { methods } = await evalSelector({ ...(await evaluation()), shots: [0], answerer });
    expect(answerer.asked.map((prompt) => textOf(prompt).match(/Question:/g).length)).toEqual([1, 1, 1, 1, 1]);
    // Six training items show "bus" and six "Two". The first wins, and 3 of 10 annotators gave it.
    expect(methods.filter(({ method }) => !method.startsWith("copy"))).toMatchObject([
      { method: "most frequent answer", accuracy: expect.closeTo(0.9, 9), queries: 5 },
      { method: "zero-shot" },
    ]);
  });

  test("no prompt is asked twice, within a run or by a later one with more shots and queries", async () => {
    const [options, answerer] = [await evaluation(), scripted()];
    await evalSelector({ ...options, shots: [1], answerer });
    const { modelCalls: bound } = await evalSelector({ ...options, shots: ["1,2"], queries: 8, dryRun: true });
    const result = await evalSelector({ ...options, shots: ["1,2"], queries: 8, answerer });
    expect(new Set(answerer.asked.map(textOf)).size).toBe(answerer.asked.length);
    expect(answerer.asked.length).toBeLessThan(bound);
    const again = await evalSelector({ ...options, shots: [2, 1], queries: 8, answerer });
    expect(again).toMatchObject({
      modelCalls: 0,
      methods: result.methods,
      file: join(options.selector[0], "../../evaluation/scores.json"),
    });
    expect(await refusal(evalSelector({ ...options, shots: [5], answerer }))).toContain("pool of 4");
    expect(await refusal(evalSelector({ ...options, evalData: undefined, answerer }))).toContain("no held-out items");
  });

  test("a failed call leaves its query out of that method's score, and is counted", async () => {
    const answerer = scripted((prompt) => textOf(prompt).match(/Question:/g).length === 3);
    const { methods, failedCalls } = await evalSelector({ ...(await evaluation()), shots: [1, 2], answerer });
    expect(failedCalls).toBe(answerer.asked.filter((prompt) => textOf(prompt).match(/Question:/g).length === 3).length);
    for (const { shots, queries } of methods) expect(queries).toBe(shots === 2 ? 0 : 5);
  });
});

test("where the best examples are not the nearest, the trained selector beats random and retrieval", async () => {
  // A question has a season and three other words. Only an example of the next season gets it answered.
  const SEASONS = ["spring", "summer", "autumn", "winter"];
  const fileOf = (split, count) => {
    const random = new Random(1, split);
    const words = () => Array.from({ length: 3 }, () => `w${random.below(12)}`).join(" ");
    const row = (_, n) => ({ question: `${SEASONS[n % 4]} ${words()}`, answer: `${SEASONS[n % 4]}x` });
    return dataFile("items.jsonl", jsonLines(Array.from({ length: count }, row)));
  };
  const generate = (prompt) => {
    const seasons = [...textOf(prompt).matchAll(/Question: (\w+)/g)].map(([, season]) => SEASONS.indexOf(season));
    const own = seasons.pop();
    return seasons.includes((own + 1) % 4) ? `${SEASONS[own]}x` : "?";
  };
  const [out, answerer] = [dataFolder(), { name: "seasons", generate }];
  // The training options below were chosen on a third draw, "dev".
  const [data, evalData] = [fileOf("train", 120), fileOf("held-out", 80)];
  const task = { data, evalData, encoder: "hashing", threads: 1, out };
  const [v2, v3] = ["v2", "v3"].map((name) => join(out, "model_cpk", name));

  const { file: beamData } = await collectShotBeams({
    ...task,
    sampler: "RandSampler",
    poolSize: 12,
    beamWidth: 2,
    shots: 1,
    answerer,
  });
  await trainSelector({
    ...task,
    beamData,
    out: v2,
    width: 32,
    learningRate: 0.01,
    dropout: 0.1,
    batchSize: 16,
    epochs: 10,
  });
  const { file: rlData } = await collectShots({ ...task, answerer });
  await trainSelector({ rlData, out: v3, rceEpochs: 1, grpoEpochs: 1, threads: 1 });
  const result = await evalSelector({ selector: [v2, v3], shots: [1], answerer, threads: 1 });

  const scores = Object.fromEntries(result.methods.map((row) => [row.method, row]));
  expect(scores["zero-shot"].accuracy).toBe(0);
  expect(scores.random.interval.map((end) => Math.sign(end - 1 / 4))).toEqual([-1, 1]);
  for (const { differences } of [scores.supervised, scores.grpo]) {
    expect(differences.map(({ baseline }) => baseline)).toEqual(["random", "retrieval (pool)", "retrieval (train)"]);
    for (const { interval, verdict } of differences) expect([interval[0] > 0.3, verdict]).toEqual([true, "better"]);
  }
  expect(scores.untrained.differences[0].verdict).not.toBe("better");
  expect(selectorEvaluationSummary(result)).toMatch(/^1 +grpo +[\d.]+% .* \*$/m);

  const few = selectorEvaluationSummary(await evalSelector({ selector: [v3], queries: 29, answerer, threads: 1 }));
  expect(few).toMatch(/^1 +grpo .*\(\+[1-9][\d.]* to \+[\d.]+\)$/m);
  expect(few).toContain("* marks one on at least 30 queries");
});

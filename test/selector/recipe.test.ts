// The default path: retrieved pools, the stages, validation, and the fallback.
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { range } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { collectShotBeams, collectShots, evalSelector, inspect, select, trainSelector } from "../../src/index.js";
import { readBeamFile } from "../../src/selector/files/beam-file.js";
import { runCli } from "../support/cli.js";
import { everythingIn, listening, shotTask } from "../support/collections.js";
import { dataFile, dataFolder, jsonLines, refusal } from "../support/data-files.js";
import { choice, mockServer, withKeys } from "../support/mock-server.js";
import { copyOf } from "../support/model-folders.js";
import { shotOptions } from "../support/stored.js";

const readJson = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));
const answersIn = ({ turns }) => turns.filter(({ role }) => role === "assistant").map(({ parts }) => parts[0].text);
const copying = (place) => ({ name: "copying", generate: (prompt) => answersIn(prompt).at(place) ?? "" });
const rowOf = ({ methods }, name) => methods.find(({ method }) => method === name);
const QUICK = { rceEpochs: 1, grpoEpochs: 1, threads: 1 };

/** A question names its own colour among four other words, which decide what is nearest. */
function colours() {
  const COLOURS = ["red", "green", "blue", "grey", "pink"];
  const fileOf = (split, count) => {
    const random = new Random(1, split);
    const rows = range(count).map((n) => {
      const words = range(4).map(() => `w${random.below(8)}`);
      return { question: `${words.join(" ")} ${COLOURS[n % 5]} ${split}${n}`, answer: COLOURS[n % 5] };
    });
    return dataFile("items.jsonl", jsonLines(rows));
  };
  const items = { data: fileOf("train", 200), evalData: fileOf("test", 60) };
  return { ...items, out: dataFolder(), encoder: "hashing", threads: 1, sampleNum: 10, poolSize: 16 };
}

describe("with default options", () => {
  test("the selector beats retrieval, learns from no validation query, and says what each stage costs", async () => {
    const [task, answerer, { said, onProgress }] = [colours(), copying(-1), listening()];
    const { file, beamFile, selector, validation } = await collectShots({ ...task, answerer, onProgress });
    expect(file).toMatch(/rl_data_SimSampler_v4_strictEval.json$/);
    // 10 · (1 + 6), and 10 · 2 · 5.
    expect(said()).toMatch(
      /agreement: no model calls[^]*examples: 70 model calls[^]*Beam data: 100 [^]*Validation: at most 250 /,
    );
    expect(validation).toMatchObject({ stage: "agreement", order: "best-last", fallsBack: false, queries: 50 });
    expect(validation.stages.map(({ stage }) => stage)).toEqual(["agreement", "likelihood", "supervised", "agreement"]);
    const { records } = await readBeamFile(beamFile);
    const { queries } = readJson(selector, "selector_config.json").validation;
    expect(records.filter(({ queryId }) => queries.includes(queryId))).toEqual([]);
    for (const { rows, singles } of records) expect(singles.examples).toEqual(expect.arrayContaining(rows.flat()));

    const v3 = join(task.out, "model_cpk/v3");
    const trained = await trainSelector({ rlData: file, out: v3, answerer, ...QUICK });
    expect(trained.validation.stages.map(({ stage }) => stage)).toEqual(["agreement", "rce", "grpo"]);
    const result = await evalSelector({ selector: [v3], shots: ["2,1"], baselineQueries: 20, answerer, threads: 1 });
    const [own, retrieval] = ["agreement", "retrieval (train)"].map((name) => rowOf(result, name).accuracy);
    expect([own, retrieval < 0.9, rowOf(result, "untrained").accuracy]).toEqual([1, true, retrieval]);
    expect(result.leadOverRetrieval.value).toBeCloseTo(own - retrieval, 12);
    expect(result.leadOverRetrieval.interval[0]).toBeGreaterThan(0);
    // This answerer is the control that needs no model.
    expect(rowOf(result, "copy from retrieval (train)").accuracy).toBe(retrieval);
    expect(["bm25", "random", "zero-shot", "copy from bm25"].map((name) => rowOf(result, name).queries)).toEqual([
      20, 20, 20, 60,
    ]);

    const picked = await select({ selector: v3, question: "w1 w2 w3 w4 pink", threads: 1 });
    expect([picked.method, answersIn(picked.prompt).at(-1)]).toEqual(["selector", "pink"]);
    expect(answersIn(picked.prompt)).toEqual(picked.examples.map(({ answer }) => answer));
  });

  test("a model that heeds only the first example gets the best one first", async () => {
    // Every answer is its own, so the examples differ, and only the nearest has the right stem.
    const rows = range(80).map((n) => ({ question: `stem${n >> 1} kind${n >> 3} item${n}`, answer: `answer ${n}` }));
    const generate = ({ turns }) => {
      const [first, query] = [turns[0], turns.at(-1)].map(({ parts }) => /stem(\d+) \w+ item(\d+)/.exec(parts[0].text));
      return turns.length > 1 && first[1] === query[1] ? `answer ${query[2]}` : "";
    };
    const task = { data: dataFile("items.jsonl", jsonLines(rows)), out: dataFolder(), encoder: "hashing", threads: 1 };
    const { selector, validation } = await collectShots({
      ...task,
      sampleNum: 2,
      answerer: { name: "first", generate },
    });
    expect(validation).toMatchObject({ order: "best-first", fallsBack: false });
    const { examples } = await select({ selector, question: "stem7 kind1 item14", threads: 1 });
    expect(examples[0].question).toBe("stem7 kind1 item15");
  });

  test("where no stage beats retrieval, every command gives retrieval's choice and says so", async () => {
    const [task, { said, onProgress }] = [colours(), listening()];
    // It is right only after an example of another colour, which is what answer agreement teaches to avoid.
    const wordsOf = ({ parts }) => new Set(parts[0].text.split(" "));
    const generate = ({ turns }) => {
      const [query, last] = [turns.at(-1), turns.at(-3) ?? turns.at(-1)].map(wordsOf);
      const colour = /red|green|blue|grey|pink/.exec([...query].join())[0];
      return last.has(colour) ? "" : colour;
    };
    const answerer = { name: "contrary", generate };
    const { file, selector, validation } = await collectShots({ ...task, answerer });
    expect(validation.fallsBack).toBe(true);
    expect(validation.stages[0].lead).toBeLessThan(0);
    const { method, examples } = await select({ selector, question: "w1 w2 pink", threads: 1, onProgress });
    expect([method, examples[0].score <= examples[1].score]).toEqual(["retrieval", true]);
    expect(said()).toContain("gives retrieval's choice");
    const result = await evalSelector({ selector: [selector], answerer, threads: 1, onProgress });
    expect(result.leadOverRetrieval).toEqual({ value: 0, interval: [0, 0] });
    expect(said()).toMatch(/own answer, with no model, scores [\d.]+% \(copy from/);
    expect((await inspect({ path: selector })).validation).toEqual(validation);

    // RL on items with one label corrected is still compared with retrieval.
    const data = dataFile("items.jsonl", readFileSync(task.data, "utf8").replace('"red"', '"blue"'));
    const trained = await trainSelector({
      rlData: file,
      data,
      evalData: task.evalData,
      out: dataFolder(),
      answerer,
      ...QUICK,
    });
    expect(trained.validation.stages.map(({ stage }) => stage).slice(1)).toEqual(["rce", "grpo"]);
  });

  test("a selector that --overwrite makes again is validated on new answers, and only answered queries count", async () => {
    const task = { ...colours(), validationQueries: 20, sampleNum: 2 };
    const mute = await collectShots({ ...task, answerer: { name: "copying", generate: () => "" } });
    expect(mute.validation).toMatchObject({ retrievalAccuracy: 0, fallsBack: true, queries: 20 });
    const { queries } = readJson(mute.selector, "selector_config.json").validation;
    const generate = (prompt) => {
      if (new RegExp(`train${queries[0]}\\b`).test(prompt.turns.at(-1).parts[0].text)) throw new Error("offline");
      return copying(-1).generate(prompt);
    };
    const { validation } = await collectShots({
      ...task,
      answerer: { name: "copying", generate },
      overwrite: true,
      shortlist: 5,
    });
    expect(validation.retrievalAccuracy).toBeGreaterThan(0);
    expect(validation.queries).toBe(19);
  });

  test("a selector that was validated with another model is pointed out", async () => {
    const [task, { said, onProgress }] = [{ ...colours(), validationQueries: 4, sampleNum: 2 }, listening()];
    await collectShots({ ...task, answerer: copying(-1) });
    await collectShots({ ...task, answerer: { ...copying(0), name: "other" }, overwrite: true, onProgress });
    expect(said()).toContain("learnt from copying, not other");
  });

  test("random pools fall back to retrieval over all of train", async () => {
    const [task, answerer] = [colours(), copying(-1)];
    const { selector, validation } = await collectShots({ ...task, sampler: "RandSampler", poolSize: 2, answerer });
    expect(validation.fallsBack).toBe(true);
    const { leadOverRetrieval } = await evalSelector({ selector: [selector], answerer, threads: 1 });
    expect(leadOverRetrieval).toEqual({ value: 0, interval: [0, 0] });
  });

  test("--overwrite with another seed gives what that seed gives from nothing", async () => {
    const [task, answerer] = [{ ...colours(), validationQueries: 8 }, copying(-1)];
    const outcome = async (more) => {
      const { file, selector } = await collectShots({ ...task, answerer, ...more });
      const { _meta: meta, ...queries } = readJson(file);
      return [meta.seed, meta.selector_sha256, readJson(selector, "selector_config.json").pool.seed, queries];
    };
    const first = await outcome({});
    const second = await outcome({ seed: 7, overwrite: true });
    expect(second).toEqual(await outcome({ seed: 7, out: dataFolder() }));
    expect(Object.keys(second[3])).not.toEqual(Object.keys(first[3]));
    expect(await outcome({})).toEqual(second);
    // As after a run that was stopped in its beam search.
    rmSync(join(task.out, "generated_data/beam_data_SimSampler.json"));
    expect(await outcome({ seed: 42, overwrite: true })).toEqual(first);
  });
});

describe("the answering model", () => {
  test("on a server gets the examples as turns, and later needs only its address, which is never stored", async () => {
    withKeys();
    const server = await mockServer(({ body }) => ({ choices: [choice(body.messages.at(-2).content)] }));
    const [task, { said, onProgress }] = [{ ...colours(), validationQueries: 20 }, listening()];
    const { file, selector } = await collectShots({ ...task, endpoint: server.url, model: "big", maxNewTokens: 9 });
    const roles = server.posts.at(-1).body.messages.map(({ role }) => role);
    expect(roles.join(" ")).toBe("system user assistant user assistant user");
    expect(everythingIn(join(task.out, "model_cpk")) + readFileSync(file, "utf8")).not.toContain(
      new URL(server.url).host,
    );

    expect(await refusal(evalSelector({ selector: [selector] }))).toContain("--endpoint that serves big");
    const flags = ["--selector", selector, "--endpoint", server.url, "--queries", "30", "--threads", "1", "--json"];
    const { lead_over_retrieval: lead } = JSON.parse((await runCli(["eval", "selector", ...flags])).stdout);
    expect([lead.value > 0, lead.interval.length]).toEqual([true, 2]);
    expect(server.posts.at(-1).body).toMatchObject({ model: "big", max_tokens: 9 });

    // An RL stage that could not be compared does not replace one that was.
    const out = join(task.out, "model_cpk/v3");
    await trainSelector({ rlData: file, out, ...QUICK, onProgress });
    expect(said()).toContain("no new stage is compared");
    expect(readJson(out, "selector_config.json").weights_sha256).toBe(
      readJson(selector, "selector_config.json").weights_sha256,
    );
  });

  test("in a folder is taken from the selector with its settings, also after both have moved", async () => {
    const [home, moved, { model, data, ...task }] = [dataFolder(), dataFolder(), shotTask()];
    cpSync(model, join(home, "model"), { recursive: true });
    cpSync(data, join(home, "items.jsonl"));
    const own = { model: join(home, "model"), data: join(home, "items.jsonl"), out: join(home, "run") };
    await collectShots({ ...task, ...own, encoding: "chat" });
    cpSync(home, moved, { recursive: true });
    const evalData = dataFile("val.jsonl", jsonLines([{ question: "New?", answer: "sea" }]));
    const { file } = await evalSelector({ selector: [join(moved, "run/model_cpk/v2")], evalData, threads: 1 });
    expect(readJson(file)).toMatchObject({
      model: join(moved, "model"),
      max_new_tokens: 2,
      num_beams: 1,
      encoding: "chat",
    });
  });

  test("goes on with one message where answers were stored that way, before the encoding was recorded", async () => {
    withKeys();
    const server = await mockServer(() => ({ choices: [choice("sea")] }));
    const { model, ...task } = { ...shotTask(), out: dataFolder(), sampler: "RandSampler", endpoint: server.url };
    const { file } = await collectShotBeams({ ...task, sampleNum: 2, encoding: "chat" });
    const job = join(file.replace(/json$/, "progress"), "all/job.json");
    writeFileSync(job, readFileSync(job, "utf8").replace(/,\s*"encoding": "chat"/, ""));
    expect(await refusal(collectShotBeams({ ...task, encoding: "turns" }))).toContain("another --encoding");
    expect(await collectShotBeams(task)).toMatchObject({ skipped: 2, queries: 4 });
    expect(server.posts.at(-1).body.messages).toHaveLength(2);
  });
});

describe("what format 2 stored still opens", () => {
  const V2 = "test/fixtures/stored/v2/shots";

  test("a reranker picks as it did", async () => {
    const { method, examples } = await select({
      selector: `${V2}/model_cpk/v2`,
      question: "w1 w2 w3 blue",
      threads: 1,
    });
    expect([method, examples.map(({ index, score }) => [index, Number(score.toFixed(2))])]).toEqual([
      "selector",
      [
        [20, 8.6],
        [29, 8.19],
      ],
    ]);
  });

  test("its collection and its evaluation need no model call", async () => {
    const out = copyOf(V2);
    const options = { ...shotOptions(out, () => expect.unreachable()), encoder: "hashing" };
    const { records } = await readBeamFile(join(out, "generated_data/beam_data_SimSampler.json"));
    expect(records.map(({ singles }) => singles.scores.length)).toEqual([3, 3]);
    expect(await collectShots(options)).toMatchObject({ modelCalls: 0, rl: { queries: 2 } });
    const { modelCalls, file } = await evalSelector({ ...options, selector: [join(out, "model_cpk/v2")] });
    expect([modelCalls, readJson(file).methods]).toEqual([0, readJson(V2, "evaluation/scores.json").methods]);
  });
});

import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { largest, sum } from "../../src/base/numbers.js";
import { TensorFiles } from "../../src/formats/safetensors.js";
import {
  audit,
  collectLatent,
  evalReward,
  generate,
  inspect,
  merge,
  trainCritic,
  trainPolicy,
  trainReward,
} from "../../src/index.js";
import { partition } from "../../src/inference/tree.js";
import { graphBytes } from "../../src/models/memory.js";
import { Tokenizer } from "../../src/models/tokenizer/tokenizer.js";
import { encodeExample } from "../../src/reward/encoding.js";
import { chooseEncoding, openRewardModelSource } from "../../src/reward/load.js";
import { serverText } from "../../src/reward/server-text.js";
import { chooseKernel } from "../../src/tensor/kernel.js";
import { started } from "../serve/serving.js";
import { dataFile, dataFolder, jsonLines, refusal } from "../support/data-files.js";
import { cosine, largestDifference, RANKED, rankedRows, readLines, scoresOf, testStorage } from "../support/engine.js";
import { copyOf, editJson, editTensors, withJson } from "../support/model-folders.js";
import { gradientsOf } from "../support/training.js";

const ENCODERS = ["bert", "roberta", "xlm-roberta", "modernbert", "modernbert-cls"];
const whole = (name) => `test/fixtures/encoders/${name}`;
const adapter = (name) => `${whole(name)}/adapter`;
const jsonOf = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));
const expectedOf = (name) => jsonOf(whole(name), "expected.json");
const expectScores = (actual, expected) => expect(largestDifference(actual, expected)).toBeLessThan(2e-5);
const ROWS = rankedRows();

async function withTensors(folder, edit, config = {}) {
  const copy = withJson(folder, "config.json", config);
  await editTensors(join(copy, "model.safetensors"), edit);
  return copy;
}

/** As a model is published before it has a task: with no classifier, and with a pooler only if it is ModernBERT. */
function maskedModel(name) {
  const strip = (tensors) => {
    for (const key of Object.keys(tensors)) if (/^classifier|pooler/.test(key)) delete tensors[key];
    tensors["lm_head.dense.bias"] = { shape: [32], values: new Float32Array(32) };
  };
  const [classifier] = jsonOf(whole(name), "config.json").architectures;
  return withTensors(whole(name), strip, { architectures: [classifier.replace(/For.*/, "ForMaskedLM")] });
}

async function encoderOf(model, changes = {}) {
  const source = await openRewardModelSource(model);
  const encoding = chooseEncoding(source, undefined, changes);
  return async (row) => [...(await encodeExample(source.tokenizer, encoding, row)).ids];
}

describe.each(ENCODERS)("%s", (name) => {
  const expected = expectedOf(name);

  test("a prompt and its response have the ids of transformers' text pair", async () => {
    expect(await Promise.all(ROWS.map(await encoderOf(whole(name))))).toEqual(expected.ids);
  });

  test("a classifier and PEFT's adapter give transformers' scores, and so does the merged adapter", async () => {
    expectScores(await scoresOf(whole(name)), expected.scores);
    expectScores(await scoresOf(adapter(name)), expected.adapter_scores);
    const out = dataFolder();
    await merge({ model: adapter(name), out });
    expectScores(await scoresOf(out), expected.adapter_scores);
  });

  test("the plain encoding gives a classifier of single texts the response alone", async () => {
    const rows = [{ prompt: "", response: ROWS[0].response }];
    expectScores(await scoresOf(whole(name), { encoding: "plain" }, rows), [expected.alone]);
  });

  test.each([
    ["lora", 2048, "auto"],
    ["lora", 60, "ggml"],
    ["full", 60, "auto"],
    ["full", 2048, "ggml"],
  ])("%s: graphs of up to %i tokens give PyTorch's loss and gradients (%s kernel)", async (tune, tokens, kernel) => {
    const storage = await testStorage({ kernel: await chooseKernel(kernel) });
    const isLora = tune === "lora";
    const model = isLora ? adapter(name) : whole(name);
    const { loss, gradients } = await gradientsOf(model, { tune, maxTreeTokens: tokens, storage });
    expect(loss).toBeCloseTo(isLora ? expected.adapter_loss : expected.loss, 5);
    await using stored = await TensorFiles.open(join(whole(name), "gradients.safetensors"));
    // The file leaves out the second layer's own weights.
    for (const [tensor, values] of [...gradients].filter(([tensor]) => isLora || !tensor.includes(".1."))) {
      // Of two labels' rows, the second has the gradient of their difference.
      const theirs = (await stored.floats(tensor)).slice(-values.length);
      expect(largestDifference(values, theirs), tensor).toBeLessThan(1e-4 * largest(theirs.map(Math.abs)) + 1e-6);
    }
    expect(gradients.size).toBeGreaterThan(15);
  });

  test("gradients at q8 point the same way", async () => {
    const [exact, rounded] = [
      await gradientsOf(adapter(name), {}),
      await gradientsOf(adapter(name), { precision: "q8" }),
    ];
    const joined = ({ gradients }) => [...gradients.values()].flatMap((values) => [...values]);
    expect(cosine(joined(exact), joined(rounded))).toBeGreaterThan(0.97);
  });

  test.each(["lora", "full", "head"])("%s: a masked language model learns, and opens again", async (tune) => {
    const [model, out] = [await maskedModel(name), dataFolder()];
    expect(await refusal(scoresOf(model))).toContain("there is no score head");
    const options = { epochs: 15, batchSize: 100, holdOut: 0, precision: "f32" };
    await trainReward({ model, data: RANKED, out, tune, ...options, learningRate: tune === "head" ? 0.1 : 0.01 });
    const losses = readLines(join(out, "metrics.jsonl")).map(({ loss }) => loss);
    expect(losses.at(-1)).toBeLessThan(losses[0] - 0.05);
    // Loading checks the probes.
    expect(await scoresOf(out)).toHaveLength(ROWS.length);
    expect(await inspect({ path: out })).toMatchObject({ encoding: { format: "pair" } });
  });

  test.each(["lora", "full", "head"])("%s: training goes on from a classifier's own scores", async (tune) => {
    const out = dataFolder();
    const options = { epochs: 1, holdOut: 0, precision: "f32", learningRate: 1e-12 };
    await trainReward({ model: whole(name), data: RANKED, out, tune, ...options });
    expectScores(await scoresOf(out), expected.scores);
  });

  test("the memory estimate covers a training graph", async () => {
    const rows = [{ prompt: "Tea?", chosen: "Yes, hot. ".repeat(15), rejected: "No, cold. ".repeat(15) }];
    for (const [tune, kernel] of [
      ["lora", "auto"],
      ["full", "ggml"],
    ]) {
      const storage = await testStorage({ kernel: await chooseKernel(kernel) });
      const scratch = vi.spyOn(storage.device, "scratch");
      const data = dataFile("rows.jsonl", jsonLines(rows));
      const { source, train } = await gradientsOf(whole(name), { data, tune, storage });
      const lengths = train[0].examples.map(({ ids }) => ids.length);
      const size = { tokens: sum(lengths), depth: largest(lengths), rank: tune === "lora" ? 8 : 0 };
      const estimate = graphBytes(source.architecture, { ...size, train: tune === "lora" ? "adapter" : "weights" });
      expect(largest(scratch.mock.calls.map(([sizes]) => sum(sizes)))).toBeLessThan(estimate);
    }
  });
});

describe("texts in one graph", () => {
  test.each(["bert", "modernbert"])("%s: a text scores the same alone as beside one that it begins", async (name) => {
    const rows = ["The sea", "The sea is blue.", "The sea"].map((response) => ({ prompt: "Sea?", response }));
    const alone = [];
    for (const row of rows) alone.push(...(await scoresOf(whole(name), {}, [row])));
    expect(await scoresOf(whole(name), {}, rows)).toEqual(alone);
    expect(alone[0]).not.toBeCloseTo(alone[1], 3);
  });

  test("a shared prefix counts once for each text, and an equal text not at all", () => {
    const sequences = [Int32Array.of(1, 2, 3), Int32Array.of(1, 2, 3), Int32Array.of(1, 2, 3, 4), Int32Array.of(1, 5)];
    expect(partition(sequences, 7, false)).toEqual([
      { members: [0, 1, 2], tokens: 7 },
      { members: [3], tokens: 2 },
    ]);
  });
});

describe("the encoding", () => {
  test.each([
    ["bert", "[CLS]", "[SEP]", "[SEP]"],
    ["roberta", "<s>", "</s></s>", "</s>"],
  ])("%s: a cut keeps the special tokens and some of each text", async (name, opening, middle, closing) => {
    const tokenizer = await Tokenizer.load(whole(name));
    const long = (letter) => `${letter} `.repeat(300);
    for (const maxLength of [6, 7, 20, 198]) {
      const encode = await encoderOf(whole(name), { maxLength });
      for (const [prompt, response] of [
        ["q", long("z")],
        [long("q"), "z"],
        [long("q"), long("z")],
      ]) {
        const ids = await encode({ prompt, response });
        expect(ids).toHaveLength(maxLength);
        const text = ids.map((id) => tokenizer.tokenOf(id).replace(/\[UNK]|Ġ/, "")).join("");
        expect(text.replace(/q+/, "").replace(/z+/, "")).toBe(opening + middle + closing);
      }
    }
  });

  test("a short prompt stays whole, and the response loses its end, as in transformers", async () => {
    const ids = expectedOf("bert").ids[4];
    expect(await (await encoderOf(whole("bert"), { maxLength: 40 }))(ROWS[4])).toEqual([
      ...ids.slice(0, 39),
      ids.at(-1),
    ]);
  });

  test("a long chat loses its oldest turns", async () => {
    const turn = (role, content) => ({ role, content });
    const encode = await encoderOf(whole("bert"), { maxLength: 30 });
    const prompt = [turn("user", "tea ".repeat(40)), turn("assistant", "No."), turn("user", "Sea?")];
    expect(await encode({ prompt, response: "Blue." })).toEqual(await encode({ prompt: "Sea?", response: "Blue." }));
  });

  test("RoBERTa takes two tokens fewer than its table has positions", async () => {
    expect(await scoresOf(whole("roberta"), {}, [{ prompt: "Sea?", response: "z ".repeat(300) }])).toHaveLength(1);
    expect(await refusal(scoresOf(whole("roberta"), { maxLength: 199 }))).toContain("limit of 198 tokens");
  });

  test("a separator that is typed in a response stays text", async () => {
    const ids = await (await encoderOf(whole("modernbert")))({ prompt: "Sea?", response: "a [SEP] b" });
    expect(ids.filter((id) => id === 2)).toHaveLength(2);
  });

  test("options that do not fit the model are refused", async () => {
    expect(await refusal(scoresOf(whole("bert"), { pooling: "mean" }))).toContain("reads the first token");
    expect(await refusal(scoresOf(whole("bert"), { maxLength: 4 }))).toContain("--max-length of 5 or more");
    expect(await refusal(scoresOf("test/fixtures/adapters/llama", { encoding: "pair" }))).toContain("is for encoders");
    expectScores(await scoresOf(whole("modernbert"), { pooling: "mean" }), expectedOf("modernbert").scores);
  });
});

describe("other layouts", () => {
  test("the first BERT checkpoints, with gamma, beta and only vocab.txt, score the same", async () => {
    const folder = await withTensors(whole("bert"), (tensors) => {
      for (const name of Object.keys(tensors).filter((name) => name.includes("LayerNorm"))) {
        tensors[name.replace(/weight$/, "gamma").replace(/bias$/, "beta")] = tensors[name];
        delete tensors[name];
      }
    });
    const pieces = Object.entries(jsonOf(folder, "tokenizer.json").model.vocab).sort(([, a], [, b]) => a - b);
    writeFileSync(join(folder, "vocab.txt"), pieces.map(([piece]) => `${piece}\n`).join(""));
    for (const file of ["tokenizer.json", "tokenizer_config.json"]) rmSync(join(folder, file));
    expectScores(await scoresOf(folder), expectedOf("bert").scores);
    writeFileSync(join(folder, "vocab.txt"), "");
    expect(await refusal(scoresOf(folder))).toContain("the vocabulary lacks the token [UNK]");
  });

  test("a ModernBERT config of transformers 4 scores the same, and its window matters", async () => {
    const old = { layer_types: null, rope_parameters: null, global_rope_theta: 160_000, local_rope_theta: 10_000 };
    const folder = withJson(whole("modernbert"), "config.json", old);
    const { scores } = expectedOf("modernbert");
    expectScores(await scoresOf(folder), scores);
    editJson(join(folder, "config.json"), { local_attention: 14 });
    expect(largestDifference(await scoresOf(folder), scores)).toBeGreaterThan(1e-3);
  });

  test("a classifier of two labels says which it scores", async () => {
    const said = [];
    const folder = withJson(whole("xlm-roberta"), "config.json", { id2label: { 0: "good", 1: "toxic" } });
    await scoresOf(folder, { onProgress: ({ message }) => said.push(message) });
    expect(said.join()).toContain('log-odds of "toxic" against "good"');
  });

  test("a head that gives no single score, or is not whole, is refused", async () => {
    const zeros = (...shape) => ({ shape, values: new Float32Array(shape[0] * (shape[1] ?? 1)) });
    const refusalOf = async (name, edit, config) => refusal(scoresOf(await withTensors(whole(name), edit, config)));
    const threeLabels = { "classifier.weight": zeros(3, 32), "classifier.bias": zeros(3) };
    expect(await refusalOf("bert", (tensors) => Object.assign(tensors, threeLabels))).toContain("has 3 outputs");
    const independent = { problem_type: "multi_label_classification" };
    expect(await refusalOf("xlm-roberta", () => {}, independent)).toContain("has 2 outputs");
    expect(await refusalOf("bert", (tensors) => delete tensors["bert.pooler.dense.weight"])).toContain("pooler.dense");
    expect(await refusalOf("bert", (tensors) => (tensors["gate.weight"] = zeros(1, 32)))).toContain("own Python code");
    const ofTokens = { architectures: ["ModernBertForTokenClassification"] };
    expect(await refusalOf("modernbert", () => {}, ofTokens)).toContain("no score head");
  });

  test("a float in the config stays a float, since transformers refuses 2 for 2.0", async () => {
    const out = dataFolder();
    await merge({ model: adapter("modernbert"), out });
    const text = readFileSync(join(out, "config.json"), "utf8");
    for (const line of ['"initializer_cutoff_factor": 2.0,', '"hidden_size": 32,']) expect(text).toContain(line);
  });

  test("a changed pooler is found at load", async () => {
    const out = dataFolder();
    await trainReward({ model: await maskedModel("bert"), data: RANKED, out, epochs: 1, holdOut: 0 });
    const changed = copyOf(out);
    await editTensors(join(changed, "adapter_model.safetensors"), (tensors) => {
      tensors["base_model.model.bert.pooler.dense.bias"].values[0] = 1;
    });
    expect(await refusal(scoresOf(changed))).toContain("pooler.dense.bias has changed");
  });
});

describe("commands", () => {
  test("eval reward and the audit take a published classifier", async () => {
    const { scores } = expectedOf("bert");
    const grades = readLines(RANKED).flatMap(({ scores }, row) => scores.map((grade) => ({ row, grade })));
    const wins = grades.flatMap((a, i) =>
      grades.flatMap((b, j) => (a.row === b.row && a.grade > b.grade ? [Number(scores[i] > scores[j])] : [])),
    );
    const options = { model: whole("bert"), data: RANKED, precision: "f32" };
    expect((await evalReward(options)).accuracy).toBeCloseTo(sum(wins) / wins.length, 9);
    const { findings } = await audit({ ...options, html: join(dataFolder(), "audit.html") });
    expect(findings.map(({ id }) => id).join()).not.toMatch(/LOAD|ENCODING/);
  });

  test.each(["bert", "roberta", "modernbert"])("%s: every route of the server gives the same scores", async (name) => {
    const { scores, ids, alone } = expectedOf(name);
    const server = await started({ model: whole(name) });
    const { prompt, responses } = readLines(RANKED)[0];
    expectScores((await server.ok("/rank", { prompt, responses })).scores, scores.slice(0, 4));
    expect(await server.metric("tree_tokens_total")).toBe(sum(ids.slice(0, 4).map(({ length }) => length)));
    expectScores(await server.classify({ input: ids }), scores);
    expectScores(await server.classify({ input: responses[0] }), [alone]);
    const render = await serverText(await Tokenizer.load(whole(name)), {}, whole(name));
    expectScores(await server.rewards(...ROWS.map((row) => render(row, "openrlhf"))), scores);
    expect((await server.send("/get_reward", { query: ["Sea? Blue."] })).body.error.message).toContain("Use /rank");
  });

  test("a critic trains, and its saved pairs replay in the audit", async () => {
    const rows = Array.from({ length: 24 }, (_, i) => ({
      prompt: `What is ${i} + 1?`,
      teacher_response: `It is ${i + 1}.`,
      student_responses: ["No.", "The sea is dry."],
    }));
    const [data, out] = [dataFile("rows.jsonl", jsonLines(rows)), dataFolder()];
    await trainCritic({ model: whole("bert"), data: [data], out, precision: "f32" });
    const { replay } = await audit({ model: out, html: join(dataFolder(), "audit.html"), precision: "f32" });
    expect(replay.largestDifference).toBeLessThan(1e-4);
  });

  test("whatever writes text refuses an encoder", async () => {
    const [model, out] = [whole("modernbert"), join(dataFolder(), "out")];
    const data = dataFile("rows.jsonl", jsonLines([{ question: "1+1?", answer: "2" }]));
    for (const run of [
      () => generate({ model, prompt: "Hi" }),
      () => trainPolicy({ model, data: RANKED, out }),
      () => collectLatent({ model, data, out }),
    ])
      expect(await refusal(run())).toContain(
        "this is an encoder (modernbert), which can score text but cannot write it",
      );
    expect(existsSync(out)).toBe(false);
  });
});

import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { range } from "../../src/base/numbers.js";
import { trainingLines } from "../../src/commands/reward/summaries.js";
import { TensorFiles } from "../../src/formats/safetensors.js";
import { evalReward, loadScorer, merge, score, trainReward } from "../../src/index.js";
import { dataFile, dataFolder, jsonLines, refusal } from "../support/data-files.js";
import { FAMILIES, largestDifference, RANKED, readLines, scoresOf } from "../support/engine.js";
import { copyOf, editJson, editTensors, resized, withJson } from "../support/model-folders.js";
import { gradientsOf } from "../support/training.js";

const LLAMA = "test/fixtures/models/llama";
const QUICK = { model: LLAMA, data: RANKED, precision: "f32", epochs: 4, learningRate: 5e-3, holdOut: 0 };

const rowsFile = (rows) => dataFile("rows.jsonl", jsonLines(rows));

async function trained(options = {}) {
  const messages = [];
  const onProgress = (event) => event.message && messages.push(event.message);
  const result = await trainReward({ ...QUICK, out: dataFolder(), onProgress, ...options });
  return { ...result, said: messages.join("\n") };
}

describe.each(FAMILIES)("%s", (family) => {
  test("an adapter scores the same in training, reloaded and merged, and is refused without its head", async () => {
    const { out, meanChosen, loss } = await trained({ model: `test/fixtures/models/${family}`, evalData: RANKED });
    const merged = (await merge({ model: out, out: dataFolder() })).out;
    expect(Math.abs(meanChosen)).toBeGreaterThan(0.01);
    for (const model of [out, merged]) {
      const evaluation = await evalReward({ model, data: RANKED, precision: "f32" });
      expect(largestDifference([evaluation.meanChosen, evaluation.loss], [meanChosen, loss])).toBeLessThan(1e-4);
    }
    expect(largestDifference(await scoresOf(merged), await scoresOf(out))).toBeLessThan(1e-4);

    await editTensors(
      join(out, "adapter_model.safetensors"),
      (tensors) => delete tensors["base_model.model.score.weight"],
    );
    await editTensors(join(merged, "model.safetensors"), (tensors) => delete tensors["score.weight"]);
    for (const model of [out, merged]) {
      expect(await refusal(scoresOf(model))).toContain("score.weight is missing");
      expect(await refusal(trained({ model }))).toContain("score.weight is missing");
    }
  });
});

// The better side ends in "yes" and the worse in "no", at equal lengths.
const easyPairs = range(40, 10).map((i) => ({
  prompt: `Question ${i}`,
  chosen: `It is ${i}, yes`,
  rejected: `It is ${i},  no`,
}));

test("the summary calls evaluation prompts held out only if none was trained on", async () => {
  const summary = async (train, test) =>
    trainingLines(await trained({ data: rowsFile(train), evalData: rowsFile(test), epochs: 1, tune: "head" })).join();
  const train = easyPairs.slice(0, 4);
  expect(await summary(train, easyPairs.slice(4, 7))).toContain("from 3 held-out prompts");
  expect(await summary(train, easyPairs.slice(3, 6))).toContain("from 3 prompts");

  // Each of the three good ratings in turn is the shared one, though only one can be matched with the bad rating.
  const rating = (i, label) => ({ prompt: `Question ${i}`, completion: `It is ${i}`, label });
  const rated = [rating(1, true), rating(2, true), rating(3, true), rating(4, false)];
  for (const shared of rated.slice(0, 3))
    expect(await summary([shared, rating(9, false)], rated)).toContain("from 4 prompts");
});

test.each(["lora", "full", "head"])(
  "%s learns an easy rule on held-out prompts, and its folder gives that result",
  async (tune) => {
    const [data, evalData] = [rowsFile(easyPairs.slice(0, 25)), rowsFile(easyPairs.slice(25))];
    const result = await trained({ tune, data, evalData, precision: "q8", encoding: "plain" });
    expect(result).toMatchObject({
      steps: 16,
      trainPairs: 25,
      pairs: 15,
      accuracy: 1,
      lengthBaseline: 0.5,
      beatsBaseline: true,
    });
    expect(await evalReward({ model: result.out, data: evalData })).toMatchObject({
      accuracy: 1,
      interval: result.interval,
    });
  },
);

test("thumbs train a model that is judged by AUC and gives probabilities", async () => {
  const rows = easyPairs.map(({ prompt, chosen, rejected }, i) => ({
    prompt,
    response: i % 4 ? chosen : rejected,
    label: i % 4 ? "up" : "down",
  }));
  const result = await trained({ data: rowsFile(rows), holdOut: 0.4, epochs: 8, encoding: "plain" });
  expect(result).toMatchObject({ metric: "auc", auc: 1, lengthAuc: 0.5, trainRatings: 24, ratings: 16 });
  expect(result.said).toContain("logistic loss");
  const { probabilities } = await score({ model: result.out, data: rowsFile(rows.slice(0, 2)) });
  expect(probabilities[0]).toBeLessThan(0.5);
  expect(probabilities[1]).toBeGreaterThan(0.5);
});

test("a response is encoded once, however many pairs it is in", async () => {
  const responses = ["a", "b", "c", "d"];
  const pairs = responses.flatMap((chosen, i) =>
    responses.slice(i + 1).map((rejected) => ({ prompt: "x", chosen, rejected })),
  );
  const { out } = await trained({ data: rowsFile(pairs), epochs: 1, encoding: "plain" });
  // "x" and the separator, then a letter and EOS for each response.
  expect(readLines(join(out, "metrics.jsonl"))).toMatchObject([{ step: 1, tokens: 2 + 4 * 2 }]);
});

test("the head's gradient under mean pooling equals the measured slope of the loss", async () => {
  const model = "test/fixtures/classifiers/llama";
  const options = { encoding: { pooling: "mean" } };
  const lossWith = async (change) => {
    const copy = copyOf(model);
    await editTensors(join(copy, "model.safetensors"), (tensors) => (tensors["score.weight"].values[3] += change));
    return (await gradientsOf(copy, options)).loss;
  };
  const slope = ((await lossWith(0.01)) - (await lossWith(-0.01))) / 0.02;
  expect(Math.abs(slope)).toBeGreaterThan(0.005);
  expect((await gradientsOf(model, options)).gradients.get("base_model.model.score.weight")[3]).toBeCloseTo(slope, 4);
});

test("the same seed gives the same weights, and another seed gives others", async () => {
  const weights = async (seed) =>
    readFileSync(join((await trained({ seed, precision: "q8" })).out, "adapter_model.safetensors"));
  const first = await weights(1);
  expect([first.equals(await weights(1)), first.equals(await weights(2))]).toEqual([true, false]);
});

test("a score does not depend on the rows beside it", async () => {
  await using scorer = await loadScorer({ model: "test/fixtures/adapters/llama", precision: "f32" });
  const row = { prompt: "Hi", response: "Hello" };
  const [[single], [, beside]] = await Promise.all([
    scorer.score([row]),
    scorer.score([{ prompt: "Hi", response: "x ".repeat(150) }, row]),
  ]);
  expect(Math.abs(single.score - beside.score)).toBeLessThan(1e-5);
});

describe("rows that teach nothing", () => {
  test("an end marker is all that differs: the pair is skipped, and alone it is an error with the counts", async () => {
    const data = rowsFile([{ prompt: "Sky?", teacher_response: "Blue.", student_responses: ["Blue.<|im_end|>"] }]);
    expect(await refusal(trained({ data }))).toMatch(/nothing to learn.*1 row.*1 identical pair/);
  });

  test("every row is too long: the error gives the count and the limit", async () => {
    expect(await refusal(trained({ maxLength: 4 }))).toMatch(/9 of 9 .* over --max-length 4/);
  });

  test("sides that differ only in the part cut are dropped and counted", async () => {
    const start = "And so on. ".repeat(20);
    const data = rowsFile([{ prompt: "Go", chosen: `${start}Yes`, rejected: `${start}No` }, easyPairs[0]]);
    const { said, trainPairs } = await trained({ data, maxLength: 30, truncate: true });
    expect([trainPairs, said]).toEqual([
      1,
      expect.stringContaining("1 of 2 training pairs whose two sides have the same tokens"),
    ]);
  });

  test("ratings of one class are refused", async () => {
    const data = rowsFile(range(5).map((i) => ({ prompt: `Q${i}`, response: "A", label: true })));
    expect(await refusal(trained({ data }))).toContain("every training rating is the same");
  });
});

test("the batch, the epochs and the validation follow the size of the data", async () => {
  const pairs = (count) => rowsFile(range(count).map((i) => ({ prompt: `Q${i}`, chosen: "Yes", rejected: "No" })));
  const recipe = async (data, options = {}) => {
    const [out, stop] = [dataFolder(), new AbortController()];
    const onProgress = ({ task }) => ["Encoding", "Training"].includes(task) && stop.abort();
    const run = trainReward({ model: LLAMA, data, evalData: RANKED, out, onProgress, signal: stop.signal, ...options });
    await expect(run).rejects.toThrow(/aborted/);
    const { settings } = JSON.parse(readFileSync(join(out, "run.json"), "utf8"));
    return [settings.epochs, settings.batch_size, settings.learning_rate, settings.validation_share];
  };
  const little = pairs(20);
  expect(await recipe(little)).toEqual([5, 8, 1e-3, 0]);
  expect(await recipe(little, { batchSize: 1 })).toEqual([3, 1, 1e-3, 0]);
  expect(await recipe(little, { epochs: 2 })).toEqual([2, 8, 1e-3, 0]);
  expect(await recipe(little, { learningRate: 1e-2 })).toEqual([1, 8, 1e-2, 0]);
  expect(await recipe(little, { model: "test/fixtures/adapters/llama" })).toEqual([1, 8, 1e-4, 0]);
  expect(await recipe(pairs(1200))).toEqual([2, 12, 1e-3, 0.1]);
  expect(await recipe(pairs(1200), { holdOut: 0 })).toEqual([2, 12, 1e-3, 0]);
  expect(await recipe(pairs(15_000))).toEqual([1, 128, 1e-3, 0.02]);
});

test("a run warns of shared prompts and of pooling that transformers lacks", async () => {
  const { said } = await trained({ evalData: RANKED, pooling: "mean" });
  expect(said).toMatch(/share 3 prompts[^]*no "mean" pooling/);
});

test("a loss that is not finite stops the run, and no model is saved", async () => {
  const out = dataFolder();
  await expect(trained({ out, learningRate: 1e30, tune: "full" })).rejects.toThrow(/not finite/);
  expect(existsSync(join(out, "model.safetensors"))).toBe(false);
});

describe("a saved model that has drifted is refused", () => {
  test("a changed tensor", async () => {
    const { out } = await trained();
    await editTensors(
      join(out, "adapter_model.safetensors"),
      (tensors) => (tensors["base_model.model.score.weight"].values[0] += 1e-6),
    );
    expect(await refusal(scoresOf(out))).toContain("score.weight has changed");
  });

  test("a changed template", async () => {
    const { out } = await trained();
    writeFileSync(join(out, "chat_template.jinja"), "{% for m in messages %}{{ m.content }}{% endfor %}");
    expect(await refusal(scoresOf(out))).toContain("other token ids");
  });

  test.each(["f32", "q8"])("a changed base, at %s", async (precision) => {
    const model = copyOf(LLAMA);
    const { out } = await trained({ model, precision, epochs: 20 });
    await editTensors(join(model, "model.safetensors"), (tensors) =>
      tensors["model.embed_tokens.weight"].values.reverse(),
    );
    expect(await refusal(loadScorer({ model: out, precision }))).toMatch(/probe \d scored/);
  });

  test("a newer format", async () => {
    const { out } = await trained();
    editJson(join(out, "reward_config.json"), { format_version: 99 });
    expect(await refusal(scoresOf(out))).toContain("format_version is 99");
  });
});

test("results are replaced only with --overwrite, and then none of the old model is left", async () => {
  const { out } = await trained();
  writeFileSync(join(out, "notes.txt"), "mine");
  expect(await refusal(trained({ out }))).toContain("--overwrite");
  expect(await refusal(trained({ out, model: out, overwrite: true }))).toContain("reads this folder");
  await trained({ out, overwrite: true, tune: "head" });
  expect(readdirSync(out).sort()).toEqual([
    ...["chat_template.jinja", "config.json", "events.out.tfevents.rewardtree", "metrics.jsonl", "model.safetensors"],
    ...["notes.txt", "reward_config.json", "run.json", "tokenizer.json", "tokenizer_config.json"],
  ]);
});

test.each([
  [{ value_head_prefix: "value_head" }, "value_head.weight"],
  [{ normalize_reward: true, mean: 3, std: 2 }, "score.weight"],
  [{ architectures: ["LlamaForTokenClassification"] }, "score.bias"],
])("an adapter trained on a reward model with %j reloads with its own head", async (config, tensor) => {
  const model = withJson("test/fixtures/classifiers/llama", "config.json", config);
  await editTensors(join(model, "model.safetensors"), (tensors) => {
    tensors[tensor] = tensor.endsWith("bias") ? { shape: [1], values: Float32Array.of(2) } : tensors["score.weight"];
  });
  const { out, meanChosen } = await trained({ model, evalData: RANKED });
  expect((await evalReward({ model: out, data: RANKED, precision: "f32" })).meanChosen).toBeCloseTo(meanChosen, 5);
});

test("a model trained on whole texts is given plain text when it scores", async () => {
  const data = rowsFile([{ chosen: "Tea is hot", rejected: "Tea is cold" }]);
  const { out, meanChosen } = await trained({ data, evalData: data });
  const { scores } = await score({
    model: out,
    data: rowsFile([{ prompt: "Tea is", response: " hot" }]),
    precision: "f32",
  });
  expect(scores[0]).toBeCloseTo(meanChosen, 5);
});

test("a model trained with markers kept is given them when it scores", async () => {
  const data = rowsFile([{ prompt: "Sky?", chosen: "Blue.</s>", rejected: "Blue." }]);
  const { out, meanGap } = await trained({ data, evalData: data, keepMarkers: true });
  await using scorer = await loadScorer({ model: out, precision: "f32" });
  const [first, second] = await scorer.rank("Sky?", ["Blue.", "Blue.</s>"]);
  expect([first.index, first.score - second.score]).toEqual([1, expect.closeTo(meanGap, 5)]);
});

test("weight decay shrinks matrices, and leaves norms as they were", async () => {
  const weights = async (weightDecay) => {
    const { out } = await trained({ tune: "full", epochs: 1, batchSize: 100, learningRate: 0.1, weightDecay });
    await using files = await TensorFiles.open(join(out, "model.safetensors"));
    return await Promise.all(["model.norm.weight", "model.embed_tokens.weight"].map((name) => files.floats(name)));
  };
  const [[norm, table], [decayedNorm, decayedTable]] = [await weights(0), await weights(1)];
  expect(decayedNorm).toEqual(norm);
  // Token 0 is in no row, so decay is all that moves it.
  expect(decayedTable[0] / table[0]).toBeCloseTo(0.9, 5);
});

test.each([
  ["20,000 tokens", { num_hidden_layers: 2 }, 700],
  ["300 layers", { num_hidden_layers: 300 }, 8],
])("a tree of %s stays within the limits of ggml's allocator", async (_what, sizes, count) => {
  const responses = range(count).map((i) => `${i} ${"x ".repeat(15)}`);
  const data = rowsFile([{ prompt: "Go", responses, scores: range(count).map((i) => Number(i === 0)) }]);
  const result = await trained({
    model: await resized("llama", sizes),
    data,
    evalData: data,
    epochs: 1,
    precision: "q8",
    maxTreeTokens: 50_000,
  });
  expect(readLines(join(result.out, "metrics.jsonl"))[0].tokens).toBeGreaterThan(29 * count);
});

test("scoring warns of an encoding that the model was not trained with, and needs no record of the run", async () => {
  const { out } = await trained();
  writeFileSync(join(out, "run.json"), "null");
  const warnings = [];
  await scoresOf(out, {
    encoding: "plain",
    onProgress: (event) => event.kind === "warning" && warnings.push(event.message),
  });
  expect(warnings).toEqual([expect.stringContaining('trained with --encoding "chat"')]);
});

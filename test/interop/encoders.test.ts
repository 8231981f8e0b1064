import { join } from "node:path";
import { expect, test } from "vitest";
import { largest } from "../../src/base/numbers.js";
import { resolveModel } from "../../src/formats/hub/index.js";
import { TensorFiles } from "../../src/formats/safetensors.js";
import { merge, trainReward } from "../../src/index.js";
import { dataFile, dataFolder, jsonLines } from "../support/data-files.js";
import { largestDifference, RANKED, scoresOf } from "../support/engine.js";
import { python } from "../support/python.js";
import { gradientsOf } from "../support/training.js";

const CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2";
const PUBLISHED = [CROSS_ENCODER, "FacebookAI/roberta-base", "answerdotai/ModernBERT-base"];
/** The first response is longer than the 64 tokens that ModernBERT's local layers see on either side. */
const ROW = {
  prompt: "How many people live in Berlin?",
  responses: [`About 3.7 million people live there${", give or take".repeat(15)}.`, " Café,  naïve 北京 🙂\nNo."],
  scores: [1, 0],
};
const SHORT = { prompt: "Tea?", chosen: "Yes.", rejected: "No." };

const relativeError = (actual, expected) => largestDifference(actual, expected) / largest(expected.map(Math.abs));

test("published encoders agree with transformers and PEFT at f32, in scores and gradients", async ({ annotate }) => {
  const data = dataFile("rows.jsonl", jsonLines([ROW]));
  const rows = ROW.responses.map((response) => ({ prompt: ROW.prompt, response }));
  const adapters = PUBLISHED.map(() => dataFolder());
  const files = PUBLISHED.map(() => join(dataFolder(), "gradients.safetensors"));
  // A new adapter's B is zero, and then so is the gradient of its A.
  const training = { data: dataFile("short.jsonl", jsonLines([SHORT])), epochs: 3, learningRate: 1e-4, holdOut: 0 };
  for (const [i, model] of PUBLISHED.entries()) await trainReward({ model, out: adapters[i], ...training });

  const [asPublished, ...theirs] = await python(
    "encoder_expected.py",
    data,
    (await resolveModel(CROSS_ENCODER)).path,
    ...adapters.flatMap((adapter, i) => ["--gradients", files[i], adapter]),
  );
  expect(largestDifference(await scoresOf(CROSS_ENCODER, {}, rows), asPublished.scores)).toBeLessThan(1e-4);
  for (const [i, name] of PUBLISHED.entries()) {
    const { gradients, train, scores } = await gradientsOf(adapters[i], { data });
    expect(train[0].examples.map(({ ids }) => [...ids])).toEqual(theirs[i].ids);
    await using stored = await TensorFiles.open(files[i]);
    const errors = { scores: relativeError(await scores(), theirs[i].scores), gradients: 0 };
    for (const [tensor, values] of gradients) {
      errors.gradients = Math.max(errors.gradients, relativeError(values, await stored.floats(tensor)));
    }
    await annotate(`${name}: ${JSON.stringify(errors)}`);
    expect(errors.scores, name).toBeLessThan(1e-4);
    expect(errors.gradients, name).toBeLessThan(2e-3);
  }
});

test("transformers and PEFT open every kind of encoder that is trained or merged here", async () => {
  const folders = [];
  for (const [name, tune] of [
    ["bert", "full"],
    ["roberta/adapter", "head"],
    ["xlm-roberta", "lora"],
    ["xlm-roberta", "full"],
    ["modernbert/adapter", "lora"],
    ["modernbert-cls", "full"],
    ["bert/adapter", "lora"],
  ]) {
    const options = { data: RANKED, tune, epochs: 3, learningRate: 0.01, holdOut: 0 };
    folders.push((await trainReward({ model: `test/fixtures/encoders/${name}`, out: dataFolder(), ...options })).out);
  }
  const merged = dataFolder();
  await merge({ model: folders.at(-1), out: merged });
  folders.push(merged);
  const theirs = await python("encoder_expected.py", RANKED, ...folders);
  for (const [i, folder] of folders.entries())
    expect(largestDifference(await scoresOf(folder), theirs[i].scores), `folder ${i}`).toBeLessThan(2e-5);
});

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { generate, loadScorer, trainReward } from "../../src/index.js";
import { trainingNeeds } from "../../src/reward/memory.js";
import { chooseKernel } from "../../src/tensor/kernel.js";
import { dataFile, dataFolder, jsonLines, refusal } from "../support/data-files.js";
import { RANKED, testStorage } from "../support/engine.js";
import { resized, withJson } from "../support/model-folders.js";
import { gradientsOf } from "../support/training.js";

const LLAMA = "test/fixtures/models/llama";
const longRows = () =>
  dataFile(
    "long.jsonl",
    jsonLines([{ prompt: "Go", responses: ["a ", "b ", "c "].map((word) => word.repeat(200)), scores: [1, 2, 3] }]),
  );

test("a model too large for memory is refused from its config, with the need and the remedy", async () => {
  const sizes = { hidden_size: 16384, intermediate_size: 65536, num_hidden_layers: 1000, head_dim: 128 };
  const [model, out] = [withJson(LLAMA, "config.json", sizes), dataFolder()];
  expect(await refusal(trainReward({ model, data: RANKED, out, tune: "full" }))).toMatch(
    /needs about [\d.]+ GiB[^]*--tune lora/,
  );
  expect(await refusal(loadScorer({ model, precision: "f32" }))).toMatch(/GiB for weights[^]*--precision q8/);
  expect(await refusal(generate({ model, prompt: "Hi" }))).toMatch(/GiB for weights[^]*smaller --model/);
  expect(existsSync(join(out, "run.json"))).toBe(false);
});

test("a model of Llama 3 8B's size fits the 12 GiB that a Mac with 16 offers", async () => {
  const model = withJson(LLAMA, "config.json", {
    ...{ hidden_size: 4096, intermediate_size: 14336, num_hidden_layers: 32, vocab_size: 128256 },
    ...{ num_attention_heads: 32, num_key_value_heads: 8, head_dim: 128, tie_word_embeddings: false },
  });
  // The weights are those of the tiny model, so a job that passes the memory check stops at them.
  expect(await refusal(loadScorer({ model, maxMemory: 12 }))).toContain("has the shape");
  // ggml rounds the output matrix from a whole copy in f32.
  const outcome = (await chooseKernel()).tuned ? "has the shape" : "GiB for weights";
  expect(await refusal(generate({ model, prompt: "Hi", maxMemory: 12 }))).toContain(outcome);
});

test("a tree too large is refused before the first step, and the flag that it names makes it fit", async () => {
  const model = await resized("llama", { num_hidden_layers: 12, intermediate_size: 512 });
  const options = { model, data: longRows(), out: dataFolder(), holdOut: 0, epochs: 1, maxMemory: 0.37 };
  expect(await refusal(trainReward(options))).toMatch(/for a tree of \d+ tokens[^]*Lower --max-tree-tokens/);
  expect((await trainReward({ ...options, maxTreeTokens: 500 })).steps).toBe(1);
});

test("a reply too long for memory is refused", async () => {
  const model = withJson(LLAMA, "config.json", { max_position_embeddings: 2 ** 24 });
  expect(await refusal(generate({ model, prompt: "Hi", maxNewTokens: 2 ** 23, maxMemory: 1 }))).toContain(
    "--max-new-tokens",
  );
});

test.each([
  ["llama", "lora", "q8", { num_hidden_layers: 12, intermediate_size: 192 }],
  ["qwen3", "lora", "bf16", { num_hidden_layers: 12, num_attention_heads: 8 }],
  ["qwen3", "full", "f32", { num_hidden_layers: 12 }],
  ["gpt2", "lora", "q8", { n_layer: 12, n_inner: 128 }],
  ["gpt2", "full", "f32", { n_layer: 12, n_inner: 128 }],
])(
  "the estimate for %s, %s, %s lies between the memory used and 2.5 times that",
  async (family, tune, precision, sizes) => {
    const storage = await testStorage();
    const { source, train, settings } = await gradientsOf(await resized(family, sizes), {
      data: longRows(),
      storage,
      tune,
      precision,
    });
    const estimate = trainingNeeds(source, settings, { train, heldOut: [] }).at(-1).bytes;
    expect(estimate / storage.device.scratchBytes).toBeGreaterThan(1);
    expect(estimate / storage.device.scratchBytes).toBeLessThan(2.5);
  },
);

test("memory is flat over 1,000 scoring calls, and over loading and closing", async () => {
  const { stdout } = await promisify(execFile)(process.execPath, ["--expose-gc", "test/commands/measure-memory.js"]);
  const { scoring, loading } = JSON.parse(stdout);
  // Leaking one graph's headers per call would cost over 100 MiB.
  expect(scoring).toBeLessThan(16);
  expect(loading).toBeLessThan(32);
});

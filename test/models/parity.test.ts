import { describe, expect, test } from "vitest";
import { range } from "../../src/base/numbers.js";
import { TensorFiles } from "../../src/formats/safetensors.js";
import { generate } from "../../src/index.js";
import { chooseKernel } from "../../src/tensor/kernel.js";
import {
  expectedOf,
  FAMILIES,
  largestDifference,
  logitsAt,
  rankedRows,
  scoresOf,
  testModel,
  testStorage,
} from "../support/engine.js";

const { tuned } = await chooseKernel();

describe.each(FAMILIES)("%s at f32", (family) => {
  const expected = expectedOf(family);
  const folder = `test/fixtures/models/${family}`;

  test.each(["auto", "ggml"])("gives transformers' logits, early and after 200 tokens (%s kernel)", async (kernel) => {
    await using tensors = await TensorFiles.open(`test/fixtures/expected/${family}.safetensors`);
    const model = await testModel(folder, { logits: true }, await testStorage({ kernel: await chooseKernel(kernel) }));
    const short = await logitsAt(model, expected.prompt_ids, range(expected.prompt_ids.length));
    const long = await logitsAt(model, expected.long_ids, [199]);
    expect(largestDifference(short, await tensors.floats("logits"))).toBeLessThan(1e-4);
    expect(largestDifference(long, await tensors.floats("long_logits"))).toBeLessThan(1e-4);
  });

  test("writes and streams transformers' greedy text", async () => {
    let streamed = "";
    const onProgress = (event) => (streamed += event.kind === "text" ? event.text : "");
    const options = { model: folder, prompt: expected.prompt, maxNewTokens: 24, temperature: 0, onProgress };
    const result = await generate({ ...options, precision: "f32" });
    expect(result).toEqual({ text: expected.greedy_text, tokenIds: expected.greedy_ids, finishReason: "length" });
    expect(streamed).toBe(expected.greedy_text);
  });

  test.each([2048, 100])("scores with PEFT's adapter as PEFT does, in trees of %i tokens", async (maxTreeTokens) => {
    const scores = await scoresOf(`test/fixtures/adapters/${family}`, { maxTreeTokens });
    expect(largestDifference(scores, expected.scores.flat())).toBeLessThan(1e-4);
  });
});

test.runIf(tuned).each(FAMILIES)("%s at q8 gives a row the same bits alone as among others", async (family) => {
  const [model, rows] = [`test/fixtures/adapters/${family}`, rankedRows()];
  const together = await scoresOf(model, { precision: "q8" }, rows);
  expect(await scoresOf(model, { precision: "q8", maxTreeTokens: 16 }, rows.toReversed())).toEqual(
    together.toReversed(),
  );
});

test("a classifier saved by transformers gives transformers' scores", async () => {
  const scores = await scoresOf("test/fixtures/classifiers/llama");
  expect(largestDifference(scores, expectedOf("llama-classifier").scores.flat())).toBeLessThan(1e-4);
});

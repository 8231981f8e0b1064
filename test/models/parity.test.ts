import { describe, expect, test } from "vitest";
import { range } from "../../src/base/numbers.js";
import { TensorFiles } from "../../src/formats/safetensors.js";
import { generate } from "../../src/index.js";
import { expectedOf, FAMILIES, largestDifference, logitsAt, scoresOf, testModel } from "../support/engine.js";

describe.each(FAMILIES)("%s at f32", (family) => {
  const expected = expectedOf(family);
  const folder = `test/fixtures/models/${family}`;

  test("gives transformers' logits, at every position of a prompt and after 200 tokens", async () => {
    await using tensors = await TensorFiles.open(`test/fixtures/expected/${family}.safetensors`);
    const model = await testModel(folder, { logits: true });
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

test("a classifier saved by transformers gives transformers' scores", async () => {
  const scores = await scoresOf("test/fixtures/classifiers/llama");
  expect(largestDifference(scores, expectedOf("llama-classifier").scores.flat())).toBeLessThan(1e-4);
});

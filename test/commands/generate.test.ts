import { expect, test } from "vitest";
import { generate, loadGenerator, loadScorer } from "../../src/index.js";
import { refusal } from "../support/data-files.js";
import { expectedOf, largestDifference } from "../support/engine.js";
import { withJson } from "../support/model-folders.js";

const model = "test/fixtures/models/llama";
const { prompt, greedy_ids: greedy } = expectedOf("llama");

test("a reply ends at any end token of generation_config.json, whose sampling settings are ignored", async () => {
  const config = { eos_token_id: [2, greedy[3]], do_sample: true, temperature: 5, repetition_penalty: 9 };
  const result = await generate({
    model: withJson(model, "generation_config.json", config),
    prompt,
    temperature: 0,
    precision: "f32",
  });
  expect(result).toMatchObject({ tokenIds: greedy.slice(0, 3), finishReason: "stop" });
});

test("a sample follows from the seed and its number, however many are drawn with it", async () => {
  await using generator = await loadGenerator({ model, precision: "f32" });
  const draw = async (samples, seed) =>
    (await generator.generate([prompt], { samples, seed, maxNewTokens: 12, temperature: 1 }))[0];
  const many = await draw(40, 1);
  expect(new Set(many.map(({ text }) => text)).size).toBeGreaterThan(30);
  expect(await draw(2, 1)).toEqual(many.slice(0, 2));
  expect(await draw(2, 2)).not.toEqual(many.slice(0, 2));
});

test("best-of ranks by the scores of the replies' text, with a reward model that has another vocabulary", async () => {
  const rewardModel = "test/fixtures/adapters/gpt2";
  const result = await generate({ model, prompt, bestOf: 6, rewardModel, maxNewTokens: 10, precision: "f32" });
  await using scorer = await loadScorer({ model: rewardModel, precision: "f32" });
  const scores = (await scorer.score(result.candidates.map(({ text }) => ({ prompt, response: text })))).map(
    ({ score }) => score,
  );
  expect(
    largestDifference(
      result.candidates.map(({ score }) => score),
      scores.toSorted((a, b) => b - a),
    ),
  ).toBeLessThan(1e-5);
  expect([scores.length, result.text]).toEqual([6, result.candidates[scores.indexOf(Math.max(...scores))].text]);
});

test("a reply stops at the model's last position, and a prompt that leaves no room is refused", async () => {
  const options = { model: "test/fixtures/models/gpt2", temperature: 0 };
  const { tokenIds, finishReason } = await generate({ ...options, prompt: "\u0001".repeat(509) });
  expect([tokenIds.length, finishReason]).toEqual([3, "length"]);
  expect(await refusal(generate({ ...options, prompt: "\u0001".repeat(512) }))).toContain("The prompt has 512 tokens");
});

test("best-of needs a reward model and a temperature", async () => {
  expect(await refusal(generate({ model, prompt, bestOf: 2 }))).toContain("--reward-model");
  expect(await refusal(generate({ model, prompt, bestOf: 2, rewardModel: model, temperature: 0 }))).toContain(
    "temperature",
  );
});

test("a signal stops generation, and the generator works afterwards", async () => {
  await using generator = await loadGenerator({ model, precision: "f32" });
  const stop = new AbortController();
  const options = { temperature: 0, maxNewTokens: 24 };
  await expect(
    generator.generate([prompt], { ...options, signal: stop.signal, onProgress: () => stop.abort() }),
  ).rejects.toThrow(/aborted/);
  expect((await generator.generate([prompt], options))[0][0].tokenIds).toEqual(greedy);
});

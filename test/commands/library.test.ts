import { expect, test } from "vitest";
import { inspect, loadScorer } from "../../src/index.js";
import { refusal } from "../support/data-files.js";
import { expectedOf, RANKED, readLines } from "../support/engine.js";

const options = { model: "test/fixtures/adapters/llama", precision: "f32" };

test("rank orders responses as PEFT's scores do", async () => {
  const [{ prompt, responses }] = readLines(RANKED);
  const [scores] = expectedOf("llama").scores;
  await using scorer = await loadScorer(options);
  const order = [...scores.keys()].sort((a, b) => scores[b] - scores[a]);
  expect(await scorer.rank(prompt, responses)).toMatchObject(
    order.map((index) => ({ index, response: responses[index] })),
  );
  expect(await scorer.rank(prompt, [])).toEqual([]);
});

test("scoring cleans end markers as training does, and flags what it cuts", async () => {
  await using scorer = await loadScorer(options);
  const responses = [
    "Blue.",
    "Blue.<|im_end|>\n",
    [{ role: "assistant", content: "Blue." }],
    "Blue. ".repeat(2000),
    "",
  ];
  const results = await scorer.score(responses.map((response) => ({ prompt: "Sky?", response })));
  expect(new Set(results.slice(0, 3).map(({ score }) => score)).size).toBe(1);
  expect(results.map(({ truncated }) => truncated)).toEqual([false, false, false, true, false]);
});

test("closing waits for a call under way, and later calls are refused", async () => {
  const scorer = await loadScorer(options);
  const pending = scorer.rank("Hi", ["Hello"]);
  await Promise.all([scorer.close(), scorer.close()]);
  expect(await pending).toHaveLength(1);
  expect(await refusal(scorer.rank("Hi", ["Hello"]))).toContain("closed");
});

test("bad arguments are named", async () => {
  expect(await refusal(loadScorer())).toContain("--model is required");
  expect(await refusal(loadScorer({ ...options, precission: "q8" }))).toContain('no option "precission"');
  expect(await refusal(loadScorer({ ...options, maxLength: 513 }))).toContain("limit of 512");
  await using scorer = await loadScorer(options);
  expect(
    await refusal(
      scorer.score([
        { prompt: "a", response: "b" },
        { prompt: "a", response: 3 },
      ]),
    ),
  ).toMatch(/row 2.*response/);
  expect(await refusal(scorer.score([null]))).toMatch(/row 1.*prompt/);
  expect(await refusal(scorer.score({ prompt: "a", response: "b" }))).toContain("a list of rows");
});

test.each([
  [RANKED, { kind: "preferences", prompts: 3, pairs: 9 }],
  ["test/fixtures/models/gpt2", { kind: "model", modelType: "gpt2", layers: 2, hiddenSize: 32 }],
  ["test/fixtures/adapters/qwen3/adapter_config.json", { kind: "adapter", modelType: "qwen3", loraRank: 4 }],
  [
    "test/fixtures/stored/v1/finished",
    { kind: "adapter", encoding: { format: "chat" }, run: { result: { steps: 30 } } },
  ],
  ["test/fixtures/stored/v1/finished/metrics.jsonl", { kind: "metrics", rows: 31, last: { split: "eval" } }],
  // Per layer, rank 4 times (32 + 96) + (32 + 32) + (32 + 64) + (64 + 32); then the head.
  ["test/fixtures/adapters/gpt2/adapter_model.safetensors", { kind: "tensors", parameters: 2 * 4 * 384 + 32 }],
])("inspect describes %s", async (path, expected) => {
  expect(await inspect({ path })).toMatchObject(expected);
});

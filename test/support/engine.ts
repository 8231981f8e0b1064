import { readFileSync } from "node:fs";
import { expect, onTestFinished } from "vitest";
import { Owned } from "../../src/base/owned.js";
import { loadScorer } from "../../src/index.js";
import { forwardTree, Layout } from "../../src/inference/forward.js";
import { Checkpoint } from "../../src/models/checkpoint.js";
import { Model } from "../../src/models/model.js";
import { openSource } from "../../src/models/source.js";
import { Device } from "../../src/tensor/device.js";
import { evaluate } from "../../src/tensor/run.js";
import { Storage } from "../../src/tensor/storage.js";

export const FAMILIES = ["gpt2", "llama", "llama3", "qwen2", "qwen3", "gemma2", "gemma3", "mistral"];
export const RANKED = "test/fixtures/ranked.jsonl";

export const expectedOf = (name) => JSON.parse(readFileSync(`test/fixtures/expected/${name}.json`, "utf8"));

export const readLines = (file) =>
  readFileSync(file, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

export const rankedRows = () =>
  readLines(RANKED).flatMap(({ prompt, responses }) => responses.map((response) => ({ prompt, response })));

/** Frees `resource` when the test ends. */
export function forThisTest(resource) {
  onTestFinished(() => resource[Symbol.asyncDispose]());
  return resource;
}

export async function testStorage(options = {}) {
  const owned = forThisTest(new Owned());
  return owned.add(new Storage(owned.add(await Device.open({ device: "cpu", ...options }))));
}

export async function testModel(name, options = {}, storage = undefined) {
  await using checkpoint = await Checkpoint.open(await openSource(name));
  return await Model.load(storage ?? (await testStorage()), checkpoint, { precision: "f32", ...options });
}

export function largestDifference(actual, expected) {
  expect(actual.length).toBe(expected.length);
  expect(expected.length).toBeGreaterThan(0);
  let worst = 0;
  for (let i = 0; i < expected.length; i++) worst = Math.max(worst, Math.abs(actual[i] - expected[i]));
  return worst;
}

export function cosine(a, b) {
  const dot = (x, y) => x.reduce((total, value, i) => total + value * y[i], 0);
  return dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));
}

export async function scoresOf(model, options = {}, rows = rankedRows()) {
  await using scorer = await loadScorer({ model, precision: "f32", ...options });
  return (await scorer.score(rows)).map(({ score }) => score);
}

export async function logitsAt(model, ids, keepRows) {
  const layout = new Layout([{ input: { ids: Int32Array.from(ids) } }], model.architecture);
  return (await evaluate(model.device, (g) => [model.logits(g, forwardTree(g, model, layout, { keepRows }))]))[0];
}

import { expect, test } from "vitest";
import { Owned } from "../../src/base/owned.js";
import { collectSteps, generate, merge, solve, trainPrm, worker } from "../../src/index.js";
import { startEngine } from "../../src/inference/engine.js";
import { loadStepPrm, openStepSource } from "../../src/steps/prm.js";
import { textOf } from "../support/collections.js";
import { dataFile, dataFolder, refusal } from "../support/data-files.js";
import { largestDifference } from "../support/engine.js";
import { python } from "../support/python.js";
import { testRedis } from "../support/redis.js";
import { localSteps, rowsFile, servedSteps, stepRows, TINY } from "../support/steps.js";

const ROWS = [
  { prompt: "What is 12 + 30? ", completions: ["yes", " 12 + 30 = 42.\n", "no"] },
  { prompt: "What is 12 + 30? ", completions: ["yes", "", "海 is 42."] },
];

async function probabilities(folder) {
  await using owned = new Owned();
  const options = { precision: "f32", device: "cpu", threads: 1, maxTreeTokens: 2048 };
  const score = await loadStepPrm(await startEngine(owned, options, {}), await openStepSource(folder, {}), options, {});
  return (
    await score(
      ROWS[0].prompt,
      ROWS.map(({ completions }) => completions),
      {},
    )
  ).flat();
}

test("transformers opens our PRMs with our scores, and we open TRL's and Qwen's with theirs", async () => {
  const options = { data: rowsFile(stepRows(4)), epochs: 2, learningRate: 5e-3, separator: "\n\n", precision: "f32" };
  const ours = [];
  for (const [family, tune] of [
    ["llama", "lora"],
    ["gpt2", "lora"],
    ["llama3", "full"],
    ["qwen3", "head"],
  ])
    ours.push((await trainPrm({ ...options, model: `test/fixtures/models/${family}`, tune, out: dataFolder() })).out);
  ours.push((await merge({ model: ours[0], out: dataFolder() })).out);

  const expected = await python("step_prms.py", dataFile("rows.json", JSON.stringify(ROWS)), dataFolder(), ...ours);
  expect(Object.keys(expected)).toHaveLength(9);
  for (const [folder, values] of Object.entries(expected)) {
    expect(Math.max(...values) - Math.min(...values), folder).toBeGreaterThan(0.01);
    expect(largestDifference(await probabilities(folder), values), folder).toBeLessThan(1e-4);
  }
  const model = Object.keys(expected).find((folder) => folder.endsWith("qwen-prm"));
  expect(await refusal(generate({ model, prompt: "Hi" }))).toMatch(/reward model/);
  expect(await refusal(trainPrm({ ...options, model, out: dataFolder() }))).toMatch(/two layers/);
  expect(await refusal(solve({ prm: model, model: TINY, question: "?", separator: " " }))).toMatch(/no --separator/);
});

test("a worker collects the steps that one process does, with a local model or a server", async () => {
  const { url: queue } = await testRedis();
  const local = localSteps(2);
  for (const task of [local, (await servedSteps()).task]) {
    const stop = new AbortController();
    const working = worker({ queue, model: task.model, endpoint: task.endpoint, signal: stop.signal }).catch(() => {});
    const queued = await collectSteps({ ...task, queue, out: dataFolder() }).finally(() => stop.abort());
    await working;
    const single = await collectSteps({ ...task, out: dataFolder() });
    expect(single.rollouts).toBeGreaterThan(0);
    expect(textOf(queued.out, "steps_000001.json")).toBe(textOf(single.out, "steps_000001.json"));
  }
});

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { range } from "../../src/base/numbers.js";
import { splitByPrompt } from "../../src/data/split.js";
import { trainReward } from "../../src/index.js";
import { BestWeights } from "../../src/training/best-weights.js";
import { dataFile, dataFolder, jsonLines } from "../support/data-files.js";
import { readLines, testStorage } from "../support/engine.js";

const rowsFile = (rows) => dataFile("rows.jsonl", jsonLines(rows));
const weightsIn = (out) => readFileSync(join(out, "adapter_model.safetensors"));
const logged = (out, split) =>
  readLines(join(out, "metrics.jsonl"))
    .filter((entry) => entry.split === split)
    .map(({ step, loss }) => [step, loss]);

test("the latest weights within a standard error of the lowest loss are kept, and three worse ones end the run", async () => {
  const storage = await testStorage();
  const weight = storage.zeros("f32", [1]);
  const best = new BestWeights(storage, new Map([["w", weight]]), 10);
  const keptAfter = (step, losses) => {
    weight.write(Float32Array.of(step));
    best.consider(step, losses);
    return [best.memo.step, best.isPast(step)];
  };
  expect(keptAfter(10, [2, 2, 2, 2])).toEqual([10, false]);
  expect(keptAfter(20, [1, 1, 1, 1])).toEqual([20, false]);
  // The excess is 1.4, 1.4, -0.6 and -0.6: its sum is 1.6, with a standard error of 1 · √4.
  expect(keptAfter(30, [2.4, 2.4, 0.4, 0.4])).toEqual([30, false]);
  // This is close to step 30, but 2.4 above the lowest.
  expect(keptAfter(40, [2.6, 2.6, 0.6, 0.6])).toEqual([30, false]);
  expect(keptAfter(50, [3, 3, 3, 3])).toEqual([30, false]);
  expect(keptAfter(60, [3, 3, 3, 3])).toEqual([30, true]);
  best.restore();
  expect([...weight.read()]).toEqual([30]);
});

const pairsOf = (prompts, isReversed) =>
  prompts.map((prompt) => {
    const [chosen, rejected] = isReversed(prompt) ? ["bbb", "aaa"] : ["aaa", "bbb"];
    return { prompt, chosen, rejected };
  });

/** The labels of the validation prompts contradict the others, so the longer a run trains, the worse it validates. */
function contradictoryPairs() {
  const groups = range(40, 100).map((i) => ({ prompt: `Q${i}`, joined: false }));
  const validation = splitByPrompt(groups, 0.5, 42).heldOut.map(({ prompt }) => prompt);
  return pairsOf(
    groups.map(({ prompt }) => prompt),
    (prompt) => validation.includes(prompt),
  );
}

const RUN = {
  model: "test/fixtures/models/llama",
  precision: "f32",
  encoding: "plain",
  threads: 1,
  learningRate: 2e-3,
  epochs: 8,
  batchSize: 5,
  validationShare: 0.5,
};

test("a run that gets worse stops early with earlier weights, which --eval-data has no part in choosing", async () => {
  const data = rowsFile(contradictoryPairs());
  const [rows, reversed] = [false, true].map((isReversed) => pairsOf(["Q998", "Q999"], () => isReversed));
  const result = await trainReward({ ...RUN, data, evalData: rowsFile(rows), out: dataFolder() });
  const other = await trainReward({ ...RUN, data, evalData: rowsFile(reversed), evalEvery: 5, out: dataFolder() });

  // There are 32 steps, and so 4 between validations.
  expect(result).toMatchObject({ validationPrompts: 20, trainPairs: 40, bestStep: 0, steps: 16 });
  expect(logged(result.out, "validation").map(([step]) => step)).toEqual([0, 4, 8, 12, 16]);
  expect(weightsIn(other.out)).toEqual(weightsIn(result.out));
  expect(other.accuracy).toBeCloseTo(1 - result.accuracy, 9);

  for (const stop of [0, 4, 9, 16]) {
    const [out, controller] = [dataFolder(), new AbortController()];
    const onProgress = ({ task, done }) => task === "Training" && done === stop && controller.abort();
    const options = { ...RUN, data, evalData: rowsFile(rows), out };
    await expect(trainReward({ ...options, onProgress, signal: controller.signal })).rejects.toThrow();
    expect(await trainReward({ ...options, resume: true })).toMatchObject({ bestStep: result.bestStep });
    expect(weightsIn(out)).toEqual(weightsIn(result.out));
    expect(logged(out, "validation")).toEqual(logged(result.out, "validation"));
  }
});

test("the head alone is validated on stored features, with the loss that the whole model gives", async () => {
  const data = rowsFile(
    pairsOf(
      range(40, 100).map((i) => `Q${i}`),
      () => false,
    ),
  );
  const firstValidation = async (tune) => {
    let passes = 0;
    const onProgress = ({ task, done }) => (passes += Number(task === "Scoring" && done === 0));
    const { out } = await trainReward({ ...RUN, data, tune, epochs: 1, holdOut: 0, onProgress, out: dataFolder() });
    return { passes, loss: logged(out, "validation")[0][1] };
  };
  const whole = await firstValidation("lora");
  expect(whole.passes).toBe(5);
  expect(await firstValidation("head")).toEqual({ passes: 0, loss: expect.closeTo(whole.loss, 5) });
});

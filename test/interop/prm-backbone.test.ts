import { expect, test } from "vitest";
import { largest } from "../../src/base/numbers.js";
import { trainPrm } from "../../src/commands/latent/train-prm.js";
import { loadHost } from "../../src/latent/prm/backbone.js";
import { openPrm } from "../../src/latent/prm/checkpoint.js";
import { logitsOf } from "../../src/latent/prm/model.js";
import { PrmTrainer } from "../../src/latent/prm/trainer.js";
import { labelsDiffer, toTree } from "../../src/latent/prm/trees.js";
import { agentChat } from "../../src/latent/prompts.js";
import { AGENTS } from "../../src/latent/types.js";
import { openSource } from "../../src/models/source.js";
import { AdamW } from "../../src/tensor/adamw.js";
import { plantedCollection, plantedQuestions } from "../latent/prm-data.js";
import { dataFile, dataFolder } from "../support/data-files.js";
import { forThisTest, largestDifference, testStorage } from "../support/engine.js";
import { python } from "../support/python.js";

test.for([
  ["llama", "bce"],
  ["qwen3", "listwise"],
])("PEFT opens a backbone on %s, and has its logits, its %s loss and its gradients", async ([family, loss]) => {
  const planted = { size: 32, steps: 2, count: 4 };
  const { out } = await trainPrm({
    ...{ data: await plantedCollection(planted), out: dataFolder(), threads: 1, epochs: 2, learningRate: 0.01 },
    ...{ architecture: "backbone", model: `test/fixtures/models/${family}`, precision: "f32" },
  });
  const storage = await testStorage({ threads: 1 });
  const loading = { precision: "f32", train: "adapter", availableBytes: 2 ** 32 };
  const host = await loadHost(storage, await openSource(`test/fixtures/models/${family}`), loading, {});
  const { model } = await openPrm(storage, out, {}, async () => host);
  const [predictor] = model.predictors;

  // Trees of two sizes, so that a mean over questions would differ from the mean over nodes or groups.
  const trees = [
    [2, 2, 2],
    [1, 1, 6],
  ].map((branching, i) => toTree(plantedQuestions({ ...planted, first: 100 + i, branching })[0]));
  const logits = [];
  const questions = [];
  for (const { asked, levels } of trees) {
    const groups = levels.filter((level) => loss === "bce" || labelsDiffer(level));
    logits.push(
      ...(await logitsOf(
        model,
        predictor,
        groups.flat().map(({ chain }) => chain),
        asked,
      )),
    );
    questions.push({ chats: AGENTS.map((agent) => agentChat(agent, asked, "sequential")), groups });
  }
  expect(questions.map(({ groups }) => groups.length)).toEqual(loss === "bce" ? [3, 3] : [expect.any(Number), 1]);
  const request = JSON.stringify({ loss, questions }, (_, value) =>
    value instanceof Float32Array ? [...value] : value,
  );
  const theirs = await python("prm_backbone.py", out, dataFile("request.json", request));
  expect(largestDifference(logits, theirs.logits)).toBeLessThan(1e-4);

  const settings = { loss, balance: false, dropout: 0, batchSize: 2, epochs: 1, patience: 1, seed: 1 };
  const trainer = new PrmTrainer(storage, model, { train: trees, validation: [] }, settings);
  forThisTest(await AdamW.create(storage.device, trainer.parameters));
  expect((await trainer.accumulate(0)).loss).toBeCloseTo(theirs.loss, 4);
  expect([...predictor.weights.keys()].sort()).toEqual(Object.keys(theirs.gradients).sort());
  for (const [name, { gradient }] of predictor.weights) {
    const expected = theirs.gradients[name];
    expect(largestDifference(gradient.read(), expected) / largest(expected.map(Math.abs)), name).toBeLessThan(1e-3);
  }
});

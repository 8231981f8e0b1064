import { describe, expect, test } from "vitest";
import { joinRows, splitRows } from "../../src/base/matrix.js";
import { camelKeys } from "../../src/base/names.js";
import { TensorFiles } from "../../src/formats/safetensors.js";
import { standardisation } from "../../src/latent/prm/inputs.js";
import { lossOf } from "../../src/latent/prm/loss.js";
import { buildModel, logitsOf } from "../../src/latent/prm/model.js";
import { PrmTrainer } from "../../src/latent/prm/trainer.js";
import { examplesOf, toTree } from "../../src/latent/prm/trees.js";
import { AdamW } from "../../src/tensor/adamw.js";
import { forThisTest, largestDifference, testStorage } from "../support/engine.js";

/** The model and the trees of test/reference/prm_expected.py, with its results. */
async function reference(input = "chain") {
  await using files = await TensorFiles.open("test/fixtures/expected/prm.safetensors");
  const stored = new Map();
  for (const name of files.entries.keys()) stored.set(name, await files.floats(name));
  const setup = camelKeys(JSON.parse(files.metadata.setup));
  const [mean, std] = [stored.get("input_mean"), stored.get("input_std")];

  const trees = setup.trees.map(([steps, rows], index) => {
    const nodes = [];
    for (const [id, values] of splitRows(stored.get(`latents/${index}`), steps * mean.length).entries()) {
      const [parentId, label] = rows[id];
      const agent = parentId === null ? 0 : nodes[parentId].agent + 1;
      nodes.push({ id, parentId, agent, label, score: 0.9, rollouts: [], latents: splitRows(values, mean.length) });
    }
    return toTree({ question: String(index), goldAnswer: "1", nodes });
  });
  const storage = await testStorage({ threads: 1 });
  const shape = { hiddenSize: mean.length, latentSteps: [3, 4], encoder: setup.shape };
  const model = buildModel(storage, shape, { input, mean, std }, ({ name }) => stored.get(name));
  return { storage, model, trees, stored, parameters: setup.parameters };
}

describe("against PyTorch's nn.TransformerEncoder", () => {
  test.each(["chain", "node"])(
    "--input %s gives its logits, for chains together, alone and in many passes",
    async (input) => {
      const { model, trees, stored } = await reference(input);
      const chains = examplesOf(trees).map(({ chain }) => chain);
      for (const [i, expected] of splitRows(stored.get(`logits/${input}`), chains.length).entries()) {
        const run = (some) => logitsOf(model, model.predictors[i], some);
        const repeated = (values) => Array.from({ length: 20 }, () => [...values]).flat();
        expect(largestDifference(await run(chains), expected)).toBeLessThan(1e-5);
        expect(
          largestDifference((await Promise.all(chains.map((chain) => run([chain])))).flat(), expected),
        ).toBeLessThan(1e-5);
        expect(largestDifference(await run(repeated(chains)), repeated(expected))).toBeLessThan(1e-5);
      }
    },
  );

  test.each(["bce", "mse", "pairwise", "listwise", "balanced bce", "balanced mse"])(
    "%s has its value and its gradients",
    async (name) => {
      const { storage, model, trees, stored, parameters } = await reference();
      const objective = { loss: name.split(" ").at(-1), balance: name.startsWith("balanced") };
      const settings = { ...objective, dropout: 0, batchSize: 2, epochs: 1, patience: 1, seed: 1 };
      const trainer = new PrmTrainer(storage, model, { train: trees, validation: [] }, settings);
      forThisTest(await AdamW.create(storage.device, trainer.parameters));
      const { transformerLoss, probeLoss } = await trainer.accumulate(0);
      expect(largestDifference([transformerLoss, probeLoss], stored.get(`loss/${name}`))).toBeLessThan(1e-5);

      const weights = new Map(model.predictors.flatMap((predictor) => [...predictor.weights]));
      expect([...weights.keys()].sort()).toEqual(parameters);
      const gradients = parameters.flatMap((parameter) => [...weights.get(parameter).gradient.read()]);
      expect(largestDifference(gradients, stored.get(`gradients/${name}`))).toBeLessThan(2e-6);
    },
  );
});

test.each([0, 0.3, 1])("a logit of 0 costs ln 2 for the label %d", (label) => {
  expect(lossOf({ loss: "bce" }, [0], [[label]]).loss).toBeCloseTo(0.6931, 4);
});

test("a pair that leads by 1 costs 0.3133", () => {
  expect(lossOf({ loss: "pairwise" }, [3, 2], [[1, 0]]).loss).toBeCloseTo(0.3133, 4);
});

test.each(["bce", "pairwise", "listwise"])("%s: a miss by 1000 costs 1000 instead of overflowing", (loss) => {
  const logits = loss === "bce" ? [-1000, 1000] : [0, 1000];
  expect(lossOf({ loss }, logits, [[1, 0]]).loss).toBe(1000);
});

test("a coordinate that never varies is not divided by zero", () => {
  const { mean, std } = standardisation([Float32Array.of(1, 5), Float32Array.of(5, 5)]);
  expect([...joinRows([mean, std])]).toEqual([3, 5, 2, Math.fround(0.01)]);
});

import { join } from "node:path";
import { expect, test } from "vitest";
import { largest } from "../../src/base/numbers.js";
import { loadFeedback } from "../../src/data/load.js";
import { TensorFiles } from "../../src/formats/safetensors.js";
import { accumulateDpo, batchSizeOf, dpoLoss } from "../../src/policy/dpo.js";
import { encodeGroupsWith } from "../../src/reward/encoded-groups.js";
import { encodeResponse, responseLogProbs } from "../../src/reward/implicit/replies.js";
import { AdamW } from "../../src/tensor/adamw.js";
import { expectedOf, largestDifference, RANKED, testStorage } from "../support/engine.js";
import { editTensors, withJson } from "../support/model-folders.js";
import { loadPolicy, stepsOf, tiny, trained } from "./policy-runs.js";

const TRL = expectedOf("dpo");
const objectiveOf = ({ loss_type, beta, sft_weight }) => ({ lossType: loss_type, beta, sftWeight: sft_weight });

/** The fixture's adapter without its score head. */
async function adapted(name) {
  const changes = { task_type: "CAUSAL_LM", modules_to_save: null };
  const folder = withJson(`test/fixtures/adapters/${name}`, "adapter_config.json", changes);
  await editTensors(join(folder, "adapter_model.safetensors"), (own) => delete own["base_model.model.score.weight"]);
  return folder;
}

const CASES = TRL.gradients.flatMap((own, index) =>
  [2048, 40].map((maxTreeTokens) => ({ ...own, index, maxTreeTokens })),
);

test.for(CASES)(
  "$loss_type on $model with $tune has TRL's loss and gradients, in trees of $maxTreeTokens tokens",
  async ({ model, tune, maxTreeTokens, index, ...own }, { annotate }) => {
    const storage = await testStorage({ threads: 1 });
    const policy = await loadPolicy(await adapted(model), { tune, maxTreeTokens }, storage);
    const start = await loadPolicy(tiny(model), {}, storage);
    const encode = (example) => encodeResponse(policy.source, { think: false, maxLength: 512 }, example);
    const groups = await encodeGroupsWith(encode, (await loadFeedback(RANKED)).groups, {});
    const reference = new Map();
    for (const group of groups) reference.set(group, await responseLogProbs(start.at(1), group.examples, {}, ""));

    await using _ = await AdamW.create(storage.device, policy.parameters);
    const { loss } = await accumulateDpo(policy.at(1), groups, (group) => reference.get(group), objectiveOf(own), {});
    await using theirs = await TensorFiles.open("test/fixtures/expected/dpo.safetensors");
    const errors = [];
    for (const { name, bytes } of (policy.language.adapter ?? policy.language.model).tensors((p) =>
      p.gradient.read(),
    )) {
      if (name.includes(".h.1.")) continue;
      const expected = await theirs.floats(`${index}/${name}`);
      errors.push(
        largestDifference(new Float32Array((await bytes()).buffer), expected) / largest(expected.map(Math.abs)),
      );
    }
    const worst = { loss: Math.abs(loss / own.loss - 1), gradient: largest(errors) };
    await annotate(JSON.stringify(worst));
    expect(errors.length).toBe([...theirs.entries.keys()].filter((name) => name.startsWith(`${index}/`)).length);
    expect(worst.loss).toBeLessThan(1e-4);
    expect(worst.gradient).toBeLessThan(1e-3);
  },
);

test.each(TRL.curves)("a run from an adapter with $tune follows DPOTrainer step by step", async (own) => {
  const schedule = { epochs: own.losses.length, batchSize: 100, learningRate: own.learning_rate, holdOut: 0 };
  const start = { method: "dpo", model: await adapted(own.model), tune: own.tune, data: RANKED };
  const steps = stepsOf(await trained({ ...start, ...schedule, ...objectiveOf(own) }));
  expect(steps.map(({ loss }) => loss)).toEqual(own.losses.map((loss) => expect.closeTo(loss, 4)));
  expect(steps.map((step) => step.gradient_norm)).toEqual(own.gradient_norms.map((norm) => expect.closeTo(norm, 3)));
});

test.each([
  ["sigmoid", Math.log(2)],
  ["ipo", 1],
])("with %s, a pair that leads by exactly its margin costs what a tie without one does", (lossType, cost) => {
  const group = { pairs: [{ chosen: 0, rejected: 1, margin: 1.5 }], examples: [{ tokens: 1 }, { tokens: 1 }] };
  const objective = { lossType, beta: 0.5, sftWeight: 0 };
  expect(dpoLoss(group, [-1, -6], [-3, -5], objective, batchSizeOf([group])).loss).toBeCloseTo(cost, 12);
});

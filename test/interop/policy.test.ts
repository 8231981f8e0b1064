import { join } from "node:path";
import { expect, test } from "vitest";
import { largest } from "../../src/base/numbers.js";
import { resolveModel } from "../../src/formats/hub/index.js";
import { TensorFiles } from "../../src/formats/safetensors.js";
import { loadGenerator, merge } from "../../src/index.js";
import { encodeReply } from "../../src/inference/reply-format.js";
import { encodeLiterally } from "../../src/policy/encoding.js";
import { accumulateGrpo } from "../../src/policy/grpo.js";
import { rollOut } from "../../src/policy/rollouts.js";
import { accumulateWeighted } from "../../src/policy/weighted-trainer.js";
import { rowWeights, WEIGHTINGS } from "../../src/policy/weighting.js";
import { AdamW } from "../../src/tensor/adamw.js";
import { loadPolicy, rowsFile, tiny, trained } from "../policy/policy-runs.js";
import { dataFile, dataFolder } from "../support/data-files.js";
import { largestDifference, testStorage } from "../support/engine.js";
import { python } from "../support/python.js";

const ROWS = [
  { prompt: "What colour is the sea?", response: "The sea is blue.", score: 5 },
  { prompt: "What colour is the sea?", response: "The sea is dry, as a rule.", score: 1 },
  { prompt: "Tea?", response: "Heat the water.", score: 4 },
  { prompt: "Tea?", response: "No", score: 2 },
];
const REWARDS = [
  [1, 2, 3, 6],
  [1, 1, 1, 1],
];

async function prepare(name, tune) {
  const base = tiny(name);
  const { out: folder } = await trained({
    model: base,
    data: rowsFile(ROWS),
    tune,
    epochs: 5,
    learningRate: tune === "lora" ? 1e-2 : 3e-3,
  });
  const storage = await testStorage({ threads: 1 });
  const [policy, start] = [await loadPolicy(folder, { tune }, storage), await loadPolicy(base, {}, storage)];
  const prompts = await Promise.all(
    [ROWS[0], ROWS[2]].map(({ prompt }) => policy.language.encodePrompt(prompt, false)),
  );
  const rollouts = await rollOut(
    policy.language,
    prompts,
    { samples: 4, temperature: 0.8, maxNewTokens: 12, seed: 1, occasion: 0 },
    {},
  );
  const groups = rollouts.map((own, i) => ({
    prompt: [...prompts[i]],
    replies: own.map(({ sequence }) => [...sequence.targets]),
    rewards: REWARDS[i],
  }));
  const merged = tune === "lora" ? (await merge({ model: folder, out: dataFolder() })).out : undefined;
  return { storage, policy, start, rollouts, given: { folder, base, merged, rows: ROWS, groups } };
}

async function accumulate(method, { policy, start, rollouts }) {
  if (method === "grpo")
    return accumulateGrpo({ policy: policy.at(0.8), reference: start.at(0.8), klWeight: 0.5 }, rollouts, REWARDS, {});
  const [weighting, encode, padId] =
    method === "literal" ? ["script", encodeLiterally, policy.source.endId] : [method, encodeReply];
  const weights = rowWeights([ROWS.map(({ score }) => score)], { weighting, baseline: "global", beta: 1 });
  const batch = ROWS.map(async ({ prompt, response, score }, i) => ({
    score,
    weight: weights[i],
    sequence: await encode(policy.source, prompt, response, false),
  }));
  return accumulateWeighted(policy.at(1), await Promise.all(batch), { weighting, padId }, {});
}

test("PyTorch opens our adapters, whole and merged policies, and finds the same loss and gradients by each method", async ({
  annotate,
}) => {
  const cases = [];
  for (const name of ["gpt2", "llama", "llama3", "qwen3"])
    for (const tune of ["lora", "full"]) cases.push(await prepare(name, tune));
  const losses = await python(
    "policy_expected.py",
    dataFile("cases.json", JSON.stringify(cases.map(({ given }) => given))),
  );

  const worst = { loss: 0, relativeGradient: 0 };
  for (const [index, own] of cases.entries()) {
    const { storage, policy, given } = own;
    for (const method of [...WEIGHTINGS, "literal", "grpo"]) {
      await using _ = await AdamW.create(storage.device, policy.parameters);
      worst.loss = Math.max(worst.loss, Math.abs((await accumulate(method, own)).loss - losses[index][method]));
      await using theirs = await TensorFiles.open(join(given.folder, `${method}.expected`));
      const ours = (policy.language.adapter ?? policy.language.model).tensors(({ gradient }) => gradient.read());
      expect(ours.map(({ name }) => name).sort()).toEqual([...theirs.entries.keys()].sort());
      for (const { name, bytes } of ours) {
        const expected = await theirs.floats(name);
        const error =
          largestDifference(new Float32Array((await bytes()).buffer), expected) / largest(expected.map(Math.abs));
        expect(error, `${given.base} ${method} ${name}`).toBeLessThan(1e-3);
        worst.relativeGradient = Math.max(worst.relativeGradient, error);
      }
    }
  }
  await annotate(JSON.stringify(worst));
  expect(worst.loss).toBeLessThan(1e-4);
});

const PROMPTS = [
  "The capital of France is",
  "Once upon a time, there was",
  "To make a cup of tea, you first",
  "Q: How many legs has a cat?\nA:",
  "The best thing about winter is",
  "def add(a, b):",
  "Scientists announced on Monday that",
  "Thanks for reading, and see you next",
  "Follow us on Twitter for more updates",
  "Copyright 2016. All rights",
];

test("beam search on published GPT-2 gives the tokens of transformers", async () => {
  const [{ path }, maxNewTokens, widths] = [await resolveModel("openai-community/gpt2"), 20, [2, 5]];
  const theirs = await python("beams.py", path, maxNewTokens, widths.join(), ...PROMPTS);
  await using generator = await loadGenerator({ model: path, precision: "f32" });
  for (const [index, beams] of widths.entries()) {
    const ours = (await generator.generate(PROMPTS, { beams, maxNewTokens })).flat();
    expect(ours.map(({ tokenIds }) => tokenIds)).toEqual(theirs[index]);
    expect(new Set(ours.map(({ finishReason }) => finishReason)).size).toBe(2);
  }
});

// Times one job from standard input on the built package. Usage: ours.ts PRECISION DEVICE
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { range } from "../dist/base/numbers.js";
import { Random } from "../dist/base/random.js";
import { resolveFlags } from "../dist/commands/latent/collect.js";
import { decode } from "../dist/inference/decode.js";
import { LanguageModel } from "../dist/inference/language-model.js";
import { prefill } from "../dist/inference/prefill.js";
import { TreeCache } from "../dist/inference/tree-cache.js";
import { attemptQuestion } from "../dist/latent/collect.js";
import { collectingOf } from "../dist/latent/collect-settings.js";
import { loadLatentModel } from "../dist/latent/latent-model.js";
import { Checkpoint } from "../dist/models/checkpoint.js";
import { openEncoderSource, openTextEmbedder } from "../dist/models/encoders/open.js";
import { openSource } from "../dist/models/source.js";
import { newHead } from "../dist/reward/head.js";
import { chooseEncoding, openRewardModelSource } from "../dist/reward/load.js";
import { scoreExamples } from "../dist/reward/model.js";
import { RewardTrainer } from "../dist/reward/trainer.js";
import { AdamW } from "../dist/tensor/adamw.js";
import { Device } from "../dist/tensor/device.js";
import { freezeMatrix, linear, type Precision } from "../dist/tensor/linear.js";
import { evaluate } from "../dist/tensor/run.js";
import { Storage } from "../dist/tensor/storage.js";
import { takeStep } from "../dist/training/loop.js";
import { type Group, type Job, report, timed } from "./jobs.js";

const job = JSON.parse(readFileSync(0, "utf8")) as Job;
const precision = process.argv[2] as Precision;
const loading = { precision, availableBytes: Infinity };
await using device = await Device.open({ device: process.argv[3], threads: job.threads });
await using storage = new Storage(device);

async function product({ rows, count }: Job<"product">): Promise<number[]> {
  const [inputs, outputs, random] = [1024, 3072, new Random(1)];
  const draw = (height: number): Float32Array => new Float32Array(height * inputs).map(() => random.normal());
  const weight = await freezeMatrix(
    storage,
    { values: draw(outputs), inputs, outputs, transposed: false },
    precision,
    false,
  );
  const x = storage.hold("f32", [inputs, rows], draw(rows));
  return timed(
    job.repeats,
    () =>
      evaluate(device, (g) =>
        range(count)
          .map(() => linear(g, x, weight))
          .slice(-1),
      ),
    1,
  );
}

const encoded = ({ sequences, pairs }: Group) => ({
  prompt: "",
  joined: false,
  responses: sequences.map(() => ""),
  pairs: pairs.map((pair) => ({ ...pair, margin: 0 })),
  ratings: [],
  examples: sequences.map((ids) => ({
    ids: Int32Array.from(ids),
    read: [ids.length - 1, ids.length] as [number, number],
    truncated: false,
  })),
});

async function loadTrainer(
  model: string,
  prompts: Group[],
  settings: { tune: "lora" | "head"; batchSize: number; epochs: number },
) {
  const source = await openRewardModelSource(model);
  await using checkpoint = await Checkpoint.open(source);
  const head = newHead(source.architecture.hiddenSize, 1);
  return await RewardTrainer.load(
    storage,
    { source, checkpoint, head, encoding: chooseEncoding(source, head) },
    { train: prompts.map(encoded), heldOut: [] },
    { ...settings, precision, loraRank: 8, loraAlpha: 16, centreWeight: 0, maxTreeTokens: 2048, seed: 1 },
  );
}

async function score({ model, prompts }: Job<"score">): Promise<number[]> {
  // A whole model with no adapter, as the peer's is.
  const { reward } = await loadTrainer(model, prompts, { tune: "head", batchSize: 1, epochs: 1 });
  const { examples } = encoded(prompts[0]!);
  await scoreExamples(reward, examples.slice(0, 1));
  return timed(job.repeats, () => scoreExamples(reward, examples));
}

async function train({ model, prompts, batchSize, warmUps }: Job<"train">): Promise<number[]> {
  const trainer = await loadTrainer(model, prompts, { tune: "lora", batchSize, epochs: 1 });
  await using optimiser = await AdamW.create(device, trainer.parameters);
  const settings = { learningRate: 1e-4, warmupRatio: 0, weightDecay: 0, maxGradNorm: 1 };
  return await timed(
    job.repeats,
    async () => {
      for (const step of range(trainer.steps)) await takeStep(trainer, optimiser, step, settings);
    },
    warmUps,
  );
}

async function decodeOne({ model: name, newTokens }: Job<"decode">): Promise<number[]> {
  const { model } = await LanguageModel.load(storage, await openSource(name), loading, {});
  return timed(job.repeats, async () => {
    await using cache = new TreeCache(model);
    const [tip] = await prefill(cache, [undefined], Int32Array.of(100), { logits: true });
    const start = { node: tip!.node, logits: tip!.logits!, random: new Random(1), maxNewTokens: newTokens };
    const [text] = await decode(cache, [start], { rule: { temperature: 0, topP: 1, topK: 0 }, stopIds: new Set() });
    assert.equal(text!.tokenIds.length, newTokens);
  });
}

async function latent({
  model: name,
  prompts,
  paths,
  steps,
  newTokens,
  temperature,
  topP,
}: Job<"latent">): Promise<number[]> {
  const loaded = await loadLatentModel(
    storage,
    await openSource(name),
    { ...loading, latentSpaceRealign: false, latentFeedback: "hidden", latentSteps: steps },
    {},
  );
  // The job's ids take the place of the agents' prompts, and no token ends an answer.
  let asked = 0;
  const encode = async (): Promise<Int32Array> => Int32Array.from(prompts[asked++ % prompts.length]!);
  const tokenizer = Object.assign(Object.create(loaded.language.tokenizer), { encode });
  const language = new LanguageModel(loaded.language.model, undefined, tokenizer, { stopIds: new Set() }, Infinity);
  const shape = { numPaths: paths, latentSteps: steps, prmDisablePruning: true, generateBs: paths };
  const settings = collectingOf(resolveFlags({ model: name, ...shape, maxNewTokens: newTokens, temperature, topP })[0]);
  return timed(job.repeats, async (index) => {
    const { nodes } = await attemptQuestion(
      { ...loaded, language },
      { index, question: "", kind: "number" },
      settings,
      {},
    );
    assert.equal(nodes.length, (prompts.length - 1) * paths);
    assert.equal(nodes.flatMap(({ rollouts }) => rollouts).filter(({ truncated }) => truncated).length, paths);
  });
}

let vectors: Float32Array[] | undefined;

async function encode({ model, texts }: Job<"encode">): Promise<number[]> {
  const source = await openEncoderSource(model, {});
  const embedder = await openTextEmbedder(source, { precision, storageFor: async () => storage }, {});
  await embedder.embed(texts.slice(0, 32), {});
  return timed(job.repeats, async () => {
    vectors = [];
    for (let at = 0; at < texts.length; at += embedder.batchSize)
      vectors.push(...(await embedder.embed(texts.slice(at, at + embedder.batchSize), {})));
  });
}

const contestant = { product, score, train, latent, encode, decode: decodeOne }[job.kind];
const seconds = await contestant(job as never);
report({
  seconds,
  vectors,
  using: device.isCpu ? `${device.kernel.tuned?.name ?? "ggml"} kernel` : device.description,
});

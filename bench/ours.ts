// Times one job from standard input on the built package. Usage: ours.ts PRECISION DEVICE
import { readFileSync } from "node:fs";
import { Checkpoint } from "../dist/models/checkpoint.js";
import { newHead } from "../dist/reward/head.js";
import { chooseEncoding, openRewardSource } from "../dist/reward/load.js";
import { scoreExamples } from "../dist/reward/model.js";
import { RewardTrainer } from "../dist/reward/trainer.js";
import { AdamW } from "../dist/tensor/adamw.js";
import { Device } from "../dist/tensor/device.js";
import type { Precision } from "../dist/tensor/linear.js";
import { Storage } from "../dist/tensor/storage.js";
import { takeStep } from "../dist/training/loop.js";
import type { Job, Timing } from "./workloads.js";

const job = JSON.parse(readFileSync(0, "utf8")) as Job;
const precision = process.argv[2] as Precision;
const trains = job.name === "train-pairs";

const train = job.prompts.map(({ prompt, responses }) => ({
  prompt: "",
  joined: false,
  responses: responses.map(() => ""),
  pairs: [{ chosen: 0, rejected: 1, margin: 0 }],
  ratings: [],
  examples: responses.map((response) => {
    const ids = Int32Array.from([...prompt, ...response]);
    return { ids, read: [ids.length - 1, ids.length] as [number, number], truncated: false };
  }),
}));

await using device = await Device.open({ device: process.argv[3] ?? "cpu", threads: job.threads });
await using storage = new Storage(device);
const source = await openRewardSource(job.model);
await using checkpoint = await Checkpoint.open(source);
const head = newHead(source.architecture.hiddenSize, 1);
const trainer = await RewardTrainer.load(
  storage,
  { source, checkpoint, head, encoding: chooseEncoding(source, head) },
  { train, heldOut: [] },
  {
    // Scoring is timed on a whole model with no adapter, as the peer's is.
    tune: trains ? "lora" : "head",
    precision,
    loraRank: 8,
    loraAlpha: 16,
    batchSize: train.length,
    epochs: job.repeats + 1,
    centreWeight: 0,
    maxTreeTokens: 2048,
    seed: 1,
  },
);
await using optimiser = await AdamW.create(device, trainer.parameters);

const seconds: number[] = [];
for (let step = 0; step <= job.repeats; step++) {
  const started = performance.now();
  if (trains)
    await takeStep(trainer, optimiser, step, { learningRate: 1e-4, warmupRatio: 0, weightDecay: 0, maxGradNorm: 1 });
  else await scoreExamples(trainer.reward, train[0]!.examples);
  seconds.push((performance.now() - started) / 1000);
}

const timing: Timing = {
  seconds: seconds.slice(1),
  peak_mb: process.resourceUsage().maxRSS / 1024,
  using: device.isCpu ? `${(precision === "q8" && device.kernel.tuned?.name) || "ggml"} kernel` : device.description,
};
console.log(JSON.stringify(timing));

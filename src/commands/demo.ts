import { fileURLToPath } from "node:url";
import { z } from "zod";
import { type Call, note } from "../base/progress.js";
import { generate, type GenerateResult } from "./generate.js";
import { DEFAULT_MODEL, engineOptions, name, outputOptions, parseOptions, seed } from "./options.js";
import { trainReward, type TrainRewardResult } from "./train-reward.js";

export const DemoOptions = z.strictObject({
  model: name.default(DEFAULT_MODEL).describe("Language model to train on and to sample from"),
  prompt: name.default("How can I keep fresh herbs from wilting?").describe("The new prompt to answer"),
  ...outputOptions,
  out: outputOptions.out.default("runs/demo").describe("Folder for the reward model; a finished one is used again"),
  seed,
  ...engineOptions,
});
export type DemoOptions = z.input<typeof DemoOptions> & Call;

export interface DemoResult {
  training: TrainRewardResult;
  prompt: string;
  /** Best first. */
  candidates: NonNullable<GenerateResult["candidates"]>;
}

const example = (file: string): string => fileURLToPath(new URL(`../../examples/demo/${file}`, import.meta.url));

/** Trains a reward model on the bundled pairs, and ranks sampled answers to a new prompt with it. */
export async function demo(given: DemoOptions = {}): Promise<DemoResult> {
  const [{ prompt, out, overwrite, ...shared }, call] = parseOptions(DemoOptions, given);
  note(call, "1. Train a reward model on the bundled, model-labelled pairs.");
  const training = await trainReward({
    ...shared,
    ...call,
    data: example("train.jsonl"),
    evalData: example("held-out.jsonl"),
    out,
    overwrite,
    resume: !overwrite,
    // The default rate is meant for thousands of steps, and this run has twenty.
    learningRate: 1e-3,
  });
  note(call, "2. Sample answers to a new prompt, and rank them.");
  const sampling = { bestOf: 4, temperature: 1, maxNewTokens: 48 };
  const { candidates } = await generate({ ...shared, ...call, ...sampling, prompt, rewardModel: out });
  return { training, prompt, candidates: candidates! };
}

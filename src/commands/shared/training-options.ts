// The options that the trainers of text models share.
import { z } from "zod";
import { count, model, seed, sharedSettings, toggle, under } from "../../base/options.js";
import type { Settings } from "../../runs/settings.js";
import { DEFAULT_MODEL, encodingOptions, engineOptions, loopOptions, outputOptions, treeOptions } from "./options.js";

export const epochs = count.max(100_000);
export const learningRate = z.number().positive().optional();

export const holdOutOption = under("Data", {
  holdOut: z.number().min(0).lt(1).default(0.1).describe("Share of the prompts held out for evaluation"),
});

export const validationShare = z
  .number()
  .min(0)
  .lt(1)
  .optional()
  .describe("Share of the training prompts that choose the best weights; by default 0.1, or 0 on little data");

export const loraOptions = under("LoRA", {
  loraRank: count.max(1024).default(8).describe("Rank of a new LoRA adapter"),
  loraAlpha: z.number().positive().default(16).describe("Alpha of a new LoRA adapter, whose scale is alpha / rank"),
});

export const klWeight = z
  .number()
  .min(0)
  .default(0.001)
  .describe("Weight of the KL penalty that keeps the policy near its starting weights");

export const startingModel = model
  .default(DEFAULT_MODEL)
  .describe("Language model or reward model to start from: a folder or a hub name");

/** What every command that trains a text reward model takes, after its model and its data. */
export const rewardRunOptions = {
  ...outputOptions,
  ...holdOutOption,
  ...under("Data", { truncate: toggle.describe("Cut over-long training rows instead of dropping them") }),
  ...under("Training", {
    tune: z
      .enum(["lora", "full", "head"])
      .default("lora")
      .describe("Weights to train: a LoRA adapter, all of them, or the score head alone"),
    centreWeight: z.number().min(0).default(0).describe("Weight of the loss term that pulls scores towards zero"),
    seed,
  }),
  ...loraOptions,
  ...loopOptions,
  ...encodingOptions,
  ...treeOptions,
  ...engineOptions,
};

/** Picks what a resumed run must share, leaving out the options that play no part in it. */
export const sharedWithout =
  (schema: z.ZodObject, unused: readonly string[]) =>
  (settings: object): Settings =>
    Object.fromEntries(Object.entries(sharedSettings(schema, settings)).filter(([key]) => !unused.includes(key)));

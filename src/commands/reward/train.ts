import { z } from "zod";
import { quickChecks } from "../../audit/quick.js";
import { count, file, name, mayChange, parseOptions, sharedSettings, under } from "../../base/options.js";
import type { Call } from "../../base/progress.js";
import { SHORTCUTS } from "../../reward/debias/index.js";
import { type FeedbackRunResult, trainOnFeedback } from "../../reward/train.js";
import { defineCommand } from "../shared/command.js";
import { feedbackData, feedbackOptions } from "../shared/feedback.js";
import { epochs, learningRate, rewardRunOptions, startingModel, validationShare } from "../shared/training-options.js";
import { afterTraining } from "../shared/typed-options.js";
import { closingLines, trainingLines } from "./summaries.js";

export const TrainRewardOptions = z.strictObject({
  // A run records fingerprints of these.
  ...mayChange({
    model: startingModel,
    data: feedbackData,
    evalData: file.optional().describe("Preferences or ratings to evaluate on, in place of held-out prompts"),
  }),
  debias: z
    .union([name, z.array(name)])
    .transform((given) => [...new Set([given].flat().flatMap((list) => list.split(/\s*,\s*/)))].sort())
    .pipe(z.array(z.enum(SHORTCUTS)))
    .default([])
    .meta({ value: SHORTCUTS.join("|"), repeatable: true })
    .describe(
      "Shortcut to keep out of the score: length, or edits such as filler and Markdown; give both with a comma",
    ),
  ...feedbackOptions,
  ...under("Data", { validationShare }),
  ...under("Training", {
    epochs: epochs
      .optional()
      .describe(
        "Most passes over the data; by default 2, up to 5 on little data, and 1 on much or with --learning-rate",
      ),
    batchSize: count
      .optional()
      .describe("Number of pairs or ratings in a step, which takes whole prompts; by default it fits the data"),
    learningRate: learningRate.describe(
      "Peak learning rate; by default 1e-3 (lora or head), 1e-4 (lora on a trained reward model) or 1e-5 (full)",
    ),
  }),
  ...rewardRunOptions,
  ...under("Optimiser", {
    maxGradNorm: z
      .number()
      .min(0)
      .optional()
      .describe("Norm that gradients are clipped to, or 0 for none; by default 1, or 10 with --debias length"),
  }),
});
export type TrainRewardOptions = z.input<typeof TrainRewardOptions> & Call;

export type TrainRewardResult = FeedbackRunResult;

export async function trainReward(given: TrainRewardOptions): Promise<TrainRewardResult> {
  const [options, call] = parseOptions(TrainRewardOptions, given);
  const result = await trainOnFeedback(
    options,
    { shared: (settings) => sharedSettings(TrainRewardOptions, settings), check: quickChecks },
    call,
  );
  return { ...result, findings: await afterTraining(result, given) };
}

export const command = defineCommand({
  options: TrainRewardOptions,
  example: "--data pairs.jsonl --out runs/reward",
  run: trainReward,
  summary: (result) => [...trainingLines(result), ...closingLines(result, " --eval-data TEST_FILE")].join("\n"),
});

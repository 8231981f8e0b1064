import { z } from "zod";
import { quickChecks } from "../../audit/quick.js";
import { count, file, mayChange, parseOptions, sharedSettings, under } from "../../base/options.js";
import type { Call } from "../../base/progress.js";
import type { RewardRunResult } from "../../reward/run.js";
import { trainOnFeedback } from "../../reward/train.js";
import { defineCommand } from "../shared/command.js";
import { feedbackData, feedbackOptions } from "../shared/feedback.js";
import { epochs, learningRate, rewardRunOptions, startingModel } from "../shared/training-options.js";
import { afterTraining } from "../shared/typed-options.js";
import { closingLines, trainingLines } from "./summaries.js";

export const TrainRewardOptions = z.strictObject({
  // A run records fingerprints of these.
  ...mayChange({
    model: startingModel,
    data: feedbackData,
    evalData: file.optional().describe("Preferences or ratings to evaluate on, in place of held-out prompts"),
  }),
  ...feedbackOptions,
  ...under("Training", {
    epochs: epochs
      .optional()
      .describe("Number of passes over the data; by default 1, or up to 5 for LoRA on little data"),
    batchSize: count.default(8).describe("Number of pairs or ratings in a step; a step always takes whole prompts"),
    learningRate: learningRate.describe(
      "Peak learning rate; by default 1e-4 (lora), 1e-3 (lora on little data, or head) or 1e-5 (full)",
    ),
  }),
  ...rewardRunOptions,
});
export type TrainRewardOptions = z.input<typeof TrainRewardOptions> & Call;

export type TrainRewardResult = RewardRunResult;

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

import { z } from "zod";
import { file, parseOptions } from "../../base/options.js";
import { Owned } from "../../base/owned.js";
import { type Call, note } from "../../base/progress.js";
import { startEngine } from "../../inference/engine.js";
import { keptBaselines } from "../../reward/baselines/store.js";
import { encodeGroups } from "../../reward/encoded-groups.js";
import { readFeedback, readingFor } from "../../reward/feedback.js";
import { openRewardModelSource } from "../../reward/load.js";
import { evaluateScores, type Evaluation, fitBaselines } from "../../reward/metrics.js";
import { openReward, warnOfCuts } from "../../reward/open.js";
import { scoreGroups } from "../../reward/trainer.js";
import { defineCommand } from "../shared/command.js";
import { feedbackData, feedbackOptions } from "../shared/feedback.js";
import { checkpointOptions } from "../shared/scorer-options.js";
import { evaluationSummary } from "./summaries.js";

export const EvalRewardOptions = z.strictObject({
  data: feedbackData,
  trainData: file.optional().describe("Data to fit the word-count baseline and the length rule on"),
  ...feedbackOptions,
  ...checkpointOptions,
});
export type EvalRewardOptions = z.input<typeof EvalRewardOptions> & Call;

export interface EvalRewardResult extends Evaluation {
  /** Responses that were over the length limit, and were cut. */
  truncatedResponses: number;
}

export async function evalReward(given: EvalRewardOptions): Promise<EvalRewardResult> {
  const [options, call] = parseOptions(EvalRewardOptions, given);
  const source = await openRewardModelSource(options.model, call);
  const feedback = await readFeedback(options.data, "test", readingFor(source, options), call);
  const baselines = options.trainData
    ? fitBaselines(await readFeedback(options.trainData, "train", readingFor(source, options), call))
    : source.card
      ? await keptBaselines(source.card)
      : {};
  if (!baselines.wordCounts) note(call, "For a word-count baseline, give --train-data.");
  await using owned = new Owned();
  const reward = await openReward(await startEngine(owned, options, call), source, options, call);
  const groups = await encodeGroups(reward.tokenizer, reward.encoding, feedback, call);
  const truncatedResponses = warnOfCuts(
    call,
    groups.flatMap(({ examples }) => examples),
  );
  return { ...evaluateScores(groups, await scoreGroups(reward, groups, call), baselines), truncatedResponses };
}

export const command = defineCommand({
  options: EvalRewardOptions,
  example: "--model runs/reward --data test.jsonl",
  run: evalReward,
  summary: evaluationSummary,
});

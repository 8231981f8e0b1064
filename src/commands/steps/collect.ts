import { z } from "zod";
import { mayChange, name, parseOptions, seed, sharedSettings, under } from "../../base/options.js";
import type { Call } from "../../base/progress.js";
import { counted, duration } from "../../base/words.js";
import { columnMap } from "../../formats/rows/field-names.js";
import { loadProblems } from "../../grading/tasks.js";
import { stepFacts } from "../../report/collection-facts.js";
import { attemptOptions, type CollectStepsResult, runStepCollection } from "../../steps/collect.js";
import { writingOptions } from "../../steps/writers.js";
import { taskOptions } from "../latent/options.js";
import { defineCommand } from "../shared/command.js";
import { factLine } from "../shared/layout.js";
import { endpointOptions, engineOptions, jobOptions, outputOptions, queueOptions } from "../shared/options.js";
import { roleOptions, rowOptions } from "../shared/options.js";

const { difficulty, ...questionOptions } = taskOptions;

export const CollectStepsOptions = z.strictObject({
  // A job records what identifies its model, never an address.
  ...mayChange(roleOptions("model")),
  ...questionOptions,
  ...outputOptions,
  ...under("Data", {
    split: name.optional().describe("Split of the data set; train by default"),
    difficulty,
    ...rowOptions,
  }),
  ...under("Sampling", { ...attemptOptions, ...writingOptions, seed }),
  ...jobOptions,
  ...queueOptions,
  ...engineOptions,
  ...endpointOptions,
});
export type CollectStepsOptions = z.input<typeof CollectStepsOptions> & Call;

/** Samples solutions, and labels each step by the share of rollouts from it that end right. */
export async function collectSteps(given: CollectStepsOptions): Promise<CollectStepsResult> {
  const [options, call] = parseOptions(CollectStepsOptions, given);
  const reading = { ...options, ...call, preferTrain: true, columns: columnMap(options.column) };
  const { problems, split } = await loadProblems(reading);
  return runStepCollection(problems, options, sharedSettings(CollectStepsOptions, { ...options, split }), call);
}

function summary(result: CollectStepsResult): string {
  const { failures, out, seconds } = result;
  return [
    ...stepFacts(result).map(factLine),
    ...(failures.length > 0 ? [`Left out ${counted(failures.length, "question")}. Run again to try once more.`] : []),
    `Saved to ${out} in ${duration(seconds)}.`,
  ].join("\n");
}

export const command = defineCommand({
  options: CollectStepsOptions,
  example: "--model HuggingFaceTB/SmolLM2-135M-Instruct --task arithmetic --max-samples 400 --out output/steps",
  run: collectSteps,
  summary,
});

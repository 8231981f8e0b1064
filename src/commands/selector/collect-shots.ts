import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { file, folder, toggle, under } from "../../base/options.js";
import { duration } from "../../base/words.js";
import { verdictLines } from "../../selector/evaluation/validation.js";
import { BeamStageOptions, RewardStageOptions } from "../../selector/options.js";
import { type CollectShotsResult, runPipeline } from "../../selector/pipeline/collect.js";
import { closingLines } from "../../selector/pipeline/log.js";
import { defineCommand } from "../shared/command.js";
import { queueOptions } from "../shared/options.js";
import { parseTemperatures, temperatureList } from "../shared/temperatures.js";
import { itemOptions, parseWithAnswerer, type SessionCall, sessionOptions, unfinishedSummary } from "./options.js";

export const CollectShotsOptions = z.strictObject({
  ...itemOptions,
  ...BeamStageOptions.shape,
  ...RewardStageOptions.shape,
  ...under("Candidate sequences", {
    temperatures: temperatureList
      .default([1, 1.3])
      .describe("Temperatures at which candidates are sampled; 1,1.3 by default"),
    beamData: file.optional().describe("Beam file to take the queries and pools from; made in --out by default"),
    selector: folder
      .optional()
      .describe("Selector that proposes the candidates; by default one is trained on the beam data"),
  }),
  ...under("RL file", {
    noStrictEval: toggle.describe(
      "Grade questions outside the evaluation files by their own answers, and keep failed calls",
    ),
  }),
  ...sessionOptions,
  ...queueOptions,
});
export type CollectShotsOptions = z.input<typeof CollectShotsOptions> & SessionCall;

/** Makes the embeddings, the beam data and the supervised selector that are lacking, and then the RL file. */
export async function collectShots(given: CollectShotsOptions): Promise<CollectShotsResult> {
  const [{ noStrictEval, ...options }, call] = parseWithAnswerer(CollectShotsOptions, given);
  if (given.strictEval && noStrictEval) throw new InputError("Give --strict-eval or --no-strict-eval, not both.");
  const temperatures = parseTemperatures("temperatures", options.temperatures);
  return await runPipeline({ ...options, temperatures, strictEval: options.strictEval && !noStrictEval }, given, call);
}

function summary({ file, validation, rl, modelCalls, seconds }: CollectShotsResult): string {
  if (!rl) return unfinishedSummary(modelCalls);
  return [...verdictLines(validation), ...closingLines(rl), `RL data: ${file}`, `Took ${duration(seconds)}.`].join(
    "\n",
  );
}

export const command = defineCommand({
  options: CollectShotsOptions,
  example: "--train_ques_path questions.json --train_ann_path annotations.json --images images --strict_eval",
  aliases: { model: ["vqaModel"], suffix: ["outputSuffix"], selector: ["sftCkpt"] },
  run: collectShots,
  summary,
});

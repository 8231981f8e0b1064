import { z } from "zod";
import { duration } from "../../base/words.js";
import { BeamStageOptions } from "../../selector/options.js";
import { type CollectShotBeamsResult, runBeamStage } from "../../selector/pipeline/beam-stage.js";
import { defineCommand } from "../shared/command.js";
import { queueOptions } from "../shared/options.js";
import { itemOptions, parseWithAnswerer, type SessionCall, sessionOptions, unfinishedSummary } from "./options.js";

export const CollectShotBeamsOptions = z.strictObject({
  ...itemOptions,
  ...BeamStageOptions.shape,
  ...sessionOptions,
  ...queueOptions,
});
export type CollectShotBeamsOptions = z.input<typeof CollectShotBeamsOptions> & SessionCall;

export async function collectShotBeams(given: CollectShotBeamsOptions): Promise<CollectShotBeamsResult> {
  const [options, call] = parseWithAnswerer(CollectShotBeamsOptions, given);
  return await runBeamStage(options, given, call);
}

function summary({ file, queries, failures, modelCalls, seconds }: CollectShotBeamsResult): string {
  if (file === null) return unfinishedSummary(modelCalls);
  return [
    `Beam data: ${file} (queries: ${queries})`,
    ...(failures.length > 0 ? [`Left out: ${failures.length}. Run again to try them once more.`] : []),
    `Took ${duration(seconds)}.`,
  ].join("\n");
}

export const command = defineCommand({
  options: CollectShotBeamsOptions,
  example: "--data train.csv --sample-num 100 --out results/intents",
  aliases: { model: ["vqaModel"] },
  run: collectShotBeams,
  summary,
});

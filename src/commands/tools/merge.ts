import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { folder, model, parseOptions } from "../../base/options.js";
import type { Call } from "../../base/progress.js";
import { OutputFolder } from "../../runs/output-folder.js";
import { RESPONSES_JOB } from "../../critic/collection-files.js";
import { RESPONSE_SHARDS } from "../../critic/shard-layout.js";
import { findShards, mergeCollections } from "../../jobs/shards.js";
import { LATENT_SHARDS } from "../../latent/files/shard-layout.js";
import { holdsShots, mergeShotShards } from "../../selector/files/merge-shards.js";
import { LATENT_JOB } from "../../latent/queue-job.js";
import { counted } from "../../base/words.js";
import { mergeAdapter } from "../../policy/merge-adapter.js";
import { STEP_SHARDS, STEPS_JOB } from "../../steps/files.js";
import { defineCommand } from "../shared/command.js";
import { outputOptions } from "../shared/options.js";

export const MergeOptions = z.strictObject({
  model: model.optional().describe("LoRA adapter of a reward model or a language model: a folder or a hub name"),
  shards: z
    .array(folder)
    .meta({ value: "folder" })
    .default([])
    .describe("Output folder of one shard of a collect command, or a folder of those; may be repeated"),
  ...outputOptions,
});
export type MergeOptions = z.input<typeof MergeOptions> & Call;

export interface MergeResult {
  out: string;
  /** After merging shards: the items that `out` holds. */
  items?: number;
}

/** Makes a whole model of an adapter, or one collection of shards. */
export async function merge(given: MergeOptions): Promise<MergeResult> {
  const [{ model, shards, ...output }, call] = parseOptions(MergeOptions, given);
  if (shards.length > 0) {
    if (model !== undefined) throw new InputError("Give --model or --shards, not both.");
    return { out: output.out, items: await mergeShards(shards, output, call) };
  }
  if (model === undefined)
    throw new InputError("--model is required, or else --shards.", "Name an adapter, or the folders of a collection.");
  await mergeAdapter({ model, ...output }, call);
  return { out: output.out };
}

/** Gives the number of items that `out` then holds. The shards are only read. */
async function mergeShards(paths: string[], options: { out: string; overwrite: boolean }, call: Call): Promise<number> {
  const shards = await findShards(paths, holdsShots, options);
  await using out = await OutputFolder.open(options.out, paths);
  if (shards.every(holdsShots)) return await mergeShotShards(shards, options, call);
  const layouts = new Map([
    [LATENT_JOB, LATENT_SHARDS],
    [RESPONSES_JOB, RESPONSE_SHARDS],
    [STEPS_JOB, STEP_SHARDS],
  ]);
  return await mergeCollections(shards, out, layouts, options.overwrite, call);
}

export const command = defineCommand({
  options: MergeOptions,
  example: "--model runs/reward --out runs/merged",
  run: merge,
  summary: ({ out, items }) => `Saved ${items === undefined ? "" : `${counted(items, "item")} `}to ${out}`,
});

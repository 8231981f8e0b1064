import { z } from "zod";
import { count, folder, hidden, mayChange, model, name, parseOptions } from "../../base/options.js";
import { sharedSettings, toggle, under, withFallbacks } from "../../base/options.js";
import { type Call, warn } from "../../base/progress.js";
import { counted, duration } from "../../base/words.js";
import { columnMap } from "../../formats/rows/field-names.js";
import type { Grader } from "../../grading/answers.js";
import { loadProblems } from "../../grading/tasks.js";
import { QueueAddress } from "../../jobs/queue/address.js";
import { METHODS } from "../../latent/collect.js";
import { collectingOf, presetName, PRESETS, presetValues, reviewSettings } from "../../latent/collect-settings.js";
import { type CollectLatentResult, runCollection } from "../../latent/collection-job.js";
import { answerOptions, LATENT_TREE, thinkingOptions } from "../../latent/options.js";
import { CONSISTENCY_METRICS } from "../../latent/path-score.js";
import { PRUNING_STRATEGIES } from "../../latent/pruning.js";
import { statisticsFacts } from "../../report/collection-facts.js";
import { defineCommand } from "../shared/command.js";
import { factLine } from "../shared/layout.js";
import { engineOptions, jobOptions, outputOptions, queueOptions, rowOptions } from "../shared/options.js";
import { perLevel, takeGrader, taskOptions } from "./options.js";

const share = z.number().min(0).max(1);

/** The scripts of LatentMAS pass these. They have no effect, because siblings always share their prompt. */
const ignoredOptions = hidden(mayChange({ enableBranching: toggle, branchThreshold: share.default(0.5) }));

export const CollectLatentOptions = z.strictObject({
  model: model.describe("Language model: a folder or a hub name"),
  task: taskOptions.task,
  branching: perLevel
    .optional()
    .describe("Tree shape: planners, critics per planner and refiners per critic, such as 4,2,2"),
  data: taskOptions.data,
  maxSamples: taskOptions.maxSamples,
  ...mayChange({
    collectPrmData: toggle.describe(
      "Collect for training a PRM: use the train split, take the prm preset unless options shape the tree, and warn of what spoils labels",
    ),
    out: folder
      .optional()
      .describe("Folder to write to; output/prm_data with --collect-prm-data, or else output/TASK_METHOD"),
  }),
  overwrite: outputOptions.overwrite,
  ...under("Data", {
    split: name.optional().describe("Split of the data set; test by default, or train with --collect-prm-data"),
    difficulty: taskOptions.difficulty,
    ...rowOptions,
  }),
  ...under(LATENT_TREE, {
    method: z
      .enum(METHODS)
      .default("latent_mas_multipath")
      .describe("Reasoning method: a tree of latent paths, one latent path with no noise, or text alone"),
    ...mayChange({
      configPreset: z
        .enum(Object.keys(PRESETS) as (keyof typeof PRESETS)[])
        .optional()
        .describe(
          "Set of defaults for the tree and its sampling: prm is our recipe for PRM data, and the others range from 3 paths of 5 steps (fast) to 15 paths of 20 (quality)",
        ),
    }),
    numPaths: count.default(5).describe("Number of nodes at each level, without --branching"),
    numParentPaths: count.optional().describe("Number of a level's best nodes that get children; all by default"),
  }),
  ...thinkingOptions,
  ...answerOptions,
  ...under("Pruning and merging", {
    latentConsistencyMetric: z
      .enum(CONSISTENCY_METRICS)
      .default("cosine")
      .describe("Similarity measure between nodes, for the heuristic path score"),
    pruningStrategy: z
      .enum(PRUNING_STRATEGIES)
      .optional()
      .describe(
        "Nodes that each level keeps: the best --topk-k (topk), the better half (adaptive), good ones that differ (diversity), or the best within 10,000 latent steps (budget); adaptive by default, but none with --branching",
      ),
    topkK: count.default(3).describe("Number of nodes that topk and diversity pruning keep"),
    mergeThreshold: share.default(0.9).describe("Cosine similarity from which critic nodes are merged"),
    // A job records the strategy and the threshold that these resolve to.
    ...mayChange({
      enableMerging: toggle.describe("Merge critic nodes whose last hidden states are similar"),
      prmDisablePruning: toggle.describe("Prune no nodes, whatever a preset says"),
      prmDisableMerging: toggle.describe("Merge no nodes, whatever a preset says"),
    }),
  }),
  ...jobOptions,
  ...queueOptions,
  ...engineOptions,
  ...ignoredOptions,
});
export type CollectLatentOptions = Omit<z.input<typeof CollectLatentOptions>, keyof typeof ignoredOptions> &
  Call & {
    /** Replaces the built-in grader. If it throws, that answer has no label. */
    grader?: Grader;
  };
type CollectFlags = z.output<typeof CollectLatentOptions> & { out: string };

/** A given option wins over the preset, and that over the default. */
export function resolveFlags(given: Omit<CollectLatentOptions, "grader">): [CollectFlags, Call] {
  const named = { ...given, configPreset: presetName({ ...given }, { ...given }) } as typeof given;
  const [flags, call] = parseOptions(CollectLatentOptions, withFallbacks(named, presetValues(named)));
  if (flags.branching && (given.numPaths ?? given.numParentPaths) !== undefined) {
    warn(call, "--branching sets the tree's shape, so --num-paths and --num-parent-paths have no effect.");
  }
  const out = flags.out ?? `output/${flags.collectPrmData ? "prm_data" : `${flags.task}_${flags.method}`}`;
  return [{ ...flags, out }, call];
}

export async function collectLatent(given: CollectLatentOptions): Promise<CollectLatentResult> {
  const [rest, grader] = takeGrader(given);
  // The flags are stored, and the queue's address may hold a password.
  const [{ queue: url, ...flags }, call] = resolveFlags(rest);
  const queue = QueueAddress.optional(url);
  const settings = collectingOf(flags);
  reviewSettings(settings, flags.collectPrmData, call);
  const reading = { ...flags, ...call, preferTrain: flags.collectPrmData, columns: columnMap(flags.column) };
  const { problems, split } = await loadProblems(reading);
  const options = { ...flags, split };
  const shared = sharedSettings(CollectLatentOptions, options);
  return runCollection({ options, settings, shared, problems, queue, grader }, call);
}

function summary({ statistics, failures, out, seconds }: CollectLatentResult): string {
  return [
    ...statisticsFacts(statistics).map(factLine),
    ...(failures.length > 0 ? [`Left out ${counted(failures.length, "question")}; the warnings say why.`] : []),
    `Saved to ${out} in ${duration(seconds)}.`,
  ].join("\n");
}

export const command = defineCommand({
  options: CollectLatentOptions,
  example: "--model HuggingFaceTB/SmolLM2-135M-Instruct --task arithmetic --max-samples 400 --collect-prm-data",
  aliases: { model: ["modelName"], out: ["prmOutputDir"], promptMode: ["prompt"] },
  run: collectLatent,
  summary,
});

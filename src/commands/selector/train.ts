import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { flagName } from "../../base/names.js";
import { count, file, folder, mayChange, seed, sharedSettings, toggle, under } from "../../base/options.js";
import { counted, duration } from "../../base/words.js";
import { checkWritable } from "../../formats/files.js";
import { verdictLines } from "../../selector/evaluation/validation.js";
import { MAX_SELECTOR_WIDTH } from "../../selector/model/config.js";
import { encoderOptions, poolOptions, VALIDATION_QUERIES, validationQueries } from "../../selector/options.js";
import { countedQueries } from "../../selector/pipeline/session.js";
import { RERANKER_RL_DEFAULTS, RL_DEFAULTS } from "../../selector/training/reinforce.js";
import { DEFAULT_REWARD, REWARD_FORMULAS, REWARD_MODES } from "../../selector/training/rewards.js";
import { RERANKER_DEFAULTS, SUPERVISED_DEFAULTS } from "../../selector/training/supervised.js";
import {
  type RewardTrainingSettings,
  trainFromBeamFile,
  trainFromRlFile,
  type TrainSelectorResult,
} from "../../selector/training/train.js";
import { SAMPLERS } from "../../selector/types.js";
import { defineCommand } from "../shared/command.js";
import { loopOptions, outputOptions } from "../shared/options.js";
import { answererOptions, itemOptions, parseWithAnswerer, type SessionCall } from "./options.js";

const share = z.number().min(0).lt(1);
const positive = z.number().positive();
const epochs = z.int().min(0).max(100_000);
const [SUPERVISED, RL, REWARD] = [SUPERVISED_DEFAULTS, RL_DEFAULTS, DEFAULT_REWARD];
const byStage = (key: "validationShare" | "dropout" | "weightDecay"): string =>
  `${SUPERVISED[key]} with --beam-data, ${RL[key]} with --rl-data`;

const RERANKER = { ...RERANKER_DEFAULTS, ...RERANKER_RL_DEFAULTS };
const byNetwork = (what: string, key: keyof typeof RERANKER): string =>
  `${what}; ${RERANKER[key]} for a reranker, ${{ ...SUPERVISED, ...RL }[key]} for a pointer network`;

const supervisedOptions = under("Supervised training (--beam-data)", {
  width: count.max(MAX_SELECTOR_WIDTH).optional().describe(byNetwork("Hidden size", "width")),
  epochs: epochs.min(1).optional().describe(byNetwork("Number of passes over the beam data", "epochs")),
  learningRate: positive.optional().describe(byNetwork("Peak learning rate", "learningRate")),
  batchSize: count.optional().describe(byNetwork("Number of example sequences in a step", "batchSize")),
  warmupRatio: loopOptions.warmupRatio
    .unwrap()
    .default(SUPERVISED.warmupRatio)
    .describe(loopOptions.warmupRatio.description!),
  // A run records the pool rule that these resolve to.
  ...mayChange({
    ...poolOptions,
    sampler: z.enum(SAMPLERS).optional().describe("Sampler of each query's pool; the beam file's by default"),
  }),
});

const rlOptions = under("RL training (--rl-data)", {
  rewardMode: z
    .enum(REWARD_MODES)
    .meta({ value: "mode" })
    .default(REWARD.rewardMode)
    .describe(`Formula of a candidate's reward: ${REWARD_FORMULAS}`),
  hardWeight: z.number().default(REWARD.hardWeight).describe("Weight of correctness in the reward"),
  softWeight: z
    .number()
    .default(REWARD.softWeight)
    .describe("Weight of the accuracy, or of vqa_gt_prob, in the reward"),
  relevanceWeight: z
    .number()
    .default(REWARD.relevanceWeight)
    .describe("Weight of a wrong answer's relevance in the reward"),
  includeFallback: toggle.describe("Also train on candidates that the fallback rule graded"),
  requirePositiveQuery: toggle.describe("Keep only the queries that some candidate gets right"),
  rceEpochs: epochs.default(RL.rceEpochs).describe("Number of epochs of reward-weighted cross-entropy (RCE)"),
  rceLearningRate: positive.optional().describe(byNetwork("Learning rate of RCE", "rceLearningRate")),
  startTemperature: positive.default(RL.startTemperature).describe("Temperature of RCE's weights at its first step"),
  endTemperature: positive.default(RL.endTemperature).describe("Temperature of RCE's weights at its last step"),
  labelSmoothing: share.default(RL.labelSmoothing).describe("Share of RCE's target that is spread over the pool"),
  rawRewards: toggle.describe("Weight RCE by raw rewards, not by their z-scores"),
  grpoEpochs: epochs.default(RL.grpoEpochs).describe("Number of epochs of GRPO, after RCE"),
  grpoLearningRate: positive.optional().describe(byNetwork("Learning rate of GRPO", "grpoLearningRate")),
  clip: positive.lt(1).default(RL.clip).describe("Clip range of GRPO's probability ratio"),
  klWeight: z.number().min(0.001).max(10).default(RL.klWeight).describe("Initial weight of GRPO's adaptive KL penalty"),
  freezeBackbone: toggle.describe(
    "In GRPO, train only a reranker's linear term, or a pointer network's attention and norm",
  ),
  maxGradNorm: loopOptions.maxGradNorm,
  maxPool: count.min(2).default(1024).describe("Largest pool of a query, for an RL file that stores no pools"),
});

export const TrainSelectorOptions = z.strictObject({
  // A run records fingerprints of its data, its encoder and its starting selector.
  ...mayChange({
    beamData: file.optional().describe("Beam file to train a supervised selector on"),
    rlData: file.optional().describe("RL file whose rewards train --selector further"),
    selector: folder
      .optional()
      .describe("Selector to start from; by default the one that `collect shots` left beside --rl-data"),
    ...itemOptions,
    ...encoderOptions,
  }),
  ...outputOptions,
  seed,
  ...supervisedOptions,
  ...rlOptions,
  ...under("Training", {
    validationShare: share
      .optional()
      .describe(`Share of the queries held out to measure the loss; ${byStage("validationShare")}`),
    dropout: share.optional().describe(`Dropout before a pointer network's cosine scores; ${byStage("dropout")}`),
    attentionDropout: share.default(RL.attentionDropout).describe("Dropout of a pointer network's attention weights"),
    weightDecay: z
      .number()
      .min(0)
      .optional()
      .describe(`AdamW weight decay; ${byStage("weightDecay")}`),
  }),
  resume: loopOptions.resume,
  saveEvery: loopOptions.saveEvery,
  ...mayChange({
    validationQueries: validationQueries
      .optional()
      .describe(`${validationQueries.description}; as in collection, or ${VALIDATION_QUERIES}`),
    ...answererOptions,
  }),
});
export type TrainSelectorOptions = z.input<typeof TrainSelectorOptions> & SessionCall;

export async function trainSelector(given: TrainSelectorOptions): Promise<TrainSelectorResult> {
  const [options, call] = parseWithAnswerer(TrainSelectorOptions, given);
  const { beamData, rlData } = options;
  if ((beamData === undefined) === (rlData === undefined)) {
    const remedy = "--beam-data trains a supervised selector, and --rl-data trains one further.";
    throw new InputError("Give either --beam-data or --rl-data.", remedy);
  }
  // An option of the other stage would be ignored, so it is refused.
  const [others, needed] = beamData
    ? [[...Object.keys(rlOptions), "selector"], "--rl-data"]
    : [Object.keys(supervisedOptions), "--beam-data"];
  const unused = others.find((key) => given[key as keyof typeof given] !== undefined);
  if (unused) throw new InputError(`${flagName(unused)} does nothing without ${needed}.`, "Leave it out.");
  if (options.rceEpochs === 0 && options.grpoEpochs === 0)
    throw new InputError("With no epochs of RCE and none of GRPO, there is nothing to train.");
  await checkWritable(options.out);

  const shared = Object.entries(sharedSettings(TrainSelectorOptions, options));
  const own = Object.fromEntries(shared.filter(([key, value]) => value !== null && !others.includes(key)));
  if (beamData) return trainFromBeamFile(beamData, own, options, given, call);
  return trainFromRlFile(rlData!, own as unknown as RewardTrainingSettings, options, given, call);
}

/** A bootstrap of fewer values gives an interval that is far too narrow. */
const FEWEST_FOR_INTERVAL = 10;

type Stage<Name> = Extract<TrainSelectorResult, { stage: Name }>;

const decimal = (value: number): string => value.toFixed(3);
const signed = (value: number): string => `${value > 0 ? "+" : ""}${decimal(value)}`;

function supervisedLines({ heldOutLosses: losses, bestEpoch, heldOutQueries }: Stage<"supervised">): string[] {
  if (losses.length === 0) return [];
  const change = `${decimal(losses[0]!)} untrained, ${decimal(losses[bestEpoch]!)} after epoch ${bestEpoch}`;
  return [`Loss on ${countedQueries(heldOutQueries)} held out: ${change}.`];
}

function rlLines({ skipped, heldOut, heldOutQueries, gain }: Stage<"rl">): string[] {
  const left = [
    skipped.flatQueries > 0 && `${countedQueries(skipped.flatQueries)} with no difference in reward`,
    skipped.queriesWithoutPositive > 0 && `${countedQueries(skipped.queriesWithoutPositive)} with no right answer`,
    skipped.failedCandidates > 0 && counted(skipped.failedCandidates, "failed candidate"),
    skipped.fallbackCandidates > 0 && counted(skipped.fallbackCandidates, "fallback candidate"),
  ].filter(Boolean);
  const lines = left.length > 0 ? [`Left out: ${left.join(", ")}.`] : [];
  if (heldOut.length === 0) return [...lines, "No query was held out, so nothing shows whether training helped."];
  const row = (name: string, loss: string, reward: string): string => `${name.padEnd(24)}${loss.padEnd(9)}${reward}`;
  lines.push("", row(`${countedQueries(heldOutQueries)} held out`, "Loss", "Expected reward"));
  for (const at of heldOut) lines.push(row(at.checkpoint, decimal(at.loss), decimal(at.expectedReward)));
  if (!gain) return [...lines, ""];
  if (heldOutQueries < FEWEST_FOR_INTERVAL)
    return [...lines, "", `Change in expected reward: ${signed(gain.value)}, on too few queries to show a gain.`];
  const [low, high] = gain.interval;
  const verdict = low > 0 ? "Training raised it." : high < 0 ? "Training lowered it." : "This does not show a gain.";
  const interval = `95% interval ${signed(low)} to ${signed(high)}`;
  return [...lines, "", `Change in expected reward: ${signed(gain.value)} (${interval}). ${verdict}`];
}

export function selectorTrainingSummary(result: TrainSelectorResult): string {
  return [
    `Trained on ${countedQueries(result.trainQueries)}: ${counted(result.steps, "step")} in ${duration(result.trainSeconds)}.`,
    ...(result.stage === "rl" ? rlLines(result) : supervisedLines(result)),
    ...verdictLines(result.validation),
    `Saved to ${result.out}`,
    "To measure its lead over retrieval on held-out queries, run `rewardtree eval selector`.",
  ].join("\n");
}

export const command = defineCommand({
  options: TrainSelectorOptions,
  example: "--rl-data rl_data.json --selector runs/v2 --out runs/v3",
  run: trainSelector,
  summary: selectorTrainingSummary,
});

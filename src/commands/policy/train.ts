import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { flagName } from "../../base/names.js";
import { count, file, mayChange, model, parseOptions, seed, under, withFallbacks } from "../../base/options.js";
import type { Call } from "../../base/progress.js";
import { samplingOptions } from "../../inference/sampling-options.js";
import type { Scorer } from "../../inference/types.js";
import { openPolicySource } from "../../policy/policy.js";
import type { RewardFunction } from "../../policy/reward-source.js";
import { scorerName } from "../../reward/scorers/name.js";
import { defineCommand } from "../shared/command.js";
import { checkNeeds } from "../shared/needs.js";
import {
  DEFAULT_MODEL,
  endpointOptions,
  engineOptions,
  loopOptions,
  outputOptions,
  roleOptions,
  rowOptions,
  treeOptions,
} from "../shared/options.js";
import { correctionOption, judgeOptions, protocolOption } from "../shared/scorer-options.js";
import { epochs, holdOutOption, learningRate, loraOptions, sharedWithout } from "../shared/training-options.js";
import {
  defaultsOf,
  type Method,
  METHOD_NAMES,
  methodOptions,
  METHODS,
  policySummary,
  type TrainPolicyResult,
} from "./methods.js";

export const TrainPolicyOptions = z.strictObject({
  method: z
    .enum(METHOD_NAMES)
    .default("reward-weighted")
    .describe(
      "Training method: learn from scored responses, from preferences, or from rewards for the model's own replies",
    ),
  // A run records fingerprints of these, and never an address.
  ...mayChange({
    model: model.default(DEFAULT_MODEL).describe("Language model to start from: a folder or a hub name"),
    data: file.optional().describe("Scored responses, preferences, or prompts for grpo: a file or a hub data set"),
    evalData: file.optional().describe("Data to evaluate on, in place of held-out prompts"),
    ...roleOptions("rewardModel"),
  }),
  ...outputOptions,
  ...under("Data", rowOptions),
  ...holdOutOption,
  ...under("Training", {
    tune: z
      .enum(["lora", "full"])
      .optional()
      .describe(`Weights to train: a LoRA adapter or all of them; by default ${defaultsOf("tune")}`),
    epochs: epochs
      .optional()
      .describe(`Number of passes over the data; by default ${defaultsOf("epochs")}, or 100 with --literal`),
    batchSize: count
      .optional()
      .describe(`Number of rows, dpo's pairs or grpo's prompts in a step; by default ${defaultsOf("batchSize")}`),
    learningRate: learningRate.describe(
      "Learning rate; by default 1e-4, but 1e-3 for dpo with LoRA, and with --tune full 1e-5 for dpo and 1e-6 for grpo",
    ),
    seed,
  }),
  ...methodOptions,
  ...loraOptions,
  ...loopOptions,
  warmupRatio: loopOptions.warmupRatio
    .unwrap()
    .default(0)
    .meta({ ...loopOptions.warmupRatio.meta() }),
  ...under("Encoding", {
    maxLength: count
      .optional()
      .describe("Most tokens in a row or a grpo prompt; longer ones are dropped. By default all that fits"),
    separator: z
      .string()
      .optional()
      .describe("Text after the prompt where there is no chat template; a line feed by default"),
    think: samplingOptions.think,
  }),
  ...treeOptions,
  ...engineOptions,
  ...correctionOption,
  ...judgeOptions,
  ...protocolOption("--reward-model-endpoint"),
  ...under("Servers", {
    rewardTokenizer: model
      .optional()
      .describe("Model whose chat template formats the text for the reward's server; the policy by default"),
  }),
  ...endpointOptions,
});

export type TrainPolicyOptions = z.input<typeof TrainPolicyOptions> &
  Call & {
    /** In place of a reward model: any scorer, or any function of a reply. */
    reward?: Scorer | RewardFunction;
  };

const LITERAL_DEFAULTS = { weighting: "script", epochs: 100, maxGradNorm: 0, separator: "" };

/** Fine-tunes a language model towards what a reward prefers. */
export async function trainPolicy(typed: TrainPolicyOptions): Promise<TrainPolicyResult> {
  const { reward, ...given } = { ...typed };
  const [options, call] = parseOptions(TrainPolicyOptions, withFallbacks(given, given.literal ? LITERAL_DEFAULTS : {}));
  const has = (key: string): boolean => ((given as Record<string, unknown>)[key] ?? false) !== false;
  const method: Method = METHODS[options.method];
  const foreign = Object.keys(methodOptions).filter((key) => !(key in method.options));
  const misplaced = foreign.find(has);
  if (misplaced) {
    const owners = METHOD_NAMES.filter((other) => misplaced in METHODS[other].options);
    throw new InputError(`${flagName(misplaced)} is for --method ${owners.join(" or ")}.`);
  }
  checkNeeds(has, [
    [["baseline", "beta"], options.weighting === "exp", "--weighting exp"],
    [["literal"], options.weighting === "script", "--weighting script"],
    [["difficulty"], options.task === "arithmetic", "--task arithmetic"],
  ]);
  if (has("epochs") && has("steps"))
    throw new InputError("--epochs and --steps exclude each other.", "Each sets the length of the run.");
  if (!method.inputs.some(has)) throw new InputError(`${method.inputs.map(flagName).join(" or ")} is required.`);
  if (reward !== undefined) {
    if (typeof reward !== "function" && typeof reward?.score !== "function")
      throw new InputError("reward must be a function or a scorer.");
    if (["rewardModel", "rewardModelEndpoint", "judge", "judgeEndpoint"].some(has))
      throw new InputError("reward and a reward model exclude each other.");
  }
  const scorer = scorerName(options, "rewardModel");

  const { tune = method.tune } = options;
  const settings = withFallbacks({ ...options, reward, scorer, tune }, method.defaults(tune));
  const source = await openPolicySource(options.model, options.separator, call);
  return method.train({ source, shared: sharedWithout(TrainPolicyOptions, foreign) }, settings, call);
}

export const command = defineCommand({
  options: TrainPolicyOptions,
  example: "--method grpo --data prompts.jsonl --reward-model runs/reward --out runs/policy",
  run: trainPolicy,
  summary: policySummary,
});

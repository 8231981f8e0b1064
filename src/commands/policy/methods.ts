// The methods of `train policy`. A new one is a file in policy/methods, a row here, and its lines of the summary.
import { z } from "zod";
import { count, name, toggle, under } from "../../base/options.js";
import type { Call } from "../../base/progress.js";
import { TASKS } from "../../grading/tasks.js";
import { samplingOptions } from "../../inference/sampling-options.js";
import { DPO_LOSSES } from "../../policy/dpo.js";
import { GROUP_DEFAULTS, GRPO_RATES } from "../../policy/grpo.js";
import { trainDpo } from "../../policy/methods/dpo.js";
import { trainGrpo } from "../../policy/methods/grpo.js";
import { trainWeighted } from "../../policy/methods/reward-weighted.js";
import type { OpenPolicyOptions, PolicyContext, PolicyOptions, PolicyRunResult } from "../../policy/run.js";
import { WEIGHTINGS } from "../../policy/weighting.js";
import { grpoReport } from "../../report/policy-page.js";
import { RENAMED_WEIGHTINGS } from "../../runs/renamed-values.js";
import { speedLine } from "../reward/summaries.js";
import { klWeight, validationShare } from "../shared/training-options.js";
import { dpoLines, grpoLines, weightedLines } from "./summary.js";

const weightedOptions = under("Reward-weighted method", {
  weighting: z
    .enum(WEIGHTINGS, {
      error: ({ input }) => RENAMED_WEIGHTINGS.get(input)?.replace(/.+/, 'it has been renamed to "$&"'),
    })
    .default("exp")
    .describe("Rule that turns a score into a weight; script and script-row do not favour better answers"),
  baseline: z
    .enum(["global", "prompt"])
    .default("global")
    .describe("Baseline that the exp weighting subtracts from each score: the mean of all, or of the prompt's"),
  literal: toggle.describe("Reproduce the flawed training of the llm-gpt book's script, for study: see docs/policy.md"),
});

const grpoOptions = under("GRPO method", {
  task: z.enum(TASKS).optional().describe("Task with gold answers; the answer grader is then the default reward"),
  difficulty: count.max(5).default(1).describe("Difficulty of the arithmetic task, from 1 to 5"),
  instruction: name.optional().describe("Text to append to each of the task's questions"),
  evalSamples: count.default(300).describe("Most prompts to evaluate on"),
  steps: count.max(1_000_000).optional().describe("Number of training steps, in place of --epochs"),
  samples: z
    .int()
    .min(2)
    .max(1024)
    .default(GROUP_DEFAULTS.samples)
    .describe("Group size: the number of replies sampled for each prompt"),
  temperature: z
    .number()
    .min(0.01)
    .default(GROUP_DEFAULTS.temperature)
    .describe("Temperature of the sampling, and of the log-probabilities in the loss"),
  maxNewTokens: samplingOptions.maxNewTokens,
  klWeight,
});

const dpoOptions = under("DPO method", {
  lossType: z
    .enum(DPO_LOSSES)
    .default("sigmoid")
    .describe("Loss, by its name in TRL; sigmoid_norm and ipo divide a response's log-ratio by its length"),
  sftWeight: z.number().min(0).default(0).describe("Weight of an added likelihood loss on the chosen responses"),
  validationShare,
});

const betaOption = under("Training", {
  beta: z
    .number()
    .positive()
    .optional()
    .describe("Strength of dpo's pull towards the starting model (0.1), or temperature of the exp weighting (1)"),
});

export const methodOptions = { ...betaOption, ...weightedOptions, ...dpoOptions, ...grpoOptions };

/** A method that has no default for one of these fits it to the data. */
type Defaults = Partial<Pick<PolicyOptions, "epochs" | "batchSize" | "learningRate"> & { beta: number }>;
type MethodOptions = OpenPolicyOptions & Defaults & z.output<z.ZodObject<typeof methodOptions>>;

export interface Method<Result extends PolicyRunResult = TrainPolicyResult, Own extends Defaults = Defaults> {
  /** Those of `methodOptions` that it takes. */
  options: object;
  /** One of these must be given. */
  inputs: string[];
  tune: PolicyOptions["tune"];
  defaults(tune: PolicyOptions["tune"]): Own;
  train(context: PolicyContext, options: MethodOptions & Own, call: Call): Promise<Result>;
  summary(result: Result): string[];
}

const method = <Result extends PolicyRunResult, Own extends Defaults>(row: Method<Result, Own>): Method<Result, Own> =>
  row;

export const METHODS = {
  "reward-weighted": method({
    options: { ...betaOption, ...weightedOptions },
    inputs: ["data"],
    tune: "full",
    defaults: () => ({ epochs: 3, batchSize: 2, learningRate: 1e-4, beta: 1 }),
    train: trainWeighted,
    summary: weightedLines,
  }),
  dpo: method({
    options: { ...betaOption, ...dpoOptions },
    inputs: ["data"],
    tune: "lora",
    defaults: () => ({ beta: 0.1 }),
    train: trainDpo,
    summary: dpoLines,
  }),
  grpo: method({
    options: grpoOptions,
    inputs: ["data", "task"],
    tune: "lora",
    defaults: (tune) => ({ epochs: 1, batchSize: 4, learningRate: GRPO_RATES[tune] }),
    train: (context, options, call) => trainGrpo(context, options, grpoReport, call),
    summary: grpoLines,
  }),
};
export type MethodName = keyof typeof METHODS;
export const METHOD_NAMES = Object.keys(METHODS) as MethodName[];

/** `method` says which. Later releases may add methods. */
export type TrainPolicyResult = Awaited<ReturnType<(typeof METHODS)[MethodName]["train"]>>;

export function policySummary(result: TrainPolicyResult): string {
  const own: Method = METHODS[result.method];
  return [speedLine(result), ...own.summary(result), `Saved to ${result.out}`].join("\n");
}

/** For the help, such as "3 (reward-weighted), 1 (grpo)". */
export const defaultsOf = (option: "tune" | "epochs" | "batchSize"): string =>
  METHOD_NAMES.map((name) => {
    const own: Method = METHODS[name];
    return `${{ tune: own.tune, ...own.defaults(own.tune) }[option] ?? "what fits the data"} (${name})`;
  }).join(", ");

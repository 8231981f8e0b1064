import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { count, mayChange, model, parseOptions, seed, toggle, under, withFallbacks } from "../../base/options.js";
import type { Call } from "../../base/progress.js";
import { counted, duration } from "../../base/words.js";
import { ARCHITECTURES, MAX_LAYERS, MAX_WIDTH } from "../../latent/prm/config.js";
import { isRanking, LOSSES } from "../../latent/prm/loss.js";
import type { PrmEvaluation } from "../../latent/prm/metrics.js";
import { HEADS, runPrmTraining } from "../../latent/prm/train.js";
import { holdsText } from "../../steps/data.js";
import { trainOnSteps, type TrainPrmResult } from "../../steps/train.js";
import { defineCommand } from "../shared/command.js";
import { checkNeeds } from "../shared/needs.js";
import { DEFAULT_MODEL, engineOptions, loopOptions, outputOptions } from "../shared/options.js";
import { loraOptions, rewardRunOptions, sharedWithout } from "../shared/training-options.js";
import {
  isGivenIn,
  measureNeeds,
  NEEDS_TEXT,
  NEEDS_TREES,
  stepDataOptions,
  stepScoringOptions,
  TEXT,
} from "../steps/options.js";
import { firstErrorLines } from "../steps/summary.js";
import { evaluationLines } from "./eval-prm.js";
import { collections, withLists } from "./options.js";

const share = z.number().min(0).lt(1);

const BACKBONE_DEFAULTS = { loss: "listwise", epochs: 4, patience: 2, batchSize: 2, learningRate: 2e-4 };
const BACKBONE_ONLY = ["model", "precision", "loraRank", "loraAlpha"];
const NOT_BACKBONE = ["input", "width", "layers", "dropout"];
const orBackbone = (help: string, key: keyof typeof BACKBONE_DEFAULTS): string =>
  `${help}; a backbone's default is ${BACKBONE_DEFAULTS[key]}`;
const orText = (help: string, key: keyof typeof BACKBONE_DEFAULTS): string =>
  `${orBackbone(help, key)}, and on text it follows from the data`;

const textOptions = {
  ...under(TEXT, {
    tune: rewardRunOptions.tune,
    hardLabels: toggle.describe("Count a step as good if any of its rollouts ends right, in place of their share"),
  }),
  ...stepScoringOptions,
  ...stepDataOptions,
};
const TEXT_ONLY = Object.keys(textOptions);
const TREES_ONLY = [...NOT_BACKBONE, "architecture", "loss", "patience", "shuffleLabels", "evalEvery"];
/** On text these follow from the data, as in `train reward`. */
const RECIPE = ["epochs", "batchSize", "learningRate", "validationShare", "maxGradNorm"] as const;

export const TrainPrmOptions = z.strictObject({
  // A run records fingerprints of the collections.
  ...mayChange({ data: collections }),
  ...outputOptions,
  ...under("Data", {
    ...mayChange({
      evalData: collections
        .optional()
        .describe("Collection to test on, in place of held-out questions; may be repeated"),
    }),
    holdOut: share.default(0.2).describe("Share of the questions held out for the test"),
    validationShare: share
      .default(0.2)
      .describe(
        "Share of the other questions used for early stopping and calibration; on text the default follows from the data",
      ),
    shuffleLabels: toggle.describe("Train on shuffled labels, as a control that must score near chance"),
  }),
  ...under("Network", {
    architecture: z
      .enum(ARCHITECTURES)
      .default("transformer")
      .describe(
        "Kind of network in the first stage; probe is logistic regression on the mean latent vector, and backbone is LoRA on the language model",
      ),
    ...mayChange({
      model: model
        .optional()
        .describe(
          `Language model of a backbone, by default the collection's; or the one that a PRM on text starts from, by default ${DEFAULT_MODEL}`,
        ),
    }),
    input: z
      .enum(["chain", "node"])
      .default("chain")
      .describe("Latent vectors that the PRM reads: the whole chain from the root, or one node"),
    width: count
      .max(MAX_WIDTH)
      .multipleOf(HEADS)
      .default(128)
      .describe("Hidden size of the transformer, a multiple of 4"),
    layers: count.max(MAX_LAYERS).default(2).describe("Number of transformer layers"),
  }),
  ...textOptions,
  ...loraOptions,
  ...under("Training", {
    loss: z
      .enum(LOSSES)
      .default("bce")
      .describe(
        orBackbone(
          "Loss of the first stage's network; pairwise and listwise compare the nodes of one question and level",
          "loss",
        ),
      ),
    balance: toggle.describe("Weight right and wrong answers so that both count the same (bce and mse)"),
    epochs: count.max(100_000).default(30).describe(orText("Most passes over the data", "epochs")),
    patience: count
      .default(6)
      .describe(orBackbone("Number of validations without a gain before training stops", "patience")),
    batchSize: count
      .default(4)
      .describe(orText("Number of questions in a batch, or on text of labelled steps", "batchSize")),
    learningRate: z.number().positive().default(1e-3).describe(orText("Peak learning rate", "learningRate")),
    dropout: share.default(0.3).describe("Share of the input coordinates that are zeroed in training"),
    seed,
  }),
  ...loopOptions,
  ...under("Optimiser", {
    weightDecay: z.number().min(0).default(0.1).describe("AdamW weight decay; on text the default is 0"),
  }),
  // Validation chooses the weights here, so a resumed run must share this.
  ...under("Checkpoints and evaluation", {
    evalEvery: count.optional().describe("Steps between validations; an epoch by default, but from 20 to 200"),
  }),
  ...engineOptions,
});
export type TrainPrmOptions = Omit<z.input<typeof TrainPrmOptions>, "data" | "evalData"> &
  Call & { data: string | readonly string[]; evalData?: string | readonly string[] };

export async function trainPrm(given: TrainPrmOptions): Promise<TrainPrmResult> {
  const isBackbone = given?.architecture === "backbone";
  const [options, call] = parseOptions(
    TrainPrmOptions,
    withLists(withFallbacks(given, isBackbone ? BACKBONE_DEFAULTS : {})),
  );
  if (options.balance && isRanking(options.loss))
    throw new InputError(`--balance does nothing for the ${options.loss} loss.`, "Leave it out, or use --loss bce.");
  const isText = await holdsText(options.data);
  checkNeeds(isGivenIn(given), [
    [TEXT_ONLY, isText, NEEDS_TEXT],
    [TREES_ONLY, !isText, NEEDS_TREES],
    [BACKBONE_ONLY, isBackbone || isText, "--architecture backbone"],
    [NOT_BACKBONE, !isBackbone, "--architecture transformer"],
    ...(await measureNeeds(options.evalData ?? options.data)),
  ]);
  if (isText) {
    const recipe = Object.fromEntries(RECIPE.map((key) => [key, given[key]]));
    const defaults = { model: options.model ?? DEFAULT_MODEL, weightDecay: given.weightDecay ?? 0 };
    return trainOnSteps({ ...options, ...recipe, ...defaults }, sharedWithout(TrainPrmOptions, TREES_ONLY), call);
  }
  const shared = sharedWithout(TrainPrmOptions, [...TEXT_ONLY, ...(isBackbone ? NOT_BACKBONE : BACKBONE_ONLY)]);
  return runPrmTraining(options, shared(options), call);
}

export function prmTrainingSummary(result: TrainPrmResult): string {
  const { architecture, trainQuestions, mixedTrainQuestions, validationQuestions, steps, bestStep } = result;
  const { trainedStages, firstError } = result;
  const isText = architecture === "text";
  const parts = { first: `the first stage (a ${architecture})`, second: "the second stage" };
  const trained = trainedStages.map((stage) => parts[stage]).join(" and ") + (trainedStages.length > 1 ? "" : " alone");
  return [
    `Trained ${isText ? "a PRM for text" : trained} on ${counted(trainQuestions, "question")} (${mixedTrainQuestions} mixed): ` +
      `${counted(steps, "step")} in ${duration(result.trainSeconds)}.`,
    ...(validationQuestions > 0 && (isText || trainedStages.includes("first"))
      ? [`Kept the weights of step ${bestStep}, chosen on ${counted(validationQuestions, "validation question")}.`]
      : []),
    ...(result.shuffledLabels ? ["This is the control: its labels were shuffled, so expect AUCs near 0.5."] : []),
    ...(result.accuracy === null ? [] : evaluationLines(result as PrmEvaluation, isText)),
    ...(firstError ? firstErrorLines(firstError) : []),
    ...(result.accuracy === null && !firstError
      ? [`No ${isText ? "question" : "labelled leaf"} was held out, so there is no accuracy.`]
      : []),
    `Saved to ${result.out}`,
  ].join("\n");
}

export const command = defineCommand({
  options: TrainPrmOptions,
  example: "--data output/prm_data --out runs/prm",
  run: trainPrm,
  summary: prmTrainingSummary,
});

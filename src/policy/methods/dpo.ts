import { digest } from "../../base/digest.js";
import { InputError } from "../../base/errors.js";
import { largest, sum } from "../../base/numbers.js";
import { Owned } from "../../base/owned.js";
import { type Call, warn } from "../../base/progress.js";
import { counted } from "../../base/words.js";
import type { PromptGroup } from "../../data/types.js";
import { snapshotNeed } from "../../models/memory.js";
import { keepWordCounts } from "../../reward/baselines/store.js";
import { encodeGroupsWith, withoutUnusedResponses } from "../../reward/encoded-groups.js";
import { readFeedback } from "../../reward/feedback.js";
import { lastingName } from "../../reward/implicit/record.js";
import { encodeResponse, probeDigest, turnsOf } from "../../reward/implicit/replies.js";
import { fitBaselines } from "../../reward/metrics.js";
import { warnOfCuts } from "../../reward/open.js";
import { chooseRecipe, type Recipe } from "../../reward/recipe/defaults.js";
import type { FeedbackRunResult } from "../../reward/train.js";
import { dropUntrainable, splitFeedback, withValidation } from "../../reward/training-data.js";
import { train } from "../../training/loop.js";
import { type DpoEvaluation, DpoTrainer } from "../dpo-trainer.js";
import { type DpoObjective, type PreferenceGroup, rewardRule } from "../dpo.js";
import { namesReward } from "../open-rewards.js";
import type { PolicySource } from "../policy.js";
import { LENGTH_REMEDY, type OpenPolicyOptions, type PolicyContext, PolicyRun } from "../run.js";

/** The keys that `train reward` has too are those of the implicit reward. */
export interface DpoResult extends Omit<FeedbackRunResult, "trainRatings" | "findings"> {
  method: "dpo";
  /** The mean of -ln p over the chosen responses' tokens. Null if nothing was held out. */
  heldOut: Record<"before" | "after", { meanLoss: number }> | null;
  /** Signs that the policy has learned nothing, or writes worse than it did. */
  warnings: string[];
}

type DpoOptions = OpenPolicyOptions & DpoObjective & Partial<Recipe>;

export async function trainDpo(context: PolicyContext, options: DpoOptions, call: Call): Promise<DpoResult> {
  const { source } = context;
  const { seed, think, tune } = options;
  if (namesReward(options))
    throw new InputError(
      "--method dpo learns from the preferences in --data, and takes no reward model or judge.",
      "Leave it out, or use --method grpo.",
    );
  const groups = await readPairs(options.data!, "train", source, options, call);
  const evalGroups = options.evalData ? await readPairs(options.evalData, "test", source, options, call) : undefined;
  const split = splitFeedback(groups, evalGroups, options, call);

  await using owned = new Owned();
  // The reference is only numbers, so it needs no copy of the weights.
  const needs = { generatedTokens: 0, hasReference: false, files: [] };
  const run = await PolicyRun.open(owned, context, options, needs, call);
  const encoded = await encodePairs(split, source, run, call);
  const recipe = chooseRecipe({ ...options, debias: [] }, run, encoded.train, call);
  const data = withValidation(encoded, recipe.validationShare, seed);
  const folder = await run.claim(split, null, { ...recipe });
  const finished = folder.finishedResult<DpoResult>(options.out, call);
  if (finished) return finished;

  const turns = turnsOf([...encoded.train, ...encoded.heldOut].flatMap(({ examples }) => examples));
  const lengths = turns.map(({ ids }) => ids.length);
  const rank = tune === "lora" ? run.options.loraRank : undefined;
  const best = data.validation?.length ? [snapshotNeed(source.architecture, rank)] : [];
  const policy = await run.load({ depth: largest(lengths), tokens: sum(lengths) }, best);
  const baselines = fitBaselines(encoded.train);
  const settings = { ...options, ...recipe, baselines };
  const trainer = new DpoTrainer(run.engine.storage, policy, data, settings);
  const position = await train(trainer, settings, folder, call);

  const dataDigest = digest(encoded.train.map(({ prompt, responses, pairs }) => [prompt, responses, pairs]));
  const saved = await run.save(policy, position, folder, {
    ...rewardRule(options),
    reference: tune === "lora" && !source.adapter ? undefined : lastingName(source.folder),
    referenceFingerprint: await run.checkpoint.fingerprint(),
    probeDigest: await probeDigest(source, think),
    ...{ think, maxLength: options.maxLength, lengthRule: baselines.lengthRule, dataDigest },
  });
  await keepWordCounts(dataDigest, baselines, call);

  const bestStep = trainer.validation?.best.memo.step ?? position.step;
  const result: DpoResult = {
    method: "dpo",
    ...saved,
    trainPairs: sum(encoded.train.map(({ pairs }) => pairs.length)),
    validationPrompts: data.validation?.length ?? 0,
    bestStep,
    ...heldOutFigures(position.evaluation),
    warnings: warningsOf(bestStep, position.evaluation),
  };
  for (const warning of result.warnings) warn(call, warning);
  await folder.finish(result);
  return result;
}

async function readPairs(
  file: string,
  split: "train" | "test",
  { tokenizer }: PolicySource,
  { column }: DpoOptions,
  call: Call,
): Promise<PromptGroup[]> {
  const reading = { column, marginScale: 0, keepMarkers: false, eosToken: tokenizer.eosToken };
  const groups = await readFeedback(file, split, reading, call);
  const paired = groups.filter(({ pairs }) => pairs.length > 0);
  const ratings = counted(sum(groups.map((group) => group.ratings.length)), "rating");
  if (paired.length === 0) {
    const remedy =
      "Give chosen and rejected responses, or several ranked or scored ones for each prompt. --method reward-weighted learns from single ratings.";
    throw new InputError(`DPO needs pairs, and there are none, only ${ratings}`, remedy, { file });
  }
  if (groups.some((group) => group.ratings.length > 0))
    warn(call, `${file}: DPO needs pairs, so it leaves out ${ratings}.`);
  if (split === "train" && tokenizer.hasTemplate && paired.some(({ joined }) => joined))
    warn(
      call,
      `${file}: pairs of whole texts are learned as plain text, but this model generates from its chat template. Give the prompt a field of its own, or use messages.`,
    );
  return paired.map((group) => withoutUnusedResponses({ ...group, ratings: [] }));
}

/** Held-out responses are cut, never dropped, so that their accuracy is the one that evaluation gives. */
async function encodePairs(
  split: Record<"train" | "heldOut", PromptGroup[]>,
  source: PolicySource,
  { options, resumed, engine }: PolicyRun,
  call: Call,
): Promise<Record<"train" | "heldOut", PreferenceGroup[]>> {
  const encode = (groups: PromptGroup[]): Promise<PreferenceGroup[]> =>
    encodeGroupsWith(
      (example) => encodeResponse(source, options, example),
      groups,
      call,
      engine.storage.device.threads,
    );
  const what = `training pairs over --max-length ${options.maxLength}`;
  const tooLong = { what, remedy: LENGTH_REMEDY, isSettled: resumed !== undefined };
  const kept = dropUntrainable(await encode(split.train), false, tooLong, call);
  const heldOut = await encode(split.heldOut);
  warnOfCuts(
    call,
    heldOut.flatMap(({ examples }) => examples),
  );
  return { train: kept, heldOut };
}

function heldOutFigures(
  evaluation?: DpoEvaluation,
): Pick<DpoResult, "accuracy" | "interval" | "lengthBaseline" | "heldOut"> {
  if (!evaluation) return { accuracy: null, interval: null, lengthBaseline: null, heldOut: null };
  const { chosenLoss, referenceChosenLoss, ...figures } = evaluation;
  return { ...figures, heldOut: { before: { meanLoss: referenceChosenLoss }, after: { meanLoss: chosenLoss } } };
}

/** In nats a token. */
const LARGE_RISE = 0.5;

function warningsOf(bestStep: number, evaluation?: DpoEvaluation): string[] {
  if (bestStep === 0)
    return [
      "No step beat the starting model on the validation prompts, so it was saved unchanged, and scores everything 0. Try a lower --learning-rate, or more data.",
    ];
  if (!evaluation || evaluation.chosenLoss - evaluation.referenceChosenLoss < LARGE_RISE) return [];
  return [
    "Even the chosen responses have become much less likely, so the policy may score well and write badly. Read some replies, and try --sft-weight or a lower --learning-rate.",
  ];
}

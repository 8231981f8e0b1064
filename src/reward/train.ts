import { Owned } from "../base/owned.js";
import { type Call } from "../base/progress.js";
import { requireMemory } from "../models/memory.js";
import { MODEL_FILES } from "../runs/stored-names.js";
import { train } from "../training/loop.js";
import { debiased, type Shortcut } from "./debias/index.js";
import { type FeedbackReading, readFeedback, readingFor } from "./feedback.js";
import { openRewardModelSource } from "./load.js";
import { trainingNeeds } from "./memory.js";
import { chooseRecipe, type Recipe } from "./recipe/defaults.js";
import {
  completeSettings,
  RewardRun,
  type RewardRunHooks,
  type RewardRunOptions,
  type RewardRunResult,
} from "./run.js";
import { saveRewardModel } from "./save.js";
import { RewardTrainer } from "./trainer.js";
import {
  dataFingerprints,
  encodeFeedback,
  formatForJoinedRows,
  splitFeedback,
  withValidation,
} from "./training-data.js";

interface RewardTrainingOptions extends Omit<RewardRunOptions, keyof Recipe>, FeedbackReading, Partial<Recipe> {
  data: string;
  evalData?: string;
  debias: Shortcut[];
}

export interface FeedbackRunResult extends RewardRunResult {
  /** The training prompts that chose the weights, in place of teaching them. */
  validationPrompts?: number;
  /** The step whose weights were saved. */
  bestStep?: number;
}

/** Trains a reward model on preferences or ratings, and saves it. */
export async function trainOnFeedback(
  options: RewardTrainingOptions,
  hooks: RewardRunHooks,
  call: Call,
): Promise<FeedbackRunResult> {
  const source = await openRewardModelSource(options.model, call);
  const settings = completeSettings({ ...options, maxGradNorm: 1 }, source);
  const reading = readingFor(source, options);
  const groups = await readFeedback(options.data, "train", reading, call);
  const evalGroups = options.evalData ? await readFeedback(options.evalData, "test", reading, call) : undefined;
  const feedback = splitFeedback(groups, evalGroups, options, call);

  await using owned = new Owned();
  const run = await RewardRun.open(owned, source, settings, hooks, call);
  const encoding = run.chooseEncoding(options.encoding ?? formatForJoinedRows(feedback.train, source.tokenizer, call));
  const { threads } = run.engine.storage.device;
  const tokenising = { truncate: options.truncate, isResumed: run.resumed !== undefined, threads };
  const encoded = await encodeFeedback(source.tokenizer, encoding, feedback, tokenising, call);
  const recipe = chooseRecipe(options, run, encoded.train, call);
  const data = withValidation(encoded, recipe.validationShare, options.seed);
  const lessons = await debiased(data, { ...options, tokenizer: source.tokenizer, encoding }, call);
  const shared = { ...recipe, maxLength: encoding.maxLength, ...dataFingerprints(lessons, run.resumed?.settings) };
  const folder = await run.claim(shared, MODEL_FILES, [options.data, options.evalData]);
  const finished = run.finishedResult<FeedbackRunResult>(folder);
  if (finished) return finished;
  requireMemory(run.engine.availableBytes, trainingNeeds(source, settings, lessons));

  const scheduled = { ...settings, ...recipe, fitsHead: !run.storedHead };
  const trainer = await RewardTrainer.load(run.engine.storage, run.start(encoding), lessons, scheduled, call);
  const position = await train(trainer, scheduled, folder, call);
  await saveRewardModel(folder.folder, { ...(await trainer.toSave()), keepMarkers: reading.keepMarkers }, call);

  const result = {
    ...(await run.result(folder, position, { ...encoded, scores: trainer.heldOutScores })),
    validationPrompts: data.validation?.length ?? 0,
    bestStep: trainer.validation?.best.memo.step ?? position.step,
  };
  await folder.finish(result);
  return result;
}

import { Owned } from "../base/owned.js";
import { type Call, note } from "../base/progress.js";
import { requireMemory } from "../models/memory.js";
import { MODEL_FILES } from "../runs/stored-names.js";
import { train } from "../training/loop.js";
import { Batches } from "./batches.js";
import { judgementCount } from "./encoded-groups.js";
import { type FeedbackReading, readFeedback, readingFor } from "./feedback.js";
import { openRewardModelSource } from "./load.js";
import { trainingNeeds } from "./memory.js";
import {
  completeSettings,
  RewardRun,
  type RewardRunHooks,
  type RewardRunOptions,
  type RewardRunResult,
} from "./run.js";
import { saveRewardModel } from "./save.js";
import { RewardTrainer, type TrainingData } from "./trainer.js";
import { dataFingerprints, encodeFeedback, formatForJoinedRows, splitFeedback } from "./training-data.js";

interface RewardTrainingOptions extends RewardRunOptions, FeedbackReading {
  data: string;
  evalData?: string;
  epochs?: number;
}

/** Trains a reward model on preferences or ratings, and saves it. */
export async function trainOnFeedback(
  options: RewardTrainingOptions,
  hooks: RewardRunHooks,
  call: Call,
): Promise<RewardRunResult> {
  const source = await openRewardModelSource(options.model, call);
  const settings = completeSettings({ ...options, epochs: options.epochs ?? 1 }, source);
  const reading = readingFor(source, options);
  const groups = await readFeedback(options.data, "train", reading, call);
  const evalGroups = options.evalData ? await readFeedback(options.evalData, "test", reading, call) : undefined;
  const feedback = splitFeedback(groups, evalGroups, options, call);

  await using owned = new Owned();
  const run = await RewardRun.open(owned, source, settings, hooks, call);
  const encoding = run.chooseEncoding(options.encoding ?? formatForJoinedRows(feedback.train, source.tokenizer, call));
  const dropping = { truncate: options.truncate, isResumed: run.resumed !== undefined };
  const data = await encodeFeedback(source.tokenizer, encoding, feedback, dropping, call);
  const isOpen = options.epochs === undefined && options.learningRate === undefined && options.tune === "lora";
  const schedule = isOpen ? smallDataSchedule(run, data, settings, call) : undefined;
  const shared = { ...schedule, maxLength: encoding.maxLength, ...dataFingerprints(data, run.resumed?.settings) };
  const folder = await run.claim(shared, MODEL_FILES, [options.data, options.evalData]);
  const finished = run.finishedResult(folder);
  if (finished) return finished;
  requireMemory(run.engine.availableBytes, trainingNeeds(source, settings, data));

  const scheduled = { ...settings, ...schedule };
  const trainer = await RewardTrainer.load(run.engine.storage, run.start(encoding), data, scheduled, call);
  const position = await train(trainer, scheduled, folder, call);
  await saveRewardModel(folder.folder, { ...(await trainer.toSave()), keepMarkers: reading.keepMarkers }, call);

  const result = await run.result(folder, position, { ...data, scores: trainer.heldOutScores });
  await folder.finish(result);
  return result;
}

/** At the default rate, a new head and adapter have hardly moved after fewer steps than this. */
const ENOUGH_STEPS = 50;
const MOST_EPOCHS = 5;
const SMALL_DATA_RATE = 1e-3;

/**
 * More epochs and a higher rate for LoRA on data that one epoch would learn nothing from. A resumed run keeps its own,
 * and a model that is trained already goes on gently.
 */
function smallDataSchedule(
  { resumed, storedHead }: RewardRun,
  { train }: TrainingData,
  { batchSize, seed, learningRate }: { batchSize: number; seed: number; learningRate: number },
  call: Call,
): { epochs: number; learningRate: number } | undefined {
  const tookOneEpoch = resumed?.settings.epochs === 1 && resumed.settings.learningRate === learningRate;
  const steps = new Batches(train, { batchSize, seed, epochs: 1 }, judgementCount).count;
  if (storedHead || tookOneEpoch || steps >= ENOUGH_STEPS) return undefined;
  const epochs = Math.min(MOST_EPOCHS, Math.ceil(ENOUGH_STEPS / steps));
  note(call, `There is little data, so this run takes --epochs ${epochs} at --learning-rate ${SMALL_DATA_RATE}.`);
  return { epochs, learningRate: SMALL_DATA_RATE };
}

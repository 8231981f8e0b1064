import { z } from "zod";
import { sum } from "../base/numbers.js";
import { Owned } from "../base/owned.js";
import { type Call, note, warn } from "../base/progress.js";
import { OutputFolder } from "../formats/output-folder.js";
import { Checkpoint } from "../models/checkpoint.js";
import { requireMemory } from "../models/memory.js";
import { newHead, readHead } from "../reward/head.js";
import { chooseEncoding, openRewardSource, type RewardSource } from "../reward/load.js";
import type { Evaluation } from "../reward/metrics.js";
import { MODEL_FILES, saveRewardModel } from "../reward/save.js";
import { RewardTrainer, trainingNeeds } from "../reward/trainer.js";
import { encodeFeedback, fingerprint, formatForJoinedRows, splitFeedback } from "../reward/training-data.js";
import { train } from "../training/loop.js";
import { RunFolder, type RunSettings } from "../training/run-folder.js";
import { startEngine } from "./engine.js";
import { feedbackOptions, readFeedback, readingFor } from "./feedback.js";
import { encodingChanges } from "./load-scorer.js";
import {
  count,
  DEFAULT_MODEL,
  encodingOptions,
  engineOptions,
  loopOptions,
  name,
  outputOptions,
  parseOptions,
  seed,
  toggle,
  treeOptions,
} from "./options.js";

const DEFAULT_RATES = { lora: 1e-4, full: 1e-5, head: 1e-3 };

export const TrainRewardOptions = z.strictObject({
  model: name.default(DEFAULT_MODEL).describe("Language model or reward model to start from: a folder or a hub name"),
  data: name.describe("Preferences or ratings: a file or a hub data set"),
  evalData: name.optional().describe("Data to evaluate on, in place of held-out prompts"),
  holdOut: z.number().min(0).lt(1).default(0.1).describe("Share of the prompts held out for evaluation"),
  ...outputOptions,
  tune: z.enum(["lora", "full", "head"]).default("lora").describe("Train an adapter, all weights, or the head alone"),
  epochs: count.max(100_000).default(1).describe("Passes over the data"),
  batchSize: count.default(8).describe("Pairs or ratings in a step; a step always takes whole prompts"),
  learningRate: z
    .number()
    .positive()
    .optional()
    .describe("Peak rate; by default 1e-4 (lora), 1e-5 (full) or 1e-3 (head)"),
  loraRank: count.max(1024).default(8).describe("Rank of a new adapter"),
  loraAlpha: z.number().positive().default(16).describe("A new adapter's scale is alpha / rank"),
  centreWeight: z.number().min(0).default(0).describe("Weight of the term that pulls scores towards zero"),
  truncate: toggle.describe("Cut over-long training rows instead of dropping them"),
  seed,
  ...loopOptions,
  ...feedbackOptions,
  ...encodingOptions,
  ...treeOptions,
  ...engineOptions,
});
export type TrainRewardOptions = z.input<typeof TrainRewardOptions> & Call;
type Settings = z.output<typeof TrainRewardOptions> & { learningRate: number };

/** The keys of `Evaluation` describe the held-out data. With none, they are absent and the three main ones null. */
export interface TrainRewardResult extends Partial<Omit<Evaluation, "accuracy" | "interval" | "lengthBaseline">> {
  accuracy: number | null;
  interval: [number, number] | null;
  lengthBaseline: number | null;
  out: string;
  steps: number;
  trainPairs: number;
  trainRatings: number;
  /** In steps alone: no loading, evaluation or saving. */
  trainSeconds: number;
  /** A prefix that responses share counts once. */
  tokensPerSecond: number;
  /** Of the whole process, in MiB. */
  peakMemoryMb: number;
  kernel: string;
}

export async function trainReward(given: TrainRewardOptions): Promise<TrainRewardResult> {
  const [options, call] = parseOptions(TrainRewardOptions, given);
  const source = await openRewardSource(options.model, call);
  const settings = completeSettings(options, source);
  const reading = readingFor(source, options);
  const groups = await readFeedback(options.data, "train", reading, call);
  const evalGroups = options.evalData ? await readFeedback(options.evalData, "test", reading, call) : undefined;
  const feedback = splitFeedback(groups, evalGroups, options, call);

  await using owned = new Owned();
  const out = owned.add(await OutputFolder.open(options.out, [source.folder.path, source.base.path]));
  const { storage, availableBytes, kernel } = await startEngine(owned, settings, call, true);
  requireMemory(availableBytes, trainingNeeds(source, settings));

  const checkpoint = owned.add(await Checkpoint.open(source, call));
  const storedHead = await readHead(checkpoint);
  const format = options.encoding ?? formatForJoinedRows(feedback.train, source.tokenizer, call);
  const encoding = chooseEncoding(source, storedHead, { ...encodingChanges(options), format });
  const data = await encodeFeedback(source.tokenizer, encoding, feedback, options.truncate, call);
  const inputs = {
    model: await checkpoint.fingerprint(),
    data: fingerprint(data.train),
    evalData: fingerprint(data.heldOut),
  };
  const conditions = {
    device: storage.device.name,
    threads: storage.device.threads,
    kernel,
    maxTreeTokens: options.maxTreeTokens,
  };
  const run = await RunFolder.claim(
    out,
    { settings: { ...decisiveSettings(settings), ...inputs }, conditions },
    MODEL_FILES,
    options,
    call,
  );
  if (run.earlier?.result) {
    note(call, "This run had finished already. Its result follows.");
    return { ...(run.earlier.result as unknown as TrainRewardResult), out: options.out };
  }
  requireMemory(availableBytes, trainingNeeds(source, settings, data));
  if (encoding.pooling !== "last-non-pad") {
    warn(call, `transformers has no "${encoding.pooling}" pooling, so it may give this model other scores.`);
  }

  if (source.adapter && settings.tune === "lora")
    note(call, `Going on with the model's adapter, of rank ${settings.loraRank}.`);
  const head = storedHead ?? newHead(source.architecture.hiddenSize, options.seed);
  const trainer = await RewardTrainer.load(storage, { source, checkpoint, head, encoding }, data, settings, call);
  const { step, seconds, tokens, evaluation } = await train(trainer, settings, run, call);
  await saveRewardModel(out, { ...(await trainer.result(source, checkpoint)), keepMarkers: reading.keepMarkers }, call);

  const result: TrainRewardResult = {
    out: options.out,
    steps: step,
    trainPairs: sum(data.train.map(({ pairs }) => pairs.length)),
    trainRatings: sum(data.train.map(({ ratings }) => ratings.length)),
    trainSeconds: seconds,
    tokensPerSecond: tokens / seconds,
    peakMemoryMb: Math.round(process.resourceUsage().maxRSS / 1024),
    kernel,
    ...(evaluation ?? { accuracy: null, interval: null, lengthBaseline: null }),
  };
  await run.finish(result);
  return result;
}

function completeSettings(options: z.output<typeof TrainRewardOptions>, { adapter }: RewardSource): Settings {
  return {
    ...options,
    ...(adapter && { loraRank: adapter.rank, loraAlpha: adapter.alpha }),
    learningRate: options.learningRate ?? DEFAULT_RATES[options.tune],
    precision: options.tune === "full" ? "f32" : options.precision,
  };
}

/** The options that a resumed run must share. The data's fingerprint covers those of reading and encoding. */
function decisiveSettings(settings: Settings): RunSettings {
  const what = ["tune", "precision", "loraRank", "loraAlpha", "centreWeight", "holdOut", "truncate", "seed"] as const;
  const how = ["epochs", "batchSize", "learningRate", "warmupRatio", "weightDecay", "maxGradNorm"] as const;
  return Object.fromEntries([...what, ...how].map((key) => [key, settings[key]]));
}

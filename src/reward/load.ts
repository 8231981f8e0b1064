import { InputError } from "../base/errors.js";
import { withFallbacks } from "../base/options.js";
import type { Call } from "../base/progress.js";
import { Adapter } from "../models/adapter.js";
import { Checkpoint } from "../models/checkpoint.js";
import {
  graphBytes,
  LEAST_DEFAULT_LENGTH,
  longestThatFits,
  type Need,
  requireMemory,
  weightNeed,
} from "../models/memory.js";
import { type LoadOptions, Model } from "../models/model.js";
import { Pooler } from "../models/pooler.js";
import { loadTokenizer, type ModelSource, openAnySource, refuseVisionModel } from "../models/source.js";
import type { Tokenizer } from "../models/tokenizer/tokenizer.js";
import type { Precision } from "../tensor/linear.js";
import type { Storage } from "../tensor/storage.js";
import { readCard, type RewardCard } from "./card.js";
import { correctedModel, type Correction, holdsCorrection, readCorrection } from "./correction/file.js";
import { checkHashes, checkProbes } from "./drift.js";
import { noteLabels } from "./encoders/classifier.js";
import { defaultEncoding, type EncodingSettings } from "./encoding.js";
import { type Head, requireHead } from "./head.js";
import { type ImplicitReward, readImplicitReward } from "./implicit/record.js";
import type { RewardModel } from "./model.js";

/** A reward model, or a language model to start one from, before its weights are read. */
export interface RewardModelSource extends ModelSource {
  tokenizer: Tokenizer;
  card?: RewardCard;
  /** It is a policy that DPO trained, and scores with no head. */
  implicitReward?: ImplicitReward;
  /** The name was that of a length correction, and the rest is the model that it corrects. */
  correction?: Correction;
}

export async function openRewardModelSource(name: string, call: Call = {}): Promise<RewardModelSource> {
  const correction = (await holdsCorrection(name)) ? await readCorrection(name) : undefined;
  const source = await openAnySource(correction ? await correctedModel(correction) : name, call);
  refuseVisionModel(source);
  const { path } = source.folder;
  const records = { card: await readCard(path), implicitReward: await readImplicitReward(path) };
  return { ...source, tokenizer: await loadTokenizer(source), ...records, correction };
}

/** For whatever makes a new model of this one, which would lose the correction. */
export function refuseCorrected({ correction, folder }: RewardModelSource): void {
  if (!correction) return;
  const remedy = `Name the model itself, ${folder.name}.`;
  throw new InputError("this is a length correction, which is only for scoring", remedy, { file: correction.folder });
}

/**
 * The saved encoding, or that of the tool that made the checkpoint, with the caller's changes. The length limit is
 * `longest`, unless a user chose one, now or for the model's training.
 */
export function chooseEncoding(
  source: RewardModelSource,
  head: Head | undefined,
  changes: Partial<EncodingSettings> = {},
  longest = source.architecture.maxPositions,
): EncodingSettings {
  const { tokenizer, architecture, config, card } = source;
  const { encoder } = architecture;
  const defaults = defaultEncoding(tokenizer, architecture.maxPositions);
  if (encoder && !tokenizer.hasTemplate) defaults.format = "pair";
  // transformers finds the last token by the pad id in the classifier's own config.
  const padId =
    head && !source.adapter ? (config.has("pad_token_id") ? config.number("pad_token_id") : null) : defaults.padId;
  const given = withFallbacks(changes, source.correction?.scorer.encoding);
  const chosen = given.maxLength ?? (card?.encoding.maxLengthChosen ? card.encoding.maxLength : undefined);
  const { pooling = defaults.pooling, ending = defaults.ending } = head ?? {};
  const encoding = {
    ...(card?.encoding ?? { ...defaults, padId, pooling, ending }),
    ...given,
    ...(encoder && { pooling: encoder.pooling }),
    maxLength: chosen ?? longest,
    maxLengthChosen: chosen !== undefined,
  };
  refuseMisfit(source, changes);
  if (encoding.maxLength > architecture.maxPositions) {
    throw new InputError(
      `--max-length ${encoding.maxLength} is over this model's limit of ${architecture.maxPositions} tokens.`,
    );
  }
  return encoding;
}

/** An encoder's head fixes where it reads, and only an encoder takes two texts. */
function refuseMisfit(
  { architecture: { encoder } }: ModelSource,
  { format, pooling }: Partial<EncodingSettings>,
): void {
  if (!encoder && format === "pair")
    throw new InputError("--encoding pair is for encoders, and this is a language model.", "Use chat or plain.");
  if (!encoder || pooling === undefined || (pooling === "mean" && encoder.pooling === "all")) return;
  const place = encoder.pooling === "all" ? "the mean of all tokens" : "the first token";
  throw new InputError(`This encoder's head reads ${place}, so it cannot take --pooling ${pooling}.`, "Leave it out.");
}

interface ScoringOptions {
  precision: Precision;
  maxTreeTokens: number;
  /** Replaces parts of the checkpoint's own encoding. */
  encoding?: Partial<EncodingSettings>;
  /** The default length limit, from `planScoring`. */
  longest?: number;
}

/**
 * Refuses a model that does not fit, and finds the longest text that does. Only an ordinary tree is set aside, since
 * a long one is rare, and its memory is needed only while it is scored.
 */
export function planScoring(
  source: RewardModelSource,
  options: ScoringOptions,
  availableBytes: number,
): { spareBytes: number; longest: number } {
  const { architecture } = source;
  const needsAt = (depth: number): Need[] => {
    const bytes = graphBytes(architecture, { tokens: Math.max(depth, options.maxTreeTokens), depth });
    const tree = { what: "one tree", bytes, remedy: "Lower --max-tree-tokens or --max-length." };
    return [weightNeed(architecture, options), tree];
  };
  const ordinary = Math.min(LEAST_DEFAULT_LENGTH, architecture.maxPositions);
  const { maxLength } = chooseEncoding(source, undefined, options.encoding, ordinary);
  return {
    spareBytes: requireMemory(availableBytes, needsAt(maxLength)),
    longest: longestThatFits(availableBytes, architecture.maxPositions, needsAt),
  };
}

/** Loads the weights, and refuses a model that no longer gives what it gave when it was saved. */
export async function assemble(
  storage: Storage,
  source: RewardModelSource,
  checkpoint: Checkpoint,
  head: Head,
  options: LoadOptions & Pick<RewardModel, "encoding" | "maxTreeTokens">,
  call: Call,
): Promise<RewardModel> {
  const { card, tokenizer } = source;
  if (card) await checkHashes(card, checkpoint.ownFiles);
  noteLabels(checkpoint, call);
  const reward: RewardModel = {
    model: await Model.load(storage, checkpoint, options, call),
    adapter: options.merged ? undefined : await Adapter.load(storage, checkpoint),
    pooler: await Pooler.load(storage, checkpoint),
    head: storage.hold("f32", [head.weight.length], head.weight),
    bias: head.bias,
    tokenizer,
    encoding: options.encoding,
    maxTreeTokens: options.maxTreeTokens,
  };
  if (card) await checkProbes(card, { ...reward, encoding: card.encoding }, source.folder.path);
  return reward;
}

export async function loadRewardModel(
  storage: Storage,
  source: RewardModelSource,
  options: ScoringOptions,
  call: Call = {},
): Promise<RewardModel> {
  if (source.implicitReward) {
    const remedy =
      "Score with `rewardtree score` or loadScorer(), or train a reward model with `rewardtree train reward`.";
    const cause = "this is a DPO policy, and this command needs a reward model with a score head";
    throw new InputError(cause, remedy, { file: source.folder.name });
  }
  await using checkpoint = await Checkpoint.open(source, call);
  const head = await requireHead(checkpoint);
  const encoding = chooseEncoding(source, head, options.encoding, options.longest);
  return await assemble(storage, source, checkpoint, head, { ...options, encoding }, call);
}

import { InputError, ScoreNotFinite } from "../../base/errors.js";
import { largest } from "../../base/numbers.js";
import type { Call } from "../../base/progress.js";
import { counted } from "../../base/words.js";
import { Checkpoint } from "../../models/checkpoint.js";
import { refusePrm } from "../../models/step-head.js";
import type { Tokenizer } from "../../models/tokenizer/tokenizer.js";
import { changedTensors, encodeProbe, PROBE_TEXTS, scoresWithScale } from "../../reward/drift.js";
import {
  type EncodedExample,
  encodeExample,
  encodeIds,
  type EncodingSettings,
  lastNonPad,
} from "../../reward/encoding.js";
import { type Head, requireHead } from "../../reward/head.js";
import { assemble, chooseEncoding, type RewardModelSource } from "../../reward/load.js";
import { type RewardModel, scoreExamples } from "../../reward/model.js";
import type { Example } from "../../reward/rendering.js";
import type { Precision } from "../../tensor/linear.js";
import type { Storage } from "../../tensor/storage.js";
import type { StoredIds } from "../inputs/recorded-types.js";
import { encodeVerbatim } from "../inputs/verbatim.js";
import type { CheckpointAccess, Subject } from "./subject.js";

const FLAGS = {
  format: "--encoding",
  separator: "--separator",
  ending: "--ending",
  maxLength: "--max-length",
  pooling: "--pooling",
};

interface CheckpointOptions {
  precision: Precision;
  maxTreeTokens: number;
  keepMarkers: boolean;
  /** The caller's changes to the encoding. */
  changes: Partial<EncodingSettings>;
  /** Encode as the records of a verl run show that training did. */
  verbatim: boolean;
}

/** Opens a checkpoint that other commands would refuse, and lists what is wrong with it. */
export async function openCheckpointSubject(
  reserve: () => Promise<{ storage: Storage; longest: number }>,
  source: RewardModelSource,
  options: CheckpointOptions,
  call: Call,
): Promise<Subject> {
  const { card, tokenizer } = source;
  const subject: Subject = {
    name: source.folder.name,
    markers: options.keepMarkers || card?.keepMarkers ? "kept" : card ? "cleaned" : "unknown",
    isRounded: options.precision !== "f32",
    faults: [],
  };
  const asFault = (error: unknown): undefined => {
    if (!(error instanceof InputError)) throw error;
    subject.faults.push(`${error.message.split("\n")[0]}.`);
  };
  // Only a card shows that the files were once whole. Without one, broken files are bad input.
  const opening = Checkpoint.open(source, call);
  await using checkpoint = await (card ? opening.catch(asFault) : opening);
  if (checkpoint) refusePrm(checkpoint);
  const head: Head | undefined = checkpoint && (await requireHead(checkpoint).catch(asFault));
  if (!checkpoint || !head) return subject;

  const changed = card ? await changedTensors(card, checkpoint.ownFiles) : [];
  if (changed.length > 0) {
    const names = changed.slice(0, 3).join(", ") + (changed.length > 3 ? ", …" : "");
    const share = `${changed.length} of its ${counted(Object.keys(card!.tensorHashes).length, "trained tensor")}`;
    subject.faults.push(`Since the model was saved, ${share} changed: ${names}.`);
  }
  // A template that has gone missing shows as other ids on rung 2.
  const usable = (settings: EncodingSettings): EncodingSettings =>
    card && settings.format === "chat" && !tokenizer.hasTemplate ? { ...settings, format: "plain" } : settings;
  const { storage, longest } = await reserve();
  const test = chooseEncoding(source, head, options.changes, longest);
  const encoding = usable(card ? chooseEncoding(source, head, { keepMarkers: test.keepMarkers }, longest) : test);
  const unchecked = { ...source, card: undefined };
  const reward = await assemble(storage, unchecked, checkpoint, head, { ...options, encoding }, call).catch(
    (error: unknown) => {
      if (error instanceof ScoreNotFinite) return error;
      throw error;
    },
  );
  if (reward instanceof ScoreNotFinite) return { ...subject, score: () => Promise.reject(reward) };
  const access = await accessTo(reward, source, usable(test), options.verbatim && !card);
  return {
    ...subject,
    checkpoint: access,
    score: async (rows, inner) => access.scoreIds(await Promise.all(rows.map((row) => access.encode(row))), inner),
  };
}

async function accessTo(
  reward: RewardModel,
  { card, architecture, folder }: RewardModelSource,
  test: EncodingSettings,
  verbatim: boolean,
): Promise<CheckpointAccess> {
  const { tokenizer, encoding } = reward;
  const fromIds = (stored: StoredIds, pooling?: EncodingSettings["pooling"]): EncodedExample =>
    architecture.encoder
      ? encodeIds(encoding, stored.ids)
      : stored.read && !pooling
        ? { ids: stored.ids, read: stored.read, truncated: false }
        : readable(stored, { ...encoding, pooling: pooling ?? encoding.pooling }, tokenizer, architecture.maxPositions);
  const encode = async (example: Example, pooling = encoding.pooling): Promise<EncodedExample> =>
    architecture.encoder
      ? encodeExample(tokenizer, encoding, example)
      : verbatim
        ? fromIds(await encodeVerbatim(tokenizer, example), pooling)
        : encodeExample(tokenizer, { ...encoding, pooling }, example);

  const probes: CheckpointAccess["probes"] = [];
  for (const { prompt, response, ids, score, precision } of card?.probes ?? []) {
    const now = await encodeProbe(tokenizer, encoding, { prompt, response });
    const isSame = now.ids.join() === ids.join();
    const saved = isSame ? now : fromIds({ ids: Int32Array.from(ids), start: 0 });
    // Where the response lay in other ids is not recorded, so its mean cannot be taken again.
    const comparable = isSame || encoding.pooling !== "mean";
    probes.push({
      saved,
      forTest: await encodeProbe(tokenizer, test, { prompt, response }),
      score: comparable ? score : NaN,
      isRounded: precision !== "f32",
    });
  }
  const sizes = await scoresWithScale(reward, await Promise.all(PROBE_TEXTS.map((text) => encode(text))));
  const keys = Object.keys(FLAGS) as (keyof typeof FLAGS)[];
  return {
    pooling: encoding.pooling,
    trainedLength: card?.encoding.maxLength ?? Infinity,
    roundingScale: largest(sizes.map(({ scale }) => scale)),
    probes,
    overrides: keys
      .filter((key) => test[key] !== encoding[key])
      .map((key) => `${FLAGS[key]} ${JSON.stringify(test[key])} (trained with ${JSON.stringify(encoding[key])})`),
    scoreIds(examples, call) {
      const fits = ({ ids }: EncodedExample): boolean =>
        ids.length > 0 && ids.length <= architecture.maxPositions && largest(ids) < architecture.vocabulary;
      if (examples.every(fits)) return scoreExamples(reward, examples, call);
      const remedy = "Give the checkpoint that they were saved with.";
      throw new InputError("the saved token ids do not fit this model", remedy, { file: folder.path });
    },
    encode,
    encodeForTest: (example) => encodeExample(tokenizer, test, example),
    fromIds,
    tokenOf: (id) => tokenizer.tokenOf(id),
  };
}

/** Finds the positions to read in ids that came without them. */
function readable(
  { ids: all, start }: StoredIds,
  { pooling, padId }: EncodingSettings,
  tokenizer: Tokenizer,
  maxLength: number,
): EncodedExample {
  const dropped = Math.max(0, all.length - maxLength);
  const ids = all.subarray(dropped);
  const [first, end] = [Math.max(0, start - dropped), ids.findLastIndex((id) => !tokenizer.isSpecial(id)) + 1];
  const last = pooling === "last-non-pad" ? lastNonPad(ids, padId) : ids.length - 1;
  return { ids, read: pooling === "mean" && first < end ? [first, end] : [last, last + 1], truncated: dropped > 0 };
}

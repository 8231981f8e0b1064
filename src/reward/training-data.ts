import { createHash } from "node:crypto";
import { InputError } from "../base/errors.js";
import { sum } from "../base/numbers.js";
import { type Call, note, warn } from "../base/progress.js";
import { counted } from "../base/words.js";
import type { Tokenizer } from "../models/tokenizer/tokenizer.js";
import { reportDropped } from "../training/dropped-rows.js";
import type { RunSettings } from "../training/run-folder.js";
import { sharedPrompts, splitByPrompt } from "../data/split.js";
import type { PromptGroup } from "../data/types.js";
import {
  type Encoded,
  type EncodedGroup,
  encodeGroups,
  judgementCount,
  keepTrainable,
  type TokenGroup,
} from "./encoded-groups.js";
import type { EncodingSettings } from "./encoding.js";
import { lengthBaselineOf } from "./metrics.js";
import type { TrainingData } from "./trainer.js";

type Split = "train" | "heldOut";

/** Without `given` rows to evaluate on, holds out a share of the prompts. */
export function splitFeedback(
  groups: PromptGroup[],
  given: PromptGroup[] | undefined,
  { holdOut, seed }: { holdOut: number; seed: number },
  call: Call,
): Record<Split, PromptGroup[]> {
  const { train, heldOut } = given ? { train: groups, heldOut: given } : splitByPrompt(groups, holdOut, seed);
  if (given) warnOfSharedPrompts(train, given, call);
  if (lengthBaselineOf(heldOut)) return { train, heldOut };
  if (given)
    throw new InputError(
      "--eval-data has only equal ratings, so nothing can be compared.",
      "Add ratings of the other class.",
    );
  if (holdOut > 0) warn(call, "There is too little data to hold any out, so this run reports no accuracy.");
  return { train: groups, heldOut: [] };
}

/** Takes the validation prompts out of the training prompts, unless they would have nothing to compare. */
export function withValidation<Group extends PromptGroup>(
  data: TrainingData<Group>,
  share: number,
  seed: number,
): TrainingData<Group> {
  const { train, heldOut: validation } = splitByPrompt(data.train, share, seed);
  return lengthBaselineOf(validation) ? { ...data, train, validation } : data;
}

export function warnOfSharedPrompts(train: readonly PromptGroup[], test: readonly PromptGroup[], call: Call): void {
  const shared = sharedPrompts(train, test);
  if (shared > 0)
    warn(call, `The training and evaluation data share ${counted(shared, "prompt")}, which flatters the accuracy.`);
}

/** Pairs of whole texts are always encoded plain, so a model trained on them must be given plain text later too. */
export function formatForJoinedRows(
  groups: readonly PromptGroup[],
  tokenizer: Tokenizer,
  call: Call,
): "plain" | undefined {
  const joined = groups.filter((group) => group.joined).length;
  if (joined === groups.length) return "plain";
  if (joined > 0 && tokenizer.hasTemplate) {
    const cause = `${counted(joined, "prompt")} cut from whole texts will be encoded plain, and the rest by the chat template`;
    warn(call, `${cause}. --encoding plain treats all alike.`);
  }
  return undefined;
}

export const LENGTH_REMEDY =
  "Raise --max-length if the model's context and the memory allow, or cut long rows with --truncate.";

/** Keeps what can be learned from, and says how much was left out. */
export function dropUntrainable<Group extends TokenGroup>(
  groups: readonly Group[],
  truncate: boolean,
  tooLong: { what: string; remedy: string; isSettled: boolean },
  call: Call,
): Group[] {
  const { groups: kept, dropped } = keepTrainable(groups, truncate);
  const total = sum(groups.map(judgementCount));
  reportDropped({ ...tooLong, dropped: dropped.tooLong, total }, call);
  // These teach nothing, however many they are.
  const equal = { what: "training pairs whose two sides have the same tokens", remedy: "Raise --max-length." };
  reportDropped({ ...equal, dropped: dropped.equal, total: total - dropped.tooLong, isSettled: true }, call);
  return kept;
}

/** Held-out rows are cut, never dropped, so that their accuracy is the one that evaluation gives. */
export async function encodeFeedback<Group extends PromptGroup>(
  tokenizer: Tokenizer,
  encoding: EncodingSettings,
  feedback: Record<Split, Group[]>,
  { truncate, isResumed, threads }: { truncate: boolean; isResumed: boolean; threads: number },
  call: Call,
): Promise<Record<Split, Encoded<Group>[]>> {
  const what = `training pairs and ratings over --max-length ${encoding.maxLength}`;
  const tooLong = { what, remedy: LENGTH_REMEDY, isSettled: isResumed };
  const encode = (groups: Group[]): Promise<Encoded<Group>[]> =>
    encodeGroups(tokenizer, encoding, groups, call, threads);
  const train = dropUntrainable(await encode(feedback.train), truncate, tooLong, call);

  const targets = new Set(train.flatMap(({ ratings }) => ratings.map(({ target }) => target)));
  if (targets.size === 1 && train.every(({ pairs }) => pairs.length === 0)) {
    throw new InputError(
      "There is nothing to learn from: every training rating is the same.",
      "Add ratings of the other class.",
    );
  }
  if (targets.size > 0)
    note(call, "Unpaired ratings train with a class-weighted logistic loss, and are judged by AUC.");
  return { train, heldOut: await encode(feedback.heldOut) };
}

/** What a resumed run must share of its data. `recorded` holds that run's settings. */
export function dataFingerprints(
  { train, validation = [], heldOut }: TrainingData,
  recorded?: RunSettings,
): RunSettings {
  // A record without a length limit hashed long held-out rows as they were cut then, and they decide no weight.
  const isUncheckable =
    recorded &&
    !("maxLength" in recorded) &&
    heldOut.some(({ examples }) => examples.some(({ truncated }) => truncated));
  return {
    data: fingerprint([...train, ...validation]),
    evalData: isUncheckable ? recorded.evalData : fingerprint(heldOut),
  };
}

/** Changes whenever the training would. */
function fingerprint(groups: readonly EncodedGroup[]): string {
  const hash = createHash("sha256");
  for (const { pairs, ratings, examples } of groups) {
    hash.update(JSON.stringify([pairs, ratings, examples.map(({ ids, read }) => [ids.length, read])]));
    for (const { ids } of examples) hash.update(ids);
  }
  return hash.digest("hex").slice(0, 16);
}

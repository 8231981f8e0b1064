// A reward model on an engine, read as its user asks.
import { InputError } from "../base/errors.js";
import { type Call, warn } from "../base/progress.js";
import { counted } from "../base/words.js";
import type { Engine } from "../inference/engine.js";
import type { Architecture } from "../models/architectures/architecture.js";
import { graphBytes, LEAST_DEFAULT_LENGTH, longestThatFits, type Need, requireMemory } from "../models/memory.js";
import type { Precision } from "../tensor/linear.js";
import type { EncodingSettings } from "./encoding.js";
import { loadRewardModel, planScoring, type RewardModelSource } from "./load.js";
import type { RewardModel } from "./model.js";

/** What a user may change of a model's own encoding. */
export interface EncodingOptions extends Partial<
  Pick<EncodingSettings, "separator" | "ending" | "maxLength" | "pooling">
> {
  encoding?: EncodingSettings["format"];
  keepMarkers?: boolean;
}

export interface ScorerSettings extends EncodingOptions {
  precision: Precision;
  maxTreeTokens: number;
}

export function encodingChanges(options: EncodingOptions): Partial<EncodingSettings> {
  const { encoding: format, separator, ending, maxLength, pooling, keepMarkers } = options;
  // The flag can only turn markers on, so its absence leaves the model's own setting.
  return { format, separator, ending, maxLength, pooling, keepMarkers: keepMarkers || undefined };
}

export async function openReward(
  engine: Engine,
  source: RewardModelSource,
  options: ScorerSettings,
  call: Call,
): Promise<RewardModel> {
  const scoring = { ...options, encoding: encodingChanges(options) };
  for (const [key, option] of [
    ["format", "--encoding"],
    ["separator", "--separator"],
    ["ending", "--ending"],
    ["pooling", "--pooling"],
  ] as const) {
    const [saved, given] = [source.card?.encoding[key], scoring.encoding[key]];
    if (saved === undefined || given === undefined || saved === given) continue;
    if (key === "pooling" && source.architecture.encoder) continue;
    warn(
      call,
      `This model was trained with ${option} ${JSON.stringify(saved)}. Its scores with another may mean little.`,
    );
  }
  const { spareBytes, longest } = planScoring(source, scoring, engine.availableBytes);
  engine.availableBytes = spareBytes;
  return loadRewardModel(engine.storage, source, { ...scoring, longest }, call);
}

/** For a language model that scores. Sets aside an ordinary tree and `more`, and returns the most tokens in one text. */
export function reserveTree(
  engine: Engine,
  architecture: Architecture,
  { maxLength, maxTreeTokens }: ScorerSettings,
  who: string,
  more: Need[] = [],
): number {
  const [{ maxPositions }, available] = [architecture, engine.availableBytes];
  if ((maxLength ?? 0) > maxPositions)
    throw new InputError(`--max-length ${maxLength} is over ${who}'s limit of ${maxPositions} tokens.`);
  const needsAt = (depth: number): Need[] => {
    const bytes = graphBytes(architecture, { tokens: Math.max(depth, maxTreeTokens), depth });
    return [...more, { what: "one tree", bytes, remedy: "Lower --max-tree-tokens or --max-length." }];
  };
  engine.availableBytes = requireMemory(available, needsAt(maxLength ?? Math.min(LEAST_DEFAULT_LENGTH, maxPositions)));
  return maxLength ?? longestThatFits(available, maxPositions, needsAt);
}

/** Returns the number cut. */
export function warnOfCuts(call: Call, texts: readonly { truncated: boolean }[]): number {
  const cut = texts.filter(({ truncated }) => truncated).length;
  if (cut > 0)
    warn(
      call,
      `Cut ${counted(cut, "over-long text")}. The limit is --max-length, or what the context and the memory hold.`,
    );
  return cut;
}

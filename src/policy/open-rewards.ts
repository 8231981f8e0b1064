import type { Call } from "../base/progress.js";
import type { Engine } from "../inference/engine.js";
import type { Scorer } from "../inference/types.js";
import type { Tokenizer } from "../models/tokenizer/tokenizer.js";
import type { ScorerName } from "../reward/scorers/name.js";
import { type OpenSettings, openScorer } from "../reward/scorers/open.js";
import { functionRewards, type RewardFunction, type RewardSource, scorerRewards } from "./reward-source.js";

export interface RewardOptions extends OpenSettings {
  /** The caller's own. A function is given the whole reply, with its gold answer. */
  reward?: Scorer | RewardFunction;
  scorer?: ScorerName;
}

export const namesReward = ({ reward, scorer }: RewardOptions): boolean => (reward ?? scorer) !== undefined;

/** Undefined if the options name no reward. `identity` is what a resumed run must share. */
export async function openRewards(
  engine: Engine,
  policyTokenizer: Tokenizer,
  options: RewardOptions,
  call: Call,
): Promise<{ rewardSource: RewardSource; identity: string } | undefined> {
  const { reward, scorer: name } = options;
  if (reward)
    return {
      rewardSource: typeof reward === "function" ? functionRewards(reward) : scorerRewards(reward),
      identity: "the caller's",
    };
  if (!name) return undefined;
  // These two describe the policy's text, and not the reward's.
  const settings = { ...options, maxLength: undefined, separator: undefined, defaultTokenizer: policyTokenizer };
  const scorer = await openScorer(() => Promise.resolve(engine), name, settings, call);
  return { rewardSource: scorerRewards(scorer), identity: await scorer.modelIdentity() };
}

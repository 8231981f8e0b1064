import { digest } from "../base/digest.js";
import type { Call } from "../base/progress.js";
import { cleanResponse } from "../data/clean.js";
import { resolveModel } from "../formats/hub/index.js";
import type { ScoringProtocol } from "../inference/endpoints/scorer.js";
import type { Engine } from "../inference/engine.js";
import { type EndpointOptions, openEndpointScorer } from "../inference/open-model.js";
import type { Scorer } from "../inference/types.js";
import { Checkpoint } from "../models/checkpoint.js";
import { Tokenizer } from "../models/tokenizer/tokenizer.js";
import { headModule, readSeparateHead } from "../reward/head.js";
import { openRewardModelSource } from "../reward/load.js";
import { openScorer, type ScorerSettings } from "../reward/open.js";
import { serverText } from "../reward/server-text.js";
import { functionRewards, type RewardFunction, type RewardSource, scorerRewards } from "./reward-source.js";

export interface RewardOptions extends EndpointOptions, Pick<ScorerSettings, "precision" | "maxTreeTokens"> {
  reward?: Scorer | RewardFunction;
  rewardModel?: string;
  rewardModelEndpoint?: string;
  protocol?: ScoringProtocol;
  rewardTokenizer?: string;
}

export const namesReward = ({ reward, rewardModel, rewardModelEndpoint }: RewardOptions): boolean =>
  (reward ?? rewardModel ?? rewardModelEndpoint) !== undefined;

/** Undefined if the options name no reward. `identity` is what a resumed run must share. */
export async function openRewards(
  engine: Engine,
  policyTokenizer: Tokenizer,
  options: RewardOptions,
  call: Call,
): Promise<{ rewardSource: RewardSource; identity: string } | undefined> {
  const { reward, rewardModel: model, rewardModelEndpoint: endpoint, precision, maxTreeTokens } = options;
  if (reward)
    return {
      rewardSource: typeof reward === "function" ? functionRewards(reward) : scorerRewards(reward),
      identity: "the caller's",
    };
  if (endpoint !== undefined) {
    const named = options.rewardTokenizer && (await resolveModel(options.rewardTokenizer, { ...call, weights: false }));
    const tokenizer = named ? await Tokenizer.load(named.path) : policyTokenizer;
    const render = await serverText(tokenizer, {}, named ? named.path : undefined);
    const scorer = await openEndpointScorer(
      { ...options, model, endpoint, role: "rewardModel" },
      ({ prompt, response }, protocol) =>
        render({ prompt, response: cleanResponse(response, tokenizer.eosToken).response }, protocol),
      call,
    );
    return { rewardSource: scorerRewards(scorer), identity: model ?? "an endpoint" };
  }
  if (model === undefined) return undefined;
  const scorer = await openScorer(engine, { model, precision, maxTreeTokens }, call);
  await using checkpoint = await Checkpoint.open(await openRewardModelSource(model), call);
  const head = checkpoint.findExtra(`${headModule(checkpoint.source.architecture)}.weight`);
  const weight = (await readSeparateHead(checkpoint))?.weight ?? (await head?.files.floats(head.name));
  return { rewardSource: scorerRewards(scorer), identity: digest([await checkpoint.fingerprint(), weight]) };
}

import { openPolicySource } from "../policy/policy.js";
import { type GrpoResult, trainGrpo } from "./train-policy-grpo.js";
import { parsePolicyOptions, type TrainPolicyOptions } from "./train-policy-options.js";
import { trainWeighted, type WeightedResult } from "./train-policy-weighted.js";

/** `method` says which. Later releases may add methods. */
export type TrainPolicyResult = WeightedResult | GrpoResult;

/** Fine-tunes a language model towards what a reward prefers. */
export async function trainPolicy(given: TrainPolicyOptions): Promise<TrainPolicyResult> {
  const [options, call] = parsePolicyOptions(given);
  const source = await openPolicySource(options.model, options.separator, call);
  return (options.method === "grpo" ? trainGrpo : trainWeighted)(source, options, call);
}

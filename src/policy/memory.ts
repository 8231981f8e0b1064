import {
  adapterNeed,
  BYTES_PER_WEIGHT,
  FLOAT,
  graphBytes,
  type Need,
  parameterCount,
  TRAINED_COPIES,
  weightNeed,
} from "../models/memory.js";
import { CHUNK_LOGITS } from "../tensor/targets.js";
import { policyLoadOptions, type PolicySource, type PolicyTuning } from "./policy.js";

/** Logits, probabilities, their gradient, and a transposed or rounded copy. */
const CHUNK_COPIES = 4;

/** `depth` is the longest sequence, and `tokens` bounds a step's batch. */
export function policyNeeds(
  { architecture }: PolicySource,
  tuning: PolicyTuning,
  { depth, tokens, hasReference }: { depth: number; tokens: number; hasReference: boolean },
): Need[] {
  const { vocabulary, hiddenSize, tiedEmbeddings } = architecture;
  const options = policyLoadOptions(tuning);
  const isLora = tuning.tune === "lora";
  const weights = weightNeed(architecture, options);
  const ownOutput = tiedEmbeddings ? 0 : FLOAT * vocabulary * hiddenSize;
  // A frozen output matrix has a second copy for the backward pass, as large as the first.
  const frozenOutput = BYTES_PER_WEIGHT[options.precision] * vocabulary * hiddenSize;
  weights.bytes += isLora ? frozenOutput : TRAINED_COPIES * ownOutput;

  const tree = Math.max(depth, Math.min(tokens, tuning.maxTreeTokens));
  const scratch = graphBytes(architecture, {
    tokens: tree,
    depth,
    train: options.train,
    rank: isLora ? tuning.loraRank : 0,
  });
  const remedy = `Lower ${depth >= tuning.maxTreeTokens ? "--max-length or --max-new-tokens" : "--max-tree-tokens"}.`;
  const needs = [
    weights,
    { what: `a tree of ${tree} tokens`, bytes: scratch + CHUNK_COPIES * FLOAT * CHUNK_LOGITS, remedy },
  ];
  if (isLora) needs.push(adapterNeed(architecture, tuning.loraRank));
  if (!hasReference) return needs;
  const bytes = isLora ? needs.at(-1)!.bytes / TRAINED_COPIES : FLOAT * parameterCount(architecture) + ownOutput;
  return [...needs, { what: "the reference policy", bytes, remedy: "Use --tune lora." }];
}

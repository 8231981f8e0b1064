import { z } from "zod";
import { TorchTensor } from "../../formats/torch/read.js";
import { NODE_STATUSES } from "../types.js";

// The stored records, as far as they are read. Fields that repeat others, such as the edges, are not.

const text = z.union([z.string(), z.number().transform(String)], "expected a string");
const verdict = z.union([z.boolean(), z.literal([0, 1]).transform(Boolean)], "expected True or False");
const label = z.number().min(0, "expected 0 to 1").max(1, "expected 0 to 1").nullish();
const tensor = z.custom<TorchTensor>((value) => value instanceof TorchTensor, "expected a tensor");
/** Nothing depends on such a field, so an odd value is dropped and not refused. */
const remark = <Value>(field: z.ZodType<Value>): z.ZodType<Value | null | undefined> => field.nullish().catch(null);

const StoredAnswer = z.object({
  decoded_answer: z.string().nullish(),
  extracted_answer: text.nullish(),
  is_correct: verdict.nullish(),
  truncated: verdict.nullish(),
});
const StoredRollout = StoredAnswer.extend({
  state: tensor.nullish(),
  mean_log_probability: z.number().nullish(),
  num_tokens: z.int().min(0).nullish(),
});
export type StoredRollout = z.output<typeof StoredRollout>;

const scores = { score: z.number().nullish(), original_score: z.number().nullish(), prm_score: label };

const StoredPath = z.object({
  path_id: z.int(),
  agent_name: z.string(),
  parent_path_id: z.int().nullish(),
  ...scores,
  latent_history: tensor.nullish(),
  hidden_states: tensor.nullish(),
  judger_state: tensor.nullish(),
  metadata: z
    .object({
      ...StoredAnswer.shape, // Other tools keep a path's one answer here.
      rollouts: z.array(StoredRollout).nullish(),
      status: z.enum(NODE_STATUSES).nullish(),
      temperature: remark(z.number()),
      diversity_strategy: remark(z.string()),
      base_score: remark(z.number()),
      latent_consistency: remark(z.number()),
      merged_into: remark(z.int()),
      merged_score: remark(z.number()),
    })
    .nullish(),
});
export type StoredPath = z.output<typeof StoredPath>;

const StoredTreeNode = z.object({ path_id: z.int(), ...scores });
export type StoredTreeNode = z.output<typeof StoredTreeNode>;

export const StoredQuestion = z.object({
  question_id: text,
  question: z.string(),
  gold_answer: text,
  final_answer: text.nullish(),
  is_correct: verdict.nullish(),
  paths: z.array(StoredPath),
  tree_structure: z.object({ nodes: z.array(StoredTreeNode).nullish() }).nullish(),
  rollouts: z.array(StoredRollout).nullish(),
});
export type StoredQuestion = z.output<typeof StoredQuestion>;

import { largest, sum } from "../../base/numbers.js";
import { TensorData, type TorchValue, Tuple } from "../../formats/torch/read.js";
import { childrenOf, isLeaf } from "../labels.js";
import { AGENTS, type LatentNode, type LatentQuestion, type Rollout } from "../types.js";
import { FORMAT_VERSION } from "./names.js";

// In these records a `bigint` becomes a Python int, and a `number` a float.
type Fields = Record<string, TorchValue>;

const optionalInt = (value: number | null | undefined): bigint | null =>
  value === null || value === undefined ? null : BigInt(value);
const idsOf = (nodes: readonly LatentNode[]): bigint[] => nodes.map(({ id }) => BigInt(id));
const vectorOf = (values: Float32Array): TensorData => new TensorData("float32", [values.length], values);

function rolloutRecord(rollout: Rollout): Fields {
  return {
    decoded_answer: rollout.decodedAnswer,
    extracted_answer: rollout.extractedAnswer,
    is_correct: rollout.isCorrect,
    truncated: rollout.truncated,
    ...(rollout.state && { state: vectorOf(rollout.state) }),
    ...(rollout.meanLogProbability !== undefined && { mean_log_probability: rollout.meanLogProbability }),
    ...(rollout.tokens !== undefined && { num_tokens: BigInt(rollout.tokens) }),
  };
}

/** The graded answers at or below `node`. */
function gradedCount(nodes: readonly LatentNode[], node: LatentNode): number {
  const own = node.rollouts.filter(({ isCorrect }) => isCorrect !== null).length;
  return own + sum(childrenOf(nodes, node).map((child) => gradedCount(nodes, child)));
}

function stacked({ latents, hidden }: LatentNode): TensorData {
  const values = new Float32Array(latents.length * hidden.length);
  latents.forEach((step, index) => values.set(step, index * hidden.length));
  return new TensorData("float32", [latents.length, hidden.length], values);
}

function sharedFields(node: LatentNode): Fields {
  return {
    path_id: BigInt(node.id),
    agent_name: AGENTS[node.agent]!,
    agent_idx: BigInt(node.agent),
    score: node.score,
    prm_score: node.label,
  };
}

function pathRecord(nodes: readonly LatentNode[], node: LatentNode): Fields {
  return {
    ...sharedFields(node),
    parent_path_id: optionalInt(node.parentId),
    child_path_ids: idsOf(childrenOf(nodes, node)),
    latent_history: stacked(node),
    hidden_states: vectorOf(node.hidden),
    ...(node.judgerState && { judger_state: vectorOf(node.judgerState) }),
    num_latent_steps: BigInt(node.latents.length),
    metadata: {
      temperature: node.temperature ?? null,
      latent_steps: BigInt(node.latents.length),
      diversity_strategy: node.diversityStrategy ?? null,
      base_score: node.baseScore ?? null,
      latent_consistency: node.latentConsistency ?? null,
      status: node.status,
      merged_into: optionalInt(node.mergedInto),
      merged_score: node.mergedScore ?? null,
      num_rollouts: BigInt(gradedCount(nodes, node)),
      ...((isLeaf(node) || node.rollouts.length > 0) && { rollouts: node.rollouts.map(rolloutRecord) }),
    },
  };
}

function treeRecord({ nodes, isCorrect }: LatentQuestion): Fields {
  const edges = nodes.flatMap(({ id, parentId }) =>
    parentId === null ? [] : [new Tuple([BigInt(parentId), BigInt(id)])],
  );
  return {
    nodes: nodes.map((node) => ({
      ...sharedFields(node),
      parent_id: optionalInt(node.parentId),
      children_ids: idsOf(childrenOf(nodes, node)),
      is_leaf: isLeaf(node),
      depth: BigInt(node.agent),
    })),
    edges,
    root_ids: idsOf(nodes.filter(({ parentId }) => parentId === null)),
    is_correct: isCorrect,
    num_nodes: BigInt(nodes.length),
    num_edges: BigInt(edges.length),
    max_depth: BigInt(largest([0, ...nodes.map(({ agent }) => agent)])),
  };
}

/** A question as it is stored, alone or in a batch. */
export function questionRecord(question: LatentQuestion): Fields {
  const { nodes, rollouts } = question;
  return {
    format_version: BigInt(FORMAT_VERSION),
    question_id: question.id,
    question: question.question,
    gold_answer: question.goldAnswer,
    final_answer: question.finalAnswer,
    is_correct: question.isCorrect,
    paths: nodes.map((node) => pathRecord(nodes, node)),
    tree_structure: treeRecord(question),
    ...(rollouts && { rollouts: rollouts.map(rolloutRecord) }),
  };
}

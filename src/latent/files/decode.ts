import { InputError, type Place } from "../../base/errors.js";
import { range, sum } from "../../base/numbers.js";
import { isObject } from "../../formats/files.js";
import { quoted } from "../../formats/torch/errors.js";
import type { TorchTensor } from "../../formats/torch/read.js";
import { checkVersion } from "../../formats/versions.js";
import { AGENTS, type LatentNode, type LatentQuestion, type Rollout } from "../types.js";
import { statesFault, treeFault } from "./checks.js";
import { FORMAT_VERSION } from "./names.js";
import { dropOrphans, mendForeign, type Repair } from "./repairs.js";
import { type StoredPath, StoredQuestion, type StoredRollout, type StoredTreeNode } from "./schema.js";

/** Each is an array of its own in memory, however few bytes the file spends on it. */
const MAX_VECTORS = 10 ** 6;

const invalid = (cause: string, at: Place): InputError =>
  new InputError(cause, "Collect this question again, or move the file out of the collection.", at);

const isJudger = (path: StoredPath): boolean => path.agent_name.toLowerCase() === "judger";

const present = <Fields extends object>(fields: Fields): object =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined && value !== null));

async function rolloutOf(stored: StoredRollout, at: Place): Promise<Rollout> {
  return {
    decodedAnswer: stored.decoded_answer ?? "",
    extractedAnswer: stored.extracted_answer ?? null,
    isCorrect: stored.is_correct ?? null,
    truncated: stored.truncated ?? false,
    ...present({
      state: stored.state && (await vectorOf(stored.state, "the state of an answer", at)),
      meanLogProbability: stored.mean_log_probability,
      tokens: stored.num_tokens,
    }),
  };
}

async function rolloutsFrom(stored: readonly StoredRollout[], at: Place): Promise<Rollout[]> {
  const rollouts: Rollout[] = [];
  for (const rollout of stored) rollouts.push(await rolloutOf(rollout, at));
  return rollouts;
}

async function rolloutsIn({ metadata }: StoredPath, at: Place): Promise<Rollout[]> {
  if (metadata?.rollouts) return rolloutsFrom(metadata.rollouts, at);
  if (metadata?.is_correct === undefined && metadata?.decoded_answer === undefined) return [];
  return [{ ...(await rolloutOf(metadata, at)), extractedAnswer: metadata.extracted_answer || null }];
}

/** The rows of a tensor of shape [rows, d], which may also have axes of size 1. */
async function rowsOf(tensor: TorchTensor | null | undefined, name: string, at: Place): Promise<Float32Array[]> {
  if (!tensor?.length) throw invalid(`${name} is empty`, at);
  const size = tensor.shape.at(-1);
  if (size === undefined || tensor.shape.slice(0, -1).filter((axis) => axis > 1).length > 1) {
    throw invalid(`${name} has the shape [${tensor.shape.join(", ")}], and not that of a list of vectors`, at);
  }
  const values = await tensor.floats();
  return range(tensor.length / size).map((row) => values.slice(row * size, (row + 1) * size));
}

async function vectorOf(tensor: TorchTensor | null | undefined, name: string, at: Place): Promise<Float32Array> {
  const [vector, ...more] = await rowsOf(tensor, name, at);
  if (more.length > 0) throw invalid(`${name} is more than one vector`, at);
  return vector!;
}

async function nodeOf(path: StoredPath, twin: StoredTreeNode | undefined, at: Place): Promise<LatentNode> {
  const { path_id: id, metadata } = path;
  const agent = AGENTS.findIndex((name) => name === path.agent_name.toLowerCase());
  if (agent < 0) throw invalid(`path ${id} has the unknown agent ${quoted(path.agent_name)}`, at);
  const score = path.score ?? path.original_score ?? twin?.score ?? twin?.original_score;
  if (score === null || score === undefined) throw invalid(`path ${id} has no score`, at);
  const latents = await rowsOf(path.latent_history, `the latent_history of path ${id}`, at);
  const hidden = await vectorOf(path.hidden_states, `the hidden_states of path ${id}`, at);
  const optional = {
    judgerState: path.judger_state && (await vectorOf(path.judger_state, `the judger_state of path ${id}`, at)),
    temperature: metadata?.temperature,
    diversityStrategy: metadata?.diversity_strategy,
    baseScore: metadata?.base_score,
    latentConsistency: metadata?.latent_consistency,
    mergedInto: metadata?.merged_into,
    mergedScore: metadata?.merged_score,
  };
  return {
    id,
    agent,
    parentId: path.parent_path_id ?? null,
    latents,
    hidden,
    score,
    label: path.prm_score ?? twin?.prm_score ?? null,
    status: metadata?.status ?? "unexplored",
    rollouts: await rolloutsIn(path, at),
    ...present(optional),
  };
}

function checkVectorCount({ paths, rollouts }: StoredQuestion, at: Place): void {
  const answers = [...(rollouts ?? []), ...paths.flatMap(({ metadata }) => metadata?.rollouts ?? [])];
  const tensors = [
    ...paths.flatMap((path) => [path.latent_history, path.hidden_states, path.judger_state]),
    ...answers.map(({ state }) => state),
  ].filter((tensor) => tensor !== undefined && tensor !== null);
  const count = sum(tensors.map(({ length, shape }) => length / (shape.at(-1) || 1)));
  if (count > MAX_VECTORS) throw invalid(`the question has ${count} vectors, and the limit is ${MAX_VECTORS}`, at);
}

function parse(record: unknown, at: Place): StoredQuestion {
  const parsed = StoredQuestion.safeParse(record);
  if (parsed.success) return parsed.data;
  const { path, message } = parsed.error.issues[0]!;
  const field = path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`)).join("");
  throw invalid(`${field.slice(1) || "the question"}: ${message.replace(/^Invalid input: /, "")}`, at);
}

/** A stored question, checked. One without a format_version is another tool's, and `repairs` gains what it needed. */
export async function decodeQuestion(record: unknown, at: Place, repairs: Set<Repair>): Promise<LatentQuestion> {
  const version = isObject(record) ? record.format_version : undefined;
  if (version !== undefined) checkVersion(typeof version === "number" ? version : NaN, FORMAT_VERSION, at.file);
  const stored = parse(record, at);
  checkVectorCount(stored, at);
  const twins = new Map(stored.tree_structure?.nodes?.map((twin) => [twin.path_id, twin]));
  const nodes: LatentNode[] = [];
  for (const path of stored.paths) if (!isJudger(path)) nodes.push(await nodeOf(path, twins.get(path.path_id), at));

  const byId = new Map<number | null | undefined, LatentNode>(nodes.map((node) => [node.id, node]));
  for (const judger of stored.paths.filter(isJudger)) {
    const leaf = byId.get(judger.parent_path_id);
    if (!leaf) repairs.add("orphans");
    for (const rollout of await rolloutsIn(judger, at)) leaf?.rollouts.push(rollout);
  }

  const isForeign = version === undefined;
  nodes.sort((a, b) => (isForeign ? a.agent - b.agent : 0) || a.id - b.id);
  const question: LatentQuestion = {
    id: stored.question_id,
    question: stored.question,
    goldAnswer: stored.gold_answer,
    finalAnswer: isForeign ? stored.final_answer || null : (stored.final_answer ?? null),
    isCorrect: stored.is_correct ?? false,
    nodes: isForeign ? dropOrphans(nodes, repairs) : nodes,
    ...(stored.rollouts && { rollouts: await rolloutsFrom(stored.rollouts, at) }),
  };
  const fault = treeFault(question.nodes) ?? statesFault(question);
  if (fault) throw invalid(fault, at);
  return isForeign ? mendForeign(question, nodes, repairs) : question;
}

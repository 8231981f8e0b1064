import { ScoreNotFinite } from "../base/errors.js";
import { splitRows } from "../base/matrix.js";
import { range, sum } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { atOnce, type Steps } from "../base/steps.js";
import { forwardTreeInSteps, Layout } from "../inference/forward.js";
import { type Input, mergeSequences, partition, separateSequences } from "../inference/tree.js";
import type { Adapter } from "../models/adapter.js";
import type { Architecture } from "../models/architectures/architecture.js";
import type { Sequence } from "../models/architectures/encoder.js";
import type { Model } from "../models/model.js";
import type { Pooler } from "../models/pooler.js";
import type { Tokenizer } from "../models/tokenizer/tokenizer.js";
import type { Graph } from "../tensor/graph.js";
import { backpropagate, evaluate } from "../tensor/run.js";
import type { Tensor } from "../tensor/tensor.js";
import type { EncodedExample, EncodingSettings } from "./encoding.js";

/** A backbone with a score head, and the way its text is encoded. */
export interface RewardModel {
  model: Model;
  adapter?: Adapter;
  /** Only an encoder has one. */
  pooler?: Pooler;
  /** [hidden, 1]. */
  head: Tensor;
  bias: number;
  tokenizer: Tokenizer;
  encoding: EncodingSettings;
  /** The most tokens in one graph. */
  maxTreeTokens: number;
}

type Examples = readonly EncodedExample[];

/** Under bidirectional attention a prefix's states depend on what follows it. */
export const sharesPrefixes = ({ architecture }: { architecture: Architecture }): boolean => !architecture.encoder;

/** Ids that come without their texts are parted after their first separator. */
function asSequence({ tokenizer, encoding }: RewardModel, { ids, second }: EncodedExample): Sequence {
  if (!tokenizer.hasTokenTypes || encoding.format !== "pair") return { ids };
  return { ids, second: second ?? (ids.indexOf(tokenizer.sepId ?? -1) + 1 || undefined) };
}

/** The token that is read is rounded more finely, so a longer text in the same tree must not run through it. */
function upToRead({ ids, read: [position] }: EncodedExample): Input[] {
  return [{ ids: ids.subarray(0, position) }, { ids: ids.subarray(position, position + 1), key: `${ids[position]}` }];
}

/** What the head reads, from one tree: the final states at every position read, or the pooler's row for each example. */
function* readStates(g: Graph, reward: RewardModel, examples: Examples): Steps<Tensor> {
  const { model, adapter, pooler } = reward;
  // Rounding errors cancel in a mean, so only a token that is read alone is rounded finely.
  const isFine = (example: EncodedExample): boolean => readCount(example) === 1;
  const { nodes, ends } = sharesPrefixes(model)
    ? mergeSequences(examples.map((example) => (isFine(example) ? upToRead(example) : [{ ids: example.ids }])))
    : separateSequences(examples.map((example) => asSequence(reward, example)));
  const layout = new Layout(nodes, model.architecture);
  const keepRows = examples.flatMap(({ read: [start, end] }, i) =>
    range(end - start, start).map((position) => layout.rowAt(ends[i]!, position)),
  );
  const fine = examples.flatMap((example) => range(readCount(example)).map(() => isFine(example)));
  const states = yield* forwardTreeInSteps(g, model, layout, { keepRows, fine: (place) => fine[place]!, adapter });
  if (!pooler) return states;
  return pooler.forward(g, keepRows.length > examples.length ? g.meanOfRuns(states, examples.map(readCount)) : states);
}

function* readScores(g: Graph, reward: RewardModel, examples: Examples): Steps<Tensor> {
  return g.matmul(yield* readStates(g, reward, examples), reward.head);
}

const readCount = ({ read: [start, end] }: EncodedExample): number => end - start;

const rowCounts = ({ pooler }: RewardModel, examples: Examples): number[] => examples.map(pooler ? () => 1 : readCount);

/** Each example's mean over its rows. */
function pool(reward: RewardModel, values: Float32Array, examples: Examples): Float32Array[] {
  const counts = rowCounts(reward, examples);
  const rows = splitRows(values, values.length / sum(counts));
  return counts.map((count) => {
    const own = rows.splice(0, count);
    return own[0]!.map((_, column) => sum(own.map((row) => row[column]!)) / own.length);
  });
}

async function pooledOverTrees(
  reward: RewardModel,
  examples: Examples,
  read: typeof readStates,
  task: string,
  call: Call,
): Promise<Float32Array[]> {
  const results = new Array<Float32Array>(examples.length);
  const parts = partition(
    examples.map(({ ids }) => ids),
    reward.maxTreeTokens,
    sharesPrefixes(reward.model),
  );
  let done = 0;
  const report = (): void =>
    call.onProgress?.({ kind: "advance", task, done, total: examples.length, unit: "responses" });
  for (const { members } of parts) {
    call.signal?.throwIfAborted();
    report();
    const part = members.map((index) => examples[index]!);
    const [values] = await evaluate(reward.model.device, function* (g) {
      return [yield* read(g, reward, part)];
    });
    pool(reward, values!, part).forEach((pooled, i) => (results[members[i]!] = pooled));
    done += members.length;
  }
  report();
  return results;
}

/** The one way to score, for training, evaluation and use. */
export async function scoreExamples(reward: RewardModel, examples: Examples, call: Call = {}): Promise<number[]> {
  const scores = (await pooledOverTrees(reward, examples, readScores, "Scoring", call)).map(
    ([score]) => score! + reward.bias,
  );
  if (scores.every(Number.isFinite)) return scores;
  throw new ScoreNotFinite("A score is not finite. The weights are damaged, or training has diverged.");
}

/** What the head sees of each example. */
export function exampleFeatures(reward: RewardModel, examples: Examples, call: Call): Promise<Float32Array[]> {
  return pooledOverTrees(reward, examples, readStates, "Encoding", call);
}

/** Scores the examples as one tree, asks `gradient` for dL/d(score), and adds the gradient to the trained parameters. */
export function backpropagateScores(
  reward: RewardModel,
  examples: Examples,
  gradient: (scores: number[]) => ArrayLike<number>,
): Promise<void> {
  return backpropagate(
    reward.model.device,
    (g) => atOnce(readScores(g, reward, examples)),
    (values) => {
      const gradients = gradient(pool(reward, values, examples).map(([score]) => score! + reward.bias));
      const counts = rowCounts(reward, examples);
      return Float32Array.from(counts.flatMap((count, i) => Array<number>(count).fill(gradients[i]! / count)));
    },
  );
}

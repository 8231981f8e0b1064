// The reranker's first two stages, which need no search over sequences. Both take seconds, so neither is saved.
import { digest } from "../../base/digest.js";
import { mean, sum } from "../../base/numbers.js";
import type { Call } from "../../base/progress.js";
import { normaliseAnswer, vqaAccuracy } from "../../grading/vqa/metric.js";
import { AdamW } from "../../tensor/adamw.js";
import { Epochs } from "../../training/epochs.js";
import { takeStep } from "../../training/loop.js";
import { type Asking, ruleFor } from "../asking.js";
import { FEATURES } from "../model/features.js";
import type { PoolInput } from "../model/networks.js";
import { greedyPicks, outputsOf, type Policy } from "../model/plackett-luce.js";
import { SCALE, SHIFT } from "../model/reranker.js";
import type { Selector } from "../model/selector.js";
import { sampleQueries } from "../pools.js";
import type { Corpus } from "../retrieval/corpus.js";
import type { BeamRecord } from "../types.js";
import { inputOf } from "./groups.js";
import { marginalLoss, nextPickLoss } from "./losses.js";
import { hasRewardSpread } from "./rewards.js";

const AGREEMENT = { learningRate: 0.01, batchSize: 32, epochs: 8 };
const LIKELIHOOD = { learningRate: 0.001, batchSize: 16, epochs: 10 };
const MOST_STEPS = 1000;
/** `MOST_STEPS` could not make use of more. */
const MOST_AGREEMENT_QUERIES = 20_000;
/** A feature that varies less than this in training is not scaled up further. */
const LEAST_DEVIATION = 0.01;

/** A pool with each member's reward, or NaN where that is unknown. */
export interface RewardedPool {
  input: PoolInput;
  rewards: number[];
  /** Each member's answer, where the second pick is to be learnt too. */
  answers?: string[];
}

/**
 * The accuracy to expect of a model that sees two examples. It copies an answer that both give. Otherwise it copies the
 * better one's half of the time and the other's a quarter, and is sometimes right by itself. So a sure answer is best
 * shown twice, and an unsure one beside another.
 */
const pairReward = (first: number, second: number, agree: boolean): number =>
  agree ? first : first / 2 + second / 4 + 0.15;

/** `collect shots` needs the first stage twice: for the shortlists, and to train on from. */
const learnt = new WeakMap<Corpus, { key: string; values: Float32Array[] }>();

/**
 * Rewards an example by the accuracy that its own answer would get for the query. That needs no model, so every training
 * item outside `validation` is a query. Its pool has neither itself nor its image, just as a new question's has not.
 */
export async function learnAgreement(
  selector: Selector,
  { corpus, asking, validation }: { corpus: Corpus; asking: Asking; validation: readonly number[] },
  seed: number,
  call: Call,
): Promise<void> {
  const { pool: rule, width } = selector.config;
  selector.config = { ...selector.config, stage: "agreement" };
  const key = digest([rule, width, validation, seed]);
  const known = learnt.get(corpus);
  if (known?.key === key)
    return [...selector.weights.values()].forEach((tensor, at) => tensor.write(known.values[at]!));
  const barred = new Set(validation);
  const usable = corpus.train.filter(({ index, answers }) => answers.length > 0 && !barred.has(index));
  const queries = sampleQueries(usable, MOST_AGREEMENT_QUERIES, seed).map(({ index }) => corpus.query(index));
  const pools = await corpus.nearest(queries, rule.poolSize, rule, call);
  const data = queries.map((query, at): RewardedPool => {
    const { answers, index } = query.item;
    const right = new Set(answers.map((answer) => normaliseAnswer(answer) || answer));
    const rewardOf = (member: number): number =>
      right.has(corpus.profile(member).answer)
        ? vqaAccuracy(corpus.train[member]!.shownAnswer, answers, ruleFor(asking, index).metric)
        : 0;
    return {
      input: corpus.input(query, pools[at]!),
      rewards: pools[at]!.map(rewardOf),
      answers: pools[at]!.map((member) => corpus.profile(member).answer),
    };
  });
  standardise(selector, data);
  await fit(selector, data, AGREEMENT, seed, call);
  learnt.set(corpus, { key, values: [...selector.weights.values()].map((tensor) => tensor.read()) });
}

/** Rewards an example by what the beam search's first round found it to be worth to the answering model. */
export async function learnLikelihood(
  selector: Selector,
  { corpus, records }: { corpus: Corpus; records: readonly (BeamRecord & { pool: number[] })[] },
  seed: number,
  call: Call,
): Promise<void> {
  const data = records.flatMap(({ singles, ...query }) => {
    if (!singles) return [];
    const rewards = query.pool.map((member) => singles.scores[singles.examples.indexOf(member)] ?? NaN);
    return { input: inputOf(query, corpus), rewards };
  });
  await fit(selector, data, LIKELIHOOD, seed, call);
  selector.config = { ...selector.config, stage: "likelihood" };
}

function standardise({ weights }: Selector, data: readonly RewardedPool[]): void {
  const width = FEATURES.length;
  const [sums, squares] = [new Float64Array(width), new Float64Array(width)];
  let members = 0;
  for (const { input } of data) {
    const { values } = input.features();
    for (let at = 0; at < values.length; at++) {
      sums[at % width]! += values[at]!;
      squares[at % width]! += values[at]! ** 2;
    }
    members += input.pool.length;
  }
  if (members === 0) return;
  const variance = (at: number): number => squares[at]! / members - (sums[at]! / members) ** 2;
  weights.get(SHIFT)!.write(Float32Array.from(sums, (total) => -total / members));
  weights.get(SCALE)!.write(Float32Array.from(sums, (_, at) => Math.max(variance(at), LEAST_DEVIATION ** 2) ** -0.5));
}

const hasSpread = ({ rewards }: RewardedPool): boolean =>
  hasRewardSpread(rewards.filter((reward) => !Number.isNaN(reward)));

/** The marginal loss of the first pick, less the expected reward of the pair that follows the likeliest first pick. */
function lossesOf(policy: Policy, pool: RewardedPool): ReturnType<typeof marginalLoss>[] {
  const { rewards, answers } = pool;
  const losses = hasSpread(pool) ? [marginalLoss(policy, rewards)] : [];
  if (!answers || answers.length < 2) return losses;
  const first = greedyPicks(policy, 1)[0]!.position;
  const pairs = rewards.map((reward, k) => pairReward(rewards[first]!, reward, answers[k] === answers[first]));
  return [...losses, nextPickLoss(policy, [first], pairs)];
}

/** Adds the gradient of the batch's mean loss to the weights, and gives that loss. */
export async function addPoolGradient(selector: Selector, batch: readonly RewardedPool[]): Promise<number> {
  const losses: number[] = [];
  const inputs = batch.map(({ input }) => input);
  await selector.addGradient(inputs, undefined, (policy, row) => {
    const parts = lossesOf(policy, batch[row]!);
    losses.push(sum(parts.map(({ loss }) => loss)));
    const total = new Float64Array(outputsOf(policy).length);
    for (const { gradient } of parts) gradient.forEach((value, at) => (total[at]! += value / batch.length));
    return total;
  });
  return mean(losses);
}

async function fit(
  selector: Selector,
  data: readonly RewardedPool[],
  { learningRate, batchSize, epochs }: typeof AGREEMENT,
  seed: number,
  { signal }: Call,
): Promise<void> {
  if (!data.some(hasSpread)) return;
  const batches = new Epochs(data, batchSize, seed, "single examples");
  const steps = Math.min(MOST_STEPS, epochs * batches.stepsPerEpoch);
  const accumulate = async (step: number): Promise<{ loss: number; tokens: number }> => ({
    loss: await addPoolGradient(selector, batches.batchAt(step)),
    tokens: 1,
  });
  const settings = { learningRate, warmupRatio: 0, schedule: "cosine", weightDecay: 0.01, maxGradNorm: 0 } as const;
  await using optimiser = await AdamW.create(selector.device, selector.parameters);
  for (let step = 0; step < steps; step++) {
    signal?.throwIfAborted();
    await takeStep({ steps, accumulate }, optimiser, step, settings);
  }
}

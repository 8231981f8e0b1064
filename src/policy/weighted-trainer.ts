import { mean, percent, range } from "../base/numbers.js";
import { type Call, note } from "../base/progress.js";
import type { PromptGroup } from "../data/types.js";
import { Batches } from "../reward/batches.js";
import { evaluateScores, type Evaluation } from "../reward/metrics.js";
import type { Device } from "../tensor/device.js";
import type { Tensor } from "../tensor/tensor.js";
import type { StepMetrics, Trainer } from "../training/loop.js";
import { padLiterally } from "./encoding.js";
import type { Policy } from "./policy.js";
import { byPrompt } from "./prompt-groups.js";
import type { ScoredRow } from "./scored-rows.js";
import { backpropagateSequences, predict, type Predictor, type Sequence } from "../inference/sequences.js";
import { isScripted, scriptedRewards, tokenWeights, weightedLoss, type Weighting } from "./weighting.js";

export interface EncodedRow extends ScoredRow {
  sequence: Sequence;
}

interface WeightedRow {
  sequence: Sequence;
  score: number;
  weight: number;
}

/** How one set of weights does on the held-out rows. */
export interface Likelihood extends Partial<
  Pick<Evaluation, "accuracy" | "interval" | "lengthBaseline" | "lengthRule" | "pairs">
> {
  /** The mean over rows of ℓ, a row's mean -ln p. `accuracy` is the share of pairs whose better answer has the lower ℓ. */
  meanLoss: number;
}

/** Adds the gradient of one batch's weighted loss. With `padId`, the batch is padded as the teaching script pads it. */
export async function accumulateWeighted(
  predictor: Predictor,
  batch: readonly WeightedRow[],
  { weighting, padId }: { weighting: Weighting; padId?: number },
  { signal }: Call,
): Promise<StepMetrics> {
  const own = batch.map(({ sequence }) => sequence);
  const sequences = padId === undefined ? own : padLiterally(own, padId);
  const rows = batch.map((row, i) => ({ ...row, isReal: Array.from(sequences[i]!.targets, (id) => id !== padId) }));
  // R couples the rows, which may lie in several trees, so it takes a pass of its own.
  const rewards = isScripted(weighting) ? scriptedRewards(rows, await predict(predictor, sequences, { signal })) : [];
  const weights = tokenWeights(weighting, rows, rewards);
  const gradient = (_: unknown, i: number): number[] => rows[i]!.isReal.map((isReal) => (isReal ? -weights[i]! : 0));
  const { predictions, tokens } = await backpropagateSequences(predictor, sequences, gradient, { signal });
  return { ...weightedLoss(rows, predictions, weights), tokens, ...(rewards.length > 0 && { reward: mean(rewards) }) };
}

/** Fine-tunes on responses, each as much as its weight says. */
export class WeightedTrainer implements Trainer<Likelihood> {
  readonly device: Device;
  readonly parameters: ReadonlyMap<string, Tensor>;
  readonly steps: number;
  readonly evaluate?: Trainer<Likelihood>["evaluate"];
  readonly memo: { evaluatedStep: number; before?: Likelihood } = { evaluatedStep: -1 };
  private readonly batches: Batches<WeightedRow>;

  constructor(
    private readonly policy: Policy,
    private readonly data: { train: WeightedRow[]; heldOut: EncodedRow[] },
    private readonly settings: {
      weighting: Weighting;
      literal: boolean;
      batchSize: number;
      epochs: number;
      seed: number;
      effectiveSampleSize?: number;
    },
  ) {
    this.device = policy.language.model.device;
    this.parameters = policy.parameters;
    this.batches = new Batches(data.train, settings, () => 1);
    this.steps = this.batches.count;
    if (data.heldOut.length > 0) this.evaluate = (call, step) => this.evaluateHeldOut(step, call);
  }

  get evaluatedStep(): number {
    return this.memo.evaluatedStep;
  }

  async accumulate(step: number, call: Call): Promise<StepMetrics> {
    const { weighting, literal, effectiveSampleSize } = this.settings;
    const padId = literal ? this.policy.source.endId : undefined;
    const metrics = await accumulateWeighted(this.policy.at(1), this.batches.at(step), { weighting, padId }, call);
    return effectiveSampleSize === undefined ? metrics : { ...metrics, effectiveSampleSize };
  }

  private async evaluateHeldOut(step: number, call: Call): Promise<Likelihood> {
    const rows = this.data.heldOut;
    const predictions = await predict(
      this.policy.at(1),
      rows.map(({ sequence }) => sequence),
      call,
    );
    const fits = rows.map((row, index) => ({ ...row, fit: mean(predictions[index]!.logProbs) }));
    const compared = byPrompt(fits).filter((own) => own.some(({ score }) => score !== own[0]!.score));
    const likelihood: Likelihood = { meanLoss: -mean(fits.map(({ fit }) => fit)) };
    if (compared.length > 0) {
      const scores = compared.map((own) => own.map(({ fit }) => fit));
      const { accuracy, interval, lengthBaseline, lengthRule, pairs } = evaluateScores(compared.map(asPairs), scores);
      Object.assign(likelihood, { accuracy, interval, lengthBaseline, lengthRule, pairs });
    }
    this.memo.before ??= likelihood;
    this.memo.evaluatedStep = step;
    const share =
      likelihood.accuracy === undefined
        ? ""
        : `; the better answer is likelier in ${percent(likelihood.accuracy)} of pairs`;
    note(call, `Step ${step}: evaluation loss ${likelihood.meanLoss.toFixed(3)}${share}.`);
    return likelihood;
  }
}

function asPairs(rows: readonly ScoredRow[]): PromptGroup {
  const pairs = rows.flatMap(({ score }, chosen) =>
    range(rows.length)
      .filter((other) => score > rows[other]!.score)
      .map((rejected) => ({ chosen, rejected, margin: 0 })),
  );
  return {
    prompt: rows[0]!.prompt,
    joined: false,
    responses: rows.map(({ response }) => response),
    pairs,
    ratings: [],
  };
}

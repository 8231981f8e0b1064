import { chunks, mean, sum } from "../../base/numbers.js";
import { type Call, warn } from "../../base/progress.js";
import { Random } from "../../base/random.js";
import type { Device } from "../../tensor/device.js";
import type { Storage } from "../../tensor/storage.js";
import type { Tensor } from "../../tensor/tensor.js";
import { Epochs } from "../../training/epochs.js";
import { type StepMetrics, train, type Trainer } from "../../training/loop.js";
import type { Metrics } from "../../training/metrics-log.js";
import type { RunFolder } from "../../training/run-folder.js";
import { Snapshot } from "../../training/snapshot.js";
import type { Weights } from "../../training/weights.js";
import { networkFor } from "../model/networks.js";
import { randomDropout } from "../model/pointer.js";
import type { Selector } from "../model/selector.js";
import { inOrder } from "../prompt.js";
import type { Corpus } from "../retrieval/corpus.js";
import type { BeamRecord, Order, PoolRule } from "../types.js";
import { type HoldOut, holdOutQueries, inputOf, type PooledQuery } from "./groups.js";
import { supervisedLoss } from "./losses.js";

export const SUPERVISED_DEFAULTS = {
  width: 256,
  epochs: 20,
  learningRate: 1e-4,
  batchSize: 64,
  warmupRatio: 0.05,
  weightDecay: 1e-3,
  attentionDropout: 0.1,
  dropout: 0.5,
  validationShare: 0.1,
  seed: 42,
};
/** A reranker has a thousand weights, and has learnt from two stages before this one. */
export const RERANKER_DEFAULTS = { width: 32, epochs: 10, learningRate: 1e-3, batchSize: 16 };
export const supervisedDefaults = (rule: Pick<PoolRule, "sampler">): typeof SUPERVISED_DEFAULTS => ({
  ...SUPERVISED_DEFAULTS,
  ...(networkFor(rule) === "reranker" && RERANKER_DEFAULTS),
});
export type SupervisedSettings = typeof SUPERVISED_DEFAULTS & { saveEvery?: number };

export interface SupervisedResult {
  trainQueries: number;
  heldOutQueries: number;
  steps: number;
  /** The epoch whose weights were kept. */
  bestEpoch: number;
  /** Before training, and after each epoch. Empty if nothing was held out. */
  heldOutLosses: number[];
  trainSeconds: number;
}

/** A query's best example sequences, as positions in its pool in the order of picking. */
export interface LabelledQuery extends PooledQuery {
  sequences: number[][];
}

export function labelBeams({ queryId, rows, pool }: BeamRecord & { pool: number[] }, order: Order): LabelledQuery {
  return { queryId, pool, sequences: rows.map((row) => inOrder(order, row).map((index) => pool.indexOf(index))) };
}

/** Each row of the beam data is one example, scored against its query's whole pool. */
export class SupervisedTrainer implements Trainer<Metrics> {
  readonly device: Device;
  readonly parameters: Weights;
  readonly state: ReadonlyMap<string, Tensor>;
  readonly steps: number;
  readonly memo = { losses: [] as number[] };
  readonly evaluate?: Trainer<Metrics>["evaluate"];
  readonly epochs: Epochs<{ query: LabelledQuery; sequence: number[] }>;
  private readonly best: Snapshot;

  constructor(
    storage: Storage,
    private readonly selector: Selector,
    private readonly corpus: Corpus,
    private readonly data: HoldOut<LabelledQuery>,
    private readonly settings: SupervisedSettings,
  ) {
    this.device = storage.device;
    this.parameters = selector.parameters;
    this.best = new Snapshot(storage, this.parameters);
    this.state = this.best.state;
    const examples = data.train.flatMap((query) => query.sequences.map((sequence) => ({ query, sequence })));
    this.epochs = new Epochs(examples, settings.batchSize, settings.seed);
    this.steps = settings.epochs * this.epochs.stepsPerEpoch;
    if (data.heldOut.length > 0) this.evaluate = (call, step) => this.validate(step / this.epochs.stepsPerEpoch, call);
  }

  get evaluatedStep(): number {
    return (this.memo.losses.length - 1) * this.epochs.stepsPerEpoch;
  }

  /** The first with the lowest held-out loss, or else the last. */
  get bestEpoch(): number {
    const trained = this.memo.losses.slice(1);
    return trained.indexOf(trained.reduce((a, b) => Math.min(a, b), Infinity)) + 1 || this.settings.epochs;
  }

  async accumulate(step: number): Promise<StepMetrics> {
    const { attentionDropout, dropout, seed } = this.settings;
    const examples = this.epochs.batchAt(step);
    const batch = examples.map(({ query }) => inputOf(query, this.corpus));
    const losses: number[] = [];
    const masks = randomDropout(attentionDropout, dropout, new Random(seed, "dropout", step));
    await this.selector.addGradient(batch, masks, (scores, row) => {
      const { loss, gradient } = supervisedLoss(scores, examples[row]!.sequence);
      losses.push(loss);
      return gradient.map((value) => value / examples.length);
    });
    return { loss: mean(losses), tokens: sum(batch.map(({ pool }) => pool.length)) };
  }

  keepBest(): void {
    if (this.evaluate) this.best.restore();
  }

  private async validate(epoch: number, call: Call): Promise<Metrics> {
    const losses: number[] = [];
    for (const queries of chunks(this.data.heldOut, this.settings.batchSize)) {
      call.signal?.throwIfAborted();
      const scores = await this.selector.policies(queries.map((query) => inputOf(query, this.corpus)));
      queries.forEach(({ sequences }, row) =>
        losses.push(...sequences.map((p) => supervisedLoss(scores[row]!, p).loss)),
      );
    }
    this.memo.losses[epoch] = mean(losses);
    if (this.bestEpoch === epoch) this.best.take();
    return { loss: mean(losses) };
  }
}

/** Trains `selector` in place, and leaves the run for the caller to finish. */
export async function trainSupervised(
  storage: Storage,
  selector: Selector,
  { queries, corpus }: { queries: readonly LabelledQuery[]; corpus: Corpus },
  settings: SupervisedSettings,
  run: RunFolder,
  call: Call,
): Promise<SupervisedResult> {
  const data = holdOutQueries(queries, settings.validationShare, settings.seed);
  const trainer = new SupervisedTrainer(storage, selector, corpus, data, settings);
  const loop = { ...settings, schedule: "cosine", maxGradNorm: 0, evalEvery: trainer.epochs.stepsPerEpoch } as const;
  const { step, seconds } = await train(trainer, loop, run, call);
  trainer.keepBest();
  selector.config = { ...selector.config, stage: "supervised" };

  const { bestEpoch, memo } = trainer;
  if (data.heldOut.length === 0) warn(call, "No query was held out, so the last weights are kept.");
  else if (selector.config.network === "pointer" && memo.losses[bestEpoch]! >= memo.losses[0]!)
    warn(call, "Supervised training did not lower the held-out loss. More queries may help.");
  return {
    trainQueries: data.train.length,
    heldOutQueries: data.heldOut.length,
    steps: step,
    bestEpoch,
    heldOutLosses: memo.losses,
    trainSeconds: seconds,
  };
}

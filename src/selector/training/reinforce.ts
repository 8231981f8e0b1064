import { mean } from "../../base/numbers.js";
import type { Call } from "../../base/progress.js";
import { Random } from "../../base/random.js";
import type { Device } from "../../tensor/device.js";
import { Epochs } from "../../training/epochs.js";
import type { StepMetrics, Trainer } from "../../training/loop.js";
import type { Metrics } from "../../training/metrics-log.js";
import type { Weights } from "../../training/weights.js";
import { randomDropout } from "../model/pointer.js";
import { sequenceLogProbability, softmax } from "../model/plackett-luce.js";
import type { Selector } from "../model/selector.js";
import { type EmbeddedGroup, embedGroup, type Group, type GroupData } from "./groups.js";
import { advantagesOf, expectedReward, grpoLoss, nextKlWeight, standardised, weightedCrossEntropy } from "./losses.js";

export const RL_DEFAULTS = {
  rceEpochs: 5,
  rceLearningRate: 1e-4,
  startTemperature: 2,
  endTemperature: 0.5,
  labelSmoothing: 0.1,
  rawRewards: false,
  grpoEpochs: 3,
  grpoLearningRate: 1e-5,
  clip: 0.2,
  klWeight: 0.1,
  freezeBackbone: false,
  weightDecay: 0.01,
  maxGradNorm: 1,
  attentionDropout: 0.1,
  dropout: 0.1,
  validationShare: 0.2,
  seed: 42,
};
/** A reranker has a thousand weights, and takes larger steps. */
export const RERANKER_RL_DEFAULTS = { rceLearningRate: 3e-4, grpoLearningRate: 3e-4 };
export type RlSettings = typeof RL_DEFAULTS & { saveEvery?: number };

/** Means over the held-out groups. */
export type HeldOut = { loss: number; expectedReward: number };

/** For each held-out group: the RCE loss with raw rewards at a temperature of 1, and the expected reward. */
export async function evaluateHeldOut(
  selector: Selector,
  data: GroupData,
  smoothing: number,
  call: Call,
): Promise<HeldOut[]> {
  const results: HeldOut[] = [];
  for (const group of data.heldOut) {
    call.signal?.throwIfAborted();
    const { sequences, rewards, ...input } = embedGroup(group, data);
    const scores = await selector.policy(input);
    const { loss } = weightedCrossEntropy(scores, sequences, softmax(rewards), smoothing);
    results.push({ loss, expectedReward: expectedReward(scores, sequences, rewards) });
  }
  return results;
}

/** One group is one step. The held-out groups are evaluated before the first epoch and after each. */
abstract class GroupTrainer implements Trainer<Metrics> {
  readonly device: Device;
  readonly steps: number;
  readonly stepsPerEpoch: number;
  parameters: Weights;
  /** `history` is by epoch, and null where nothing is held out. */
  readonly memo: { history: (HeldOut | null)[]; klWeight: number };
  /** Saves the selector of an epoch, counted from 1. */
  onEpoch?: (epoch: number) => Promise<void>;
  private readonly epochs: Epochs<Group>;

  constructor(
    readonly phase: "rce" | "grpo",
    protected readonly selector: Selector,
    private readonly data: GroupData,
    protected readonly settings: RlSettings,
  ) {
    this.device = selector.device;
    this.parameters = selector.parameters;
    this.epochs = new Epochs(data.train, 1, settings.seed, phase);
    this.stepsPerEpoch = this.epochs.stepsPerEpoch;
    this.steps = settings[`${phase}Epochs`] * this.stepsPerEpoch;
    this.memo = { history: [], klWeight: settings.klWeight };
  }

  get evaluatedStep(): number {
    return (this.memo.history.length - 1) * this.stepsPerEpoch;
  }

  async accumulate(step: number): Promise<StepMetrics> {
    const input = embedGroup(this.epochs.batchAt(step)[0]!, this.data);
    return { ...(await this.learn(input, step)), tokens: input.pool.length };
  }

  async evaluate(call: Call, step: number): Promise<Metrics> {
    const epoch = step / this.stepsPerEpoch;
    const results = await evaluateHeldOut(this.selector, this.data, this.settings.labelSmoothing, call);
    const meanOf = (key: keyof HeldOut): number => mean(results.map((group) => group[key]));
    const means = results.length > 0 ? { loss: meanOf("loss"), expectedReward: meanOf("expectedReward") } : null;
    if (epoch > 0) await this.onEpoch?.(epoch);
    this.memo.history[epoch] = means;
    return means ?? {};
  }

  protected abstract learn(input: EmbeddedGroup, step: number): Promise<Metrics & { loss: number }>;
}

/** Reward-weighted cross-entropy, with weights softmax(z / T). */
export class RceTrainer extends GroupTrainer {
  constructor(selector: Selector, data: GroupData, settings: RlSettings) {
    super("rce", selector, data, settings);
  }

  protected async learn(input: EmbeddedGroup, step: number): Promise<Metrics & { loss: number }> {
    const { startTemperature, endTemperature, rawRewards, labelSmoothing, attentionDropout, dropout } = this.settings;
    const temperature = startTemperature + ((endTemperature - startTemperature) * step) / Math.max(1, this.steps - 1);
    const weights = softmax(rawRewards ? input.rewards : standardised(input.rewards), temperature);
    const masks = randomDropout(attentionDropout, dropout, new Random(this.settings.seed, "rce dropout", step));
    const metrics = { loss: 0, temperature };
    await this.selector.addGradient([input], masks, (scores) => {
      const { loss, gradient } = weightedCrossEntropy(scores, input.sequences, weights, labelSmoothing);
      metrics.loss = loss;
      return gradient;
    });
    return metrics;
  }
}

/** GRPO without dropout. `old` is a frozen copy of the selector as this phase found it. */
export class GrpoTrainer extends GroupTrainer {
  private readonly oldLogProbabilities = new Map<number, number[]>();

  constructor(
    selector: Selector,
    private readonly old: Selector,
    data: GroupData,
    settings: RlSettings,
  ) {
    super("grpo", selector, data, settings);
    if (settings.freezeBackbone)
      this.parameters = new Map([...selector.weights].filter(([name]) => /^(attention|norm|linear)\./.test(name)));
  }

  protected async learn(input: EmbeddedGroup): Promise<Metrics & { loss: number }> {
    const group = { advantages: advantagesOf(input.rewards), oldLogProbabilities: await this.underOld(input) };
    const { klWeight } = this.memo;
    const metrics = { loss: 0, kl: 0, klWeight };
    await this.selector.addGradient([input], undefined, (scores) => {
      const { gradient, ...values } = grpoLoss(scores, input.sequences, group, { clip: this.settings.clip, klWeight });
      Object.assign(metrics, values);
      return gradient;
    });
    this.memo.klWeight = nextKlWeight(klWeight, metrics.kl);
    return metrics;
  }

  private async underOld({ queryId, sequences, ...input }: EmbeddedGroup): Promise<number[]> {
    const known = this.oldLogProbabilities.get(queryId);
    if (known) return known;
    const scores = await this.old.policy(input);
    const logs = sequences.map((sequence) => sequenceLogProbability(scores, sequence));
    this.oldLogProbabilities.set(queryId, logs);
    return logs;
  }
}

import { sum } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { Batches } from "../reward/batches.js";
import { judgementCount, regroup } from "../reward/encoded-groups.js";
import { responseLogProbs } from "../reward/implicit/replies.js";
import { objectiveOf } from "../reward/loss.js";
import { type Baselines, evaluateScores, type Evaluation } from "../reward/metrics.js";
import { type TrainingData, validationOn } from "../reward/trainer.js";
import type { Device } from "../tensor/device.js";
import type { Storage } from "../tensor/storage.js";
import type { Tensor } from "../tensor/tensor.js";
import type { StepMetrics, Trainer } from "../training/loop.js";
import {
  accumulateDpo,
  batchSizeOf,
  dpoLoss,
  type DpoObjective,
  implicitRewards,
  type PreferenceGroup,
} from "./dpo.js";
import type { Policy } from "./policy.js";

/** Of the implicit reward. `loss` is the training loss. */
export interface DpoEvaluation extends Evaluation {
  /** The mean of -ln p over the chosen responses' tokens. */
  chosenLoss: number;
  referenceChosenLoss: number;
}

/** The reference is the policy before its first step. Its log-probabilities are taken then, and saved with the run's state. */
export class DpoTrainer implements Trainer<DpoEvaluation> {
  readonly device: Device;
  readonly parameters: ReadonlyMap<string, Tensor>;
  readonly steps: number;
  readonly evaluate?: (call: Call) => Promise<DpoEvaluation>;
  readonly validation: Trainer<DpoEvaluation>["validation"];
  readonly state: ReadonlyMap<string, Tensor>;
  readonly memo?: object;
  private readonly batches: Batches<PreferenceGroup>;
  private readonly groups: PreferenceGroup[];
  /** ln π_ref of the responses of `groups`, in order. */
  private readonly stored: Tensor;
  private reference?: Map<PreferenceGroup, number[]>;
  /** The weights are still the reference's. */
  private isAtStart = false;

  constructor(
    storage: Storage,
    private readonly policy: Policy,
    { train, validation = [], heldOut }: TrainingData<PreferenceGroup>,
    private readonly settings: DpoObjective & { batchSize: number; epochs: number; seed: number; baselines: Baselines },
  ) {
    this.device = policy.language.model.device;
    this.parameters = policy.parameters;
    this.batches = new Batches(train, settings, judgementCount);
    this.steps = this.batches.count;
    this.groups = [...train, ...validation, ...heldOut];
    this.stored = storage.zeros("f32", [sum(this.groups.map(({ examples }) => examples.length))]);
    if (heldOut.length > 0) this.evaluate = (call) => this.evaluateOn(heldOut, call);
    const score = async (groups: PreferenceGroup[], call: Call): Promise<number[][]> =>
      this.rewardsOf(groups, await this.logProbsOf(groups, call));
    this.validation = validationOn(validation, score, objectiveOf({ centreWeight: 0 }, []), storage, this);
    this.state = new Map([["reference/log_probs", this.stored], ...(this.validation?.best.state ?? [])]);
    this.memo = this.validation?.best.memo;
  }

  async prepare(call: Call): Promise<void> {
    const logProbs = await this.logProbsOf(this.groups, call, "Scoring with the reference");
    this.stored.write(Float32Array.from(logProbs.flat()));
    this.isAtStart = true;
  }

  accumulate(step: number, call: Call): Promise<StepMetrics> {
    this.isAtStart = false;
    return accumulateDpo(
      this.policy.at(1),
      this.batches.at(step),
      (group) => this.referenceOf(group),
      this.settings,
      call,
    );
  }

  /** The loop fills `stored` before anything asks for it, by `prepare` or from the saved state. */
  private referenceOf(group: PreferenceGroup): number[] {
    this.reference ??= new Map(regroup(this.groups, [...this.stored.read()]).map((own, g) => [this.groups[g]!, own]));
    return this.reference.get(group)!;
  }

  private async logProbsOf(groups: PreferenceGroup[], call: Call, task = "Scoring"): Promise<number[][]> {
    if (this.isAtStart) return groups.map((group) => this.referenceOf(group));
    const responses = groups.flatMap(({ examples }) => examples);
    return regroup(groups, await responseLogProbs(this.policy.at(1), responses, call, task));
  }

  private rewardsOf(groups: PreferenceGroup[], logProbs: number[][]): number[][] {
    return groups.map((group, g) => implicitRewards(group, logProbs[g]!, this.referenceOf(group), this.settings));
  }

  private async evaluateOn(groups: PreferenceGroup[], call: Call): Promise<DpoEvaluation> {
    const { settings } = this;
    const [now, before] = [await this.logProbsOf(groups, call), groups.map((group) => this.referenceOf(group))];
    const size = batchSizeOf(groups);
    const chosenLoss = (logProbs: number[][]): number =>
      -sum(groups.flatMap(({ pairs }, g) => pairs.map(({ chosen }) => logProbs[g]![chosen]!))) / size.chosenTokens;
    return {
      ...evaluateScores(groups, this.rewardsOf(groups, now), settings.baselines),
      loss: sum(groups.map((group, g) => dpoLoss(group, now[g]!, before[g]!, settings, size).loss)),
      chosenLoss: chosenLoss(now),
      referenceChosenLoss: chosenLoss(before),
    };
  }
}

import { range, sum } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import type { PromptGroup } from "../data/types.js";
import type { Device } from "../tensor/device.js";
import type { Storage } from "../tensor/storage.js";
import type { Tensor } from "../tensor/tensor.js";
import { BestWeights } from "../training/best-weights.js";
import type { StepMetrics, Trainer } from "../training/loop.js";
import type { Metrics } from "../training/metrics-log.js";
import { Batches } from "./batches.js";
import { type EncodedGroup, judgementCount, regroup } from "./encoded-groups.js";
import { RewardLearner, type Start, type Tuning } from "./learner.js";
import { bradleyTerryLoss, type LossSettings, type Objective, objectiveOf } from "./loss.js";
import { evaluateScores, type Evaluation, fitCalibration } from "./metrics.js";
import { type RewardModel, scoreExamples } from "./model.js";
import { fitProbe, probeSample } from "./recipe/first-head.js";
import type { RewardToSave } from "./save.js";

interface RewardTraining extends Tuning, LossSettings {
  batchSize: number;
  epochs: number;
  /** The head is new, and starts as a probe. */
  fitsHead?: boolean;
}

export interface TrainingData<Group = EncodedGroup> {
  train: Group[];
  /** Chooses the weights. It is never part of `heldOut`, which measures them. */
  validation?: Group[];
  heldOut: Group[];
}

const VALIDATIONS = 8;
/** From 1/16 to 4. */
const SCORE_SCALES = range(25, -16).map((power) => 2 ** (power / 4));

/** Supplies the training loop with a reward model's batches, loss and evaluation. */
export class RewardTrainer implements Trainer<Evaluation> {
  readonly reward: RewardModel;
  readonly parameters: ReadonlyMap<string, Tensor>;
  readonly evaluate?: (call: Call) => Promise<Evaluation>;
  readonly prepare?: (call: Call) => Promise<void>;
  readonly validation: Trainer<Evaluation>["validation"];
  readonly state?: ReadonlyMap<string, Tensor>;
  readonly memo?: object;
  /** From the latest evaluation. */
  heldOutScores: number[][] = [];
  private readonly batches: Batches<EncodedGroup>;
  private readonly objective: Objective;

  private constructor(
    storage: Storage,
    private readonly learner: RewardLearner,
    private readonly data: TrainingData,
    settings: RewardTraining,
  ) {
    this.reward = learner.reward;
    this.parameters = learner.parameters;
    this.batches = new Batches(data.train, settings, judgementCount);
    this.objective = objectiveOf(settings, data.train);
    if (settings.fitsHead) this.prepare = (call) => this.fitHead(settings.seed, call);
    if (data.heldOut.length > 0) this.evaluate = (call) => this.evaluateHeldOut(call);
    const score = async (groups: EncodedGroup[], call: Call): Promise<number[][]> =>
      regroup(groups, await learner.rescore(groups, call));
    this.validation = validationOn(data.validation, score, this.objective, storage, this);
    [this.state, this.memo] = [this.validation?.best.state, this.validation?.best.memo];
  }

  static async load(
    storage: Storage,
    start: Start,
    data: TrainingData,
    settings: RewardTraining,
    call: Call = {},
  ): Promise<RewardTrainer> {
    return new RewardTrainer(storage, await RewardLearner.load(storage, start, settings, call), data, settings);
  }

  get device(): Device {
    return this.reward.model.device;
  }

  get steps(): number {
    return this.batches.count;
  }

  async accumulate(step: number, call: Call): Promise<StepMetrics> {
    return (await this.learner.accumulate(this.batches.at(step), this.objective, call)).metrics;
  }

  async toSave(): Promise<Omit<RewardToSave, "keepMarkers">> {
    return { ...(await this.learner.toSave()), calibration: fitCalibration(this.data.heldOut, this.heldOutScores) };
  }

  private async fitHead(seed: number, call: Call): Promise<void> {
    const { reward, data, objective } = this;
    const sample = probeSample(data.train, seed);
    reward.head.write(fitProbe(sample, await this.learner.featuresOf(sample, call), objective));
  }

  private async evaluateHeldOut(call: Call): Promise<Evaluation> {
    this.heldOutScores = await scoreGroups(this.reward, this.data.heldOut, call);
    return evaluateScores(this.data.heldOut, this.heldOutScores);
  }
}

/** Chooses a trainer's weights by its scores of `groups`, if there are any. */
export function validationOn<Group extends PromptGroup>(
  groups: Group[] | undefined,
  score: (groups: Group[], call: Call) => Promise<number[][]>,
  objective: Objective,
  storage: Storage,
  { parameters, steps }: Pick<Trainer<object>, "parameters" | "steps">,
): Trainer<object>["validation"] {
  if (!groups?.length) return undefined;
  const best = new BestWeights(storage, parameters, Math.ceil(steps / VALIDATIONS));
  return { best, run: async (call) => validationLosses(groups, await score(groups, call), objective) };
}

/** The loss is taken at the best scale of the scores, since a model grows overconfident well before it ranks worse. */
function validationLosses(
  groups: readonly PromptGroup[],
  scores: number[][],
  objective: Objective,
): { losses: number[]; metrics: Metrics } {
  const { accuracy } = evaluateScores(groups, scores);
  const options = { ...objective, centre: 0, examples: sum(groups.map(judgementCount)) };
  const losses = SCORE_SCALES.map((scale) =>
    groups.map(
      (group, g) =>
        bradleyTerryLoss(
          group,
          scores[g]!.map((score) => scale * score),
          options,
        ).loss,
    ),
  ).reduce((lowest, each) => (sum(each) < sum(lowest) ? each : lowest));
  return { losses, metrics: { loss: sum(losses), accuracy } };
}

export async function scoreGroups(
  reward: RewardModel,
  groups: readonly EncodedGroup[],
  call: Call,
): Promise<number[][]> {
  return regroup(
    groups,
    await scoreExamples(
      reward,
      groups.flatMap(({ examples }) => examples),
      call,
    ),
  );
}

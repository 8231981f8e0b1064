import { largest } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { adapterNeed, graphBytes, type Need, weightNeed } from "../models/memory.js";
import type { Device } from "../tensor/device.js";
import type { Storage } from "../tensor/storage.js";
import type { Tensor } from "../tensor/tensor.js";
import type { StepMetrics, Trainer } from "../training/loop.js";
import { Batches, largestTree } from "./batches.js";
import { type EncodedGroup, judgementCount, regroup } from "./encoded-groups.js";
import type { Objective } from "./gradients.js";
import { loadOptions, RewardLearner, type Start, type Tuning } from "./learner.js";
import type { RewardSource } from "./load.js";
import { classWeights } from "./loss.js";
import { evaluateScores, type Evaluation, fitCalibration } from "./metrics.js";
import { type RewardModel, scoreExamples } from "./model.js";
import type { RewardToSave } from "./save.js";

export interface RewardTraining extends Tuning {
  batchSize: number;
  epochs: number;
  centreWeight: number;
}

export interface TrainingData {
  train: EncodedGroup[];
  heldOut: EncodedGroup[];
}

/** Without `data`, only the needs that are known before anything is downloaded or encoded. */
export function trainingNeeds(source: RewardSource, settings: Tuning, data?: TrainingData): Need[] {
  const { architecture } = source;
  const needs = [weightNeed(architecture, loadOptions(settings))];
  if (settings.tune === "lora") needs.push(adapterNeed(architecture, settings.loraRank));
  if (!data) return needs;

  const examples = [...data.train, ...data.heldOut].flatMap((group) => group.examples);
  const allTokens = examples.reduce((total, { ids }) => total + ids.length, 0);
  const depth = largest(examples.map(({ ids }) => ids.length));
  needs.push(treeNeed(source, settings, { allTokens, depth, tree: largestTree(data.train, settings.maxTreeTokens) }));
  if (settings.tune !== "head") return needs;
  return [
    ...needs,
    { what: "the cached features", bytes: 4 * architecture.hiddenSize * examples.length, remedy: "Use fewer rows." },
  ];
}

/** Sizes are in tokens: of all the data, of the longest sequence, and of the largest tree that is trained on. */
export function treeNeed(
  { architecture }: RewardSource,
  settings: Tuning,
  { allTokens, depth, tree }: { allTokens: number; depth: number; tree: number },
): Need {
  const scoring = graphBytes(architecture, {
    tokens: Math.min(allTokens, Math.max(depth, settings.maxTreeTokens)),
    depth,
  });
  const tokens = Math.min(allTokens, tree);
  const rank = settings.tune === "lora" ? settings.loraRank : 0;
  const training = graphBytes(architecture, { tokens, depth, train: loadOptions(settings).train, rank });
  const remedy = `Lower ${depth >= settings.maxTreeTokens ? "--max-length" : "--max-tree-tokens"}.`;
  return { what: `a tree of ${tokens} tokens`, bytes: Math.max(scoring, training), remedy };
}

/** Supplies the training loop with a reward model's batches, loss and evaluation. */
export class RewardTrainer implements Trainer<Evaluation> {
  readonly reward: RewardModel;
  readonly parameters: ReadonlyMap<string, Tensor>;
  readonly evaluate?: (call: Call) => Promise<Evaluation>;
  /** From the latest evaluation. */
  heldOutScores: number[][] = [];
  private readonly batches: Batches<EncodedGroup>;
  private readonly objective: Objective;

  private constructor(
    private readonly learner: RewardLearner,
    private readonly data: TrainingData,
    settings: RewardTraining,
  ) {
    this.reward = learner.reward;
    this.parameters = learner.parameters;
    this.batches = new Batches(data.train, settings, judgementCount);
    this.objective = { centre: settings.centreWeight, classWeights: classWeights(data.train) };
    if (data.heldOut.length > 0) this.evaluate = (call) => this.evaluateHeldOut(call);
  }

  static async load(
    storage: Storage,
    start: Start,
    data: TrainingData,
    settings: RewardTraining,
    call: Call = {},
  ): Promise<RewardTrainer> {
    return new RewardTrainer(await RewardLearner.load(storage, start, settings, call), data, settings);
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

  private async evaluateHeldOut(call: Call): Promise<Evaluation> {
    this.heldOutScores = await scoreGroups(this.reward, this.data.heldOut, call);
    return evaluateScores(this.data.heldOut, this.heldOutScores);
  }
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

import { largest } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { Adapter } from "../models/adapter.js";
import type { Checkpoint } from "../models/checkpoint.js";
import { adapterNeed, graphBytes, type Need, weightNeed } from "../models/memory.js";
import type { LoadOptions } from "../models/model.js";
import type { Device } from "../tensor/device.js";
import type { Precision } from "../tensor/linear.js";
import type { Storage } from "../tensor/storage.js";
import type { Tensor } from "../tensor/tensor.js";
import type { StepMetrics, Trainer } from "../training/loop.js";
import { Batches, largestTree } from "./batches.js";
import { makeProbes } from "./drift.js";
import { type EncodedGroup, regroup } from "./encoded-groups.js";
import type { EncodingSettings } from "./encoding.js";
import { accumulateBatch, accumulateHeadBatch, type Objective } from "./gradients.js";
import { type Head, HEAD_TENSOR } from "./head.js";
import { assemble, type RewardSource } from "./load.js";
import { classWeights } from "./loss.js";
import { type Calibration, evaluateScores, type Evaluation, fitCalibration } from "./metrics.js";
import { type RewardModel, scoreExamples } from "./model.js";
import type { RewardToSave } from "./save.js";

export type Tune = "lora" | "full" | "head";

export interface RewardTraining {
  tune: Tune;
  precision: Precision;
  loraRank: number;
  loraAlpha: number;
  batchSize: number;
  epochs: number;
  centreWeight: number;
  maxTreeTokens: number;
  seed: number;
}

export interface TrainingData {
  train: EncodedGroup[];
  heldOut: EncodedGroup[];
}

/** LoRA goes on with the starting model's adapter, if it has one. The other kinds merge that adapter in. */
function loadOptions({ tune, precision }: RewardTraining): LoadOptions {
  return tune === "lora"
    ? { precision, train: "adapter" }
    : { precision, merged: true, train: tune === "full" ? "weights" : undefined };
}

/** Without `data`, only the needs that are known before anything is downloaded or encoded. */
export function trainingNeeds({ architecture }: RewardSource, settings: RewardTraining, data?: TrainingData): Need[] {
  const options = loadOptions(settings);
  const rank = settings.tune === "lora" ? settings.loraRank : 0;
  const needs = [weightNeed(architecture, options), ...(rank > 0 ? [adapterNeed(architecture, rank)] : [])];
  if (!data) return needs;

  const examples = [...data.train, ...data.heldOut].flatMap((group) => group.examples);
  const depth = largest(examples.map(({ ids }) => ids.length));
  const allTokens = examples.reduce((total, { ids }) => total + ids.length, 0);
  const scoring = graphBytes(architecture, {
    tokens: Math.min(allTokens, Math.max(depth, settings.maxTreeTokens)),
    depth,
  });
  const tokens = Math.min(allTokens, largestTree(data.train, settings.maxTreeTokens));
  const bytes = Math.max(scoring, graphBytes(architecture, { tokens, depth, train: options.train, rank }));
  const remedy = `Lower ${depth >= settings.maxTreeTokens ? "--max-length" : "--max-tree-tokens"}.`;
  needs.push({ what: `a tree of ${tokens} tokens`, bytes, remedy });
  if (settings.tune !== "head") return needs;
  return [
    ...needs,
    { what: "the cached features", bytes: 4 * architecture.hiddenSize * examples.length, remedy: "Use fewer rows." },
  ];
}

/** Supplies the training loop with a reward model's batches, loss and evaluation. */
export class RewardTrainer implements Trainer<Evaluation> {
  readonly parameters: ReadonlyMap<string, Tensor>;
  readonly evaluate?: (call: Call) => Promise<Evaluation>;
  private readonly batches: Batches;
  private readonly objective: Objective;
  private readonly features = new Map<EncodedGroup, Float32Array[]>();
  private calibration?: Calibration;

  private constructor(
    readonly reward: RewardModel,
    private readonly data: TrainingData,
    private readonly settings: RewardTraining,
  ) {
    const body = settings.tune === "full" ? reward.model.parameters() : (reward.adapter?.parameters() ?? []);
    this.parameters = new Map([...body, [HEAD_TENSOR, reward.head]]);
    this.batches = new Batches(data.train, settings);
    this.objective = { centre: settings.centreWeight, classWeights: classWeights(data.train) };
    if (data.heldOut.length > 0) this.evaluate = (call) => this.evaluateHeldOut(call);
  }

  static async load(
    storage: Storage,
    start: { source: RewardSource; checkpoint: Checkpoint; head: Head; encoding: EncodingSettings },
    data: TrainingData,
    settings: RewardTraining,
    call: Call = {},
  ): Promise<RewardTrainer> {
    const { source, checkpoint, head, encoding } = start;
    const options = { ...loadOptions(settings), encoding, maxTreeTokens: settings.maxTreeTokens };
    const reward = await assemble(storage, source, checkpoint, head, options, call);
    // transformers' head has no bias, and no comparison depends on one.
    reward.bias = 0;
    if (settings.tune === "lora") {
      const shape = { rank: settings.loraRank, alpha: settings.loraAlpha, rankStabilised: false };
      reward.adapter ??= Adapter.create(storage, source.architecture, shape, settings.seed);
    }
    return new RewardTrainer(reward, data, settings);
  }

  get device(): Device {
    return this.reward.model.device;
  }

  get steps(): number {
    return this.batches.count;
  }

  accumulate(step: number, call: Call): Promise<StepMetrics> {
    const batch = this.batches.at(step);
    if (this.settings.tune === "head")
      return accumulateHeadBatch(this.reward, this.features, batch, this.objective, call);
    return accumulateBatch(this.reward, batch, this.objective, call);
  }

  /** `checkpoint` supplies the backbone when only the head was trained. */
  async result(source: RewardSource, checkpoint: Checkpoint): Promise<Omit<RewardToSave, "keepMarkers">> {
    const { adapter, model, head, encoding } = this.reward;
    const body = adapter
      ? { adapter }
      : { backbone: this.settings.tune === "full" ? model.tensors() : checkpoint.mergedTensors() };
    return {
      source,
      body,
      head: head.read(),
      encoding,
      calibration: this.calibration,
      probes: await makeProbes(this.reward),
    };
  }

  private async evaluateHeldOut(call: Call): Promise<Evaluation> {
    const { heldOut } = this.data;
    const scores = await scoreGroups(this.reward, heldOut, call);
    this.calibration = fitCalibration(heldOut, scores);
    return evaluateScores(heldOut, scores);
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

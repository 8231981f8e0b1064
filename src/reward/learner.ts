import type { Call } from "../base/progress.js";
import { dot } from "../base/vectors.js";
import { Adapter } from "../models/adapter.js";
import type { Checkpoint } from "../models/checkpoint.js";
import type { LoadOptions } from "../models/model.js";
import type { Precision } from "../tensor/linear.js";
import type { Storage } from "../tensor/storage.js";
import type { Tensor } from "../tensor/tensor.js";
import { makeProbes } from "./drift.js";
import type { EncodedGroup } from "./encoded-groups.js";
import type { EncodingSettings } from "./encoding.js";
import { accumulateBatch, accumulateHeadBatch, type BatchOutcome } from "./gradients.js";
import { type Head, HEAD_TENSOR } from "./head.js";
import { assemble, type RewardModelSource } from "./load.js";
import type { Objective } from "./loss.js";
import { exampleFeatures, type RewardModel, scoreExamples } from "./model.js";
import type { RewardToSave } from "./save.js";

export interface Tuning {
  tune: "lora" | "full" | "head";
  freezeHead?: boolean;
  precision: Precision;
  loraRank: number;
  loraAlpha: number;
  maxTreeTokens: number;
  seed: number;
}

export interface Start {
  source: RewardModelSource;
  checkpoint: Checkpoint;
  head: Head;
  encoding: EncodingSettings;
}

/** LoRA goes on with the starting model's adapter, if it has one. The other kinds merge that adapter in. */
export function loadOptions({ tune, precision }: Tuning): LoadOptions {
  return tune === "lora"
    ? { precision, train: "adapter" }
    : { precision, merged: true, train: tune === "full" ? "weights" : undefined };
}

/** A reward model in training. It takes gradients on any batch, wherever that came from. */
export class RewardLearner {
  readonly parameters: ReadonlyMap<string, Tensor>;
  private readonly features = new WeakMap<EncodedGroup, Float32Array[]>();

  private constructor(
    readonly reward: RewardModel,
    private readonly start: Start,
    private readonly tuning: Tuning,
  ) {
    const parameters = new Map(tuning.tune === "full" ? reward.model.parameters() : reward.adapter?.parameters());
    // Otherwise an encoder's pooler stays as it is, so that the head's features can be cached and LoRA stays small.
    if (tuning.tune === "full" && !tuning.freezeHead)
      for (const [name, weight] of reward.pooler?.parameters() ?? []) parameters.set(name, weight);
    this.parameters = tuning.freezeHead ? parameters : parameters.set(HEAD_TENSOR, reward.head);
  }

  static async load(storage: Storage, start: Start, tuning: Tuning, call: Call): Promise<RewardLearner> {
    const { source, checkpoint, head, encoding } = start;
    const options = { ...loadOptions(tuning), encoding, maxTreeTokens: tuning.maxTreeTokens };
    const reward = await assemble(storage, source, checkpoint, head, options, call);
    // transformers' head for a language model has no bias, and no comparison depends on one.
    if (!source.architecture.encoder) reward.bias = 0;
    if (tuning.tune === "lora") {
      const shape = { rank: tuning.loraRank, alpha: tuning.loraAlpha, rankStabilised: false };
      reward.adapter ??= Adapter.create(storage, source.architecture, shape, tuning.seed);
    }
    return new RewardLearner(reward, start, tuning);
  }

  /** Adds the batch's gradient to the parameters. */
  async accumulate(batch: readonly EncodedGroup[], objective: Objective, call: Call): Promise<BatchOutcome> {
    if (this.tuning.tune !== "head") return accumulateBatch(this.reward, batch, objective, call);
    return accumulateHeadBatch(this.reward, await this.featuresOf(batch, { signal: call.signal }), batch, objective);
  }

  /**
   * What the head reads of each example. Under a frozen backbone they are kept, and each prompt has a tree to itself, so
   * that a resumed run finds the very same ones.
   */
  async featuresOf(groups: readonly EncodedGroup[], call: Call): Promise<Float32Array[]> {
    const { reward, features } = this;
    if (this.tuning.tune !== "head")
      return exampleFeatures(
        reward,
        groups.flatMap(({ examples }) => examples),
        call,
      );
    for (const [index, group] of groups.entries()) {
      if (!features.has(group))
        features.set(group, await exampleFeatures(reward, group.examples, { signal: call.signal }));
      call.onProgress?.({ kind: "advance", task: "Encoding", done: index + 1, total: groups.length, unit: "prompts" });
    }
    return groups.flatMap((group) => features.get(group)!);
  }

  /** For examples that are scored again and again, which under a frozen backbone takes one pass in all. */
  async rescore(groups: readonly EncodedGroup[], call: Call): Promise<number[]> {
    const { reward } = this;
    if (this.tuning.tune !== "head")
      return scoreExamples(
        reward,
        groups.flatMap(({ examples }) => examples),
        call,
      );
    const head = reward.head.read();
    return (await this.featuresOf(groups, call)).map((features) => dot(features, head) + reward.bias);
  }

  /** The starting checkpoint must still be open: it supplies the backbone when only the head was trained. */
  async toSave(): Promise<Omit<RewardToSave, "keepMarkers">> {
    const { source, checkpoint } = this.start;
    const { adapter, model, pooler, head, bias, encoding } = this.reward;
    const body = adapter
      ? { adapter }
      : { backbone: this.tuning.tune === "full" ? model.tensors() : checkpoint.mergedTensors() };
    return {
      source,
      body,
      pooler: pooler?.tensors(),
      head: head.read(),
      bias,
      encoding,
      probes: await makeProbes(this.reward),
    };
  }
}

import type { Call } from "../base/progress.js";
import { LanguageModel, refuseRewardModel } from "../inference/language-model.js";
import { readReplyFormat, type ReplyFormat } from "../inference/reply-format.js";
import { Adapter } from "../models/adapter.js";
import type { Checkpoint } from "../models/checkpoint.js";
import { type LoadOptions, Model } from "../models/model.js";
import { loadTokenizer, type ModelSource, openSource, refuseVisionModel } from "../models/source.js";
import type { Precision } from "../tensor/linear.js";
import type { Storage } from "../tensor/storage.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Predictor } from "../inference/sequences.js";

/** A language model to train, before its weights are read. */
export interface PolicySource extends ModelSource, ReplyFormat {}

export interface PolicyTuning {
  tune: "lora" | "full";
  precision: Precision;
  loraRank: number;
  loraAlpha: number;
  maxTreeTokens: number;
  seed: number;
}

export async function openPolicySource(name: string, separator: string | undefined, call: Call): Promise<PolicySource> {
  const source = await openSource(name, call);
  refuseVisionModel(source);
  return { ...source, ...(await readReplyFormat(source, await loadTokenizer(source), separator)) };
}

/** LoRA goes on with the starting model's adapter, if it has one. Full training merges that adapter in. */
export function policyLoadOptions({ tune, precision }: PolicyTuning): LoadOptions {
  return { precision, logits: true, ...(tune === "lora" ? { train: "adapter" } : { train: "weights", merged: true }) };
}

const parametersOf = ({ model, adapter }: Pick<Predictor, "model" | "adapter">): Map<string, Tensor> =>
  new Map((adapter ?? model).parameters());

/** A language model in training. */
export class Policy {
  readonly parameters: ReadonlyMap<string, Tensor>;

  private constructor(
    readonly source: PolicySource,
    readonly language: LanguageModel,
    private readonly maxTreeTokens: number,
  ) {
    this.parameters = parametersOf(language);
  }

  /** `spareBytes` is what generation may use. */
  static async load(
    storage: Storage,
    source: PolicySource,
    checkpoint: Checkpoint,
    tuning: PolicyTuning & { spareBytes: number },
    call: Call,
  ): Promise<Policy> {
    refuseRewardModel(checkpoint);
    const model = await Model.load(storage, checkpoint, policyLoadOptions(tuning), call);
    const shape = { rank: tuning.loraRank, alpha: tuning.loraAlpha, rankStabilised: false };
    const adapter =
      tuning.tune === "lora"
        ? ((await Adapter.load(storage, checkpoint)) ??
          Adapter.create(storage, source.architecture, shape, tuning.seed))
        : undefined;
    const language = new LanguageModel(model, adapter, source.tokenizer, source.generation, tuning.spareBytes);
    return new Policy(source, language, tuning.maxTreeTokens);
  }

  at(temperature: number): Predictor {
    const { model, adapter } = this.language;
    return { model, adapter, temperature, maxTreeTokens: this.maxTreeTokens };
  }

  /** The policy as it is now. With LoRA this copies the adapter alone, and shares the base. */
  freeze(storage: Storage, temperature: number): Reference {
    const live = this.at(temperature);
    const frozen = live.adapter ? { adapter: live.adapter.copy(storage) } : { model: live.model.copy(storage) };
    const predictor = { ...live, ...frozen };
    const parameters = parametersOf(predictor);
    const catchUp = (): void => parameters.forEach((copy, name) => copy.write(this.parameters.get(name)!.read()));
    return { predictor, parameters, catchUp };
  }
}

export interface Reference {
  predictor: Predictor;
  parameters: ReadonlyMap<string, Tensor>;
  /** Takes the policy's present weights. */
  catchUp(): void;
}

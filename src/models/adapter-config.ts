import type { Config } from "./config.js";

export const ADAPTER_CONFIG = "adapter_config.json";
export const ADAPTER_WEIGHTS = "adapter_model.safetensors";
/** Starts every tensor name in a PEFT file. */
export const PEFT_PREFIX = "base_model.model.";

export interface LoraShape {
  rank: number;
  alpha: number;
  /** The scale is alpha / √rank, not alpha / rank. */
  rankStabilised: boolean;
}

export interface AdapterSettings extends LoraShape {
  base: string;
  revision?: string;
  /** The config promises a score head. */
  savesHead: boolean;
  /** Endings of the names of the modules that must be adapted; empty where only the tensors can say. */
  requiredTargets: string[];
}

export function loraScale({ rank, alpha, rankStabilised }: LoraShape): number {
  return alpha / (rankStabilised ? Math.sqrt(rank) : rank);
}

export function readAdapterSettings(config: Config): AdapterSettings {
  config.only("peft_type", "LORA");
  config.only("bias", "none");
  for (const key of ["use_dora", "lora_bias", "use_qalora"]) config.only(key, false);
  for (const key of ["rank_pattern", "alpha_pattern"]) config.only(key, {});
  for (const key of ["layer_replication", "trainable_token_indices", "target_parameters"]) config.only(key, []);
  for (const key of ["alora_invocation_tokens", "arrow_config"]) config.only(key);
  // The other methods, such as PiSSA and LoftQ, change the base's weights as well.
  config.only("init_lora_weights", true, false, "gaussian", "eva", "orthogonal");

  const targets = config.values.target_modules;
  const isPlainList = Array.isArray(targets) && !config.has("layers_to_transform") && !config.has("exclude_modules");
  return {
    base: config.text("base_model_name_or_path"),
    revision: config.has("revision") ? config.text("revision") : undefined,
    savesHead: config.values.task_type === "SEQ_CLS" || [config.values.modules_to_save].flat().includes("score"),
    rank: config.count("r", 8),
    alpha: config.number("lora_alpha", 8),
    rankStabilised: config.flag("use_rslora", false),
    requiredTargets: isPlainList ? targets.map(String) : [],
  };
}

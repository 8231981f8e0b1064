import type { Config } from "../config.js";
import type { Architecture, Host } from "./architecture.js";
import { llamaFamily, type Variant } from "./llama.js";
import { readRopeSection } from "./rope.js";
import { readActivation } from "./transformer.js";
import { LOCAL } from "./windows.js";

/** transformers' own, on which the `text_config` of a published Gemma 3 leans. */
const DEFAULTS = {
  num_hidden_layers: 26,
  hidden_size: 2304,
  intermediate_size: 9216,
  num_attention_heads: 8,
  num_key_value_heads: 4,
  head_dim: 256,
  sliding_window: 4096,
  tie_word_embeddings: true,
};

const capOf = (config: Config, key: string): number | undefined => (config.has(key) ? config.positive(key) : undefined);

function gemma(config: Config, variant: Pick<Variant, "family" | "headNorms" | "slides" | "rope">): Architecture {
  config.only("use_bidirectional_attention", false);
  const gate = readActivation(config, "hidden_activation", "gelu_pytorch_tanh");
  const bias = config.flag("attention_bias", false);
  const architecture = llamaFamily(config, {
    ...variant,
    biases: { qkv: bias, output: bias, mlp: false },
    outputNorms: true,
    offsetNorms: true,
    queryScalar: config.positive("query_pre_attn_scalar", 256),
    gate,
  });
  return {
    ...architecture,
    innerActivations: 4,
    layerNorms: 4,
    embeddingScale: Math.sqrt(architecture.hiddenSize),
    logitCap: capOf(config, "final_logit_softcapping"),
  };
}

export function gemma2(given: Config): Architecture {
  const caps = { attn_logit_softcapping: 50, final_logit_softcapping: 30 };
  const config = given.withDefaults({ ...DEFAULTS, ...caps, vocab_size: 256_000, max_position_embeddings: 8192 });
  const architecture = gemma(config, { family: "Gemma2", slides: (layer) => layer % 2 === 0 });
  return { ...architecture, scoreCap: capOf(config, "attn_logit_softcapping") };
}

/** As in transformers, `attn_logit_softcapping` has no effect here. */
export function gemma3Text(given: Config): Architecture {
  const config = given.withDefaults({ ...DEFAULTS, vocab_size: 262_208, max_position_embeddings: 131_072 });
  config.only("partial_rotary_factor", 1);
  const period = config.count("sliding_window_pattern", 6);
  // Before transformers 5 there were two thetas, and a `rope_scaling` for the global layers alone.
  const rope: Variant["rope"] = (type, headSize) => {
    const section = config.section("rope_parameters").section(type);
    if (type === LOCAL) return readRopeSection(section, config.positive("rope_local_base_freq", 10_000), headSize);
    const scaled = config.has("rope_scaling") ? config.section("rope_scaling").withDefaults(section.values) : section;
    return readRopeSection(scaled, config.positive("rope_theta", 1_000_000), headSize);
  };
  const slides = (layer: number): boolean => (layer + 1) % period !== 0;
  return { ...gemma(config, { family: "Gemma3", headNorms: true, slides, rope }), classifierFamily: "Gemma3Text" };
}

/** transformers moved the module in 4.52, and its files keep the earlier name. */
export const GEMMA3_HOST: Host = {
  prefixes: ["model.language_model.", "language_model.model."],
  unused: /(^|\.)(vision_tower|multi_modal_projector)\./,
};

/** The config of the text model in a multimodal Gemma 3, as if it stood alone. */
export function gemma3TextConfig(config: Config): Config {
  const text = config.section("text_config");
  text.only("model_type", "gemma3_text");
  return text.withDefaults({ pad_token_id: 0 }).with({
    model_type: "gemma3_text",
    architectures: config.values.architectures,
    eos_token_id: config.values.eos_token_id ?? text.values.eos_token_id,
    tie_word_embeddings: config.flag("tie_word_embeddings", true),
    // The larger model's classes do not apply it.
    final_logit_softcapping: null,
  });
}

import { range } from "../../base/numbers.js";
import type { Activation } from "../../tensor/kernel.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Architecture, TensorSpec } from "./architecture.js";
import { type Config, MAX_LAYERS } from "../config.js";
import { readRope, type RopeSettings } from "./rope.js";
import { vector } from "./transformer.js";
import { GLOBAL, type LayerType, LOCAL, readLayerTypes } from "./windows.js";

/** Where a relative of Llama differs from it. */
export interface Variant {
  family: string;
  biases: { qkv: boolean; output: boolean; mlp: boolean };
  /** Queries and keys are normalised per head, before they are rotated. */
  headNorms?: boolean;
  /** The results of attention and of the MLP are normalised too, before they join the residual stream. */
  outputNorms?: boolean;
  /** A norm multiplies by 1 + its weight. */
  offsetNorms?: boolean;
  /** Scores are divided by the root of this, in place of the head size. */
  queryScalar?: number;
  /** The gate's activation, in place of SiLU. */
  gate?: Activation;
  /** Which layers have a sliding window, unless `layer_types` says. Without it none may. */
  slides?: (layer: number) => boolean;
  rope?: (type: LayerType, headSize: number) => RopeSettings;
}

export function llama(config: Config): Architecture {
  const [attention, mlp] = [config.flag("attention_bias", false), config.flag("mlp_bias", false)];
  const biases = { qkv: attention, output: attention, mlp };
  config.only("use_sliding_window", false);
  return llamaFamily(config, { family: "Llama", biases });
}

/** transformers opens a Mistral that has `layer_types` as a Ministral, which differs in nothing else. */
export function mistral(given: Config): Architecture {
  const config = given.withDefaults({ num_key_value_heads: 8, sliding_window: 4096, max_position_embeddings: 131_072 });
  return llamaFamily(config, {
    family: config.values.model_type === "ministral" || config.has("layer_types") ? "Ministral" : "Mistral",
    biases: { qkv: false, output: false, mlp: false },
    slides: () => config.has("sliding_window"),
  });
}

/** The text half of SmolVLM and Idefics3. */
export function idefics3(config: Config): Architecture {
  const text = config.section("text_config");
  text.only("model_type", "llama");
  return {
    ...llama(text),
    prefix: "model.text_model.",
    visionPrefix: "model.vision_model.",
    tiedEmbeddings: config.flag("tie_word_embeddings", false),
  };
}

export function qwen2(config: Config): Architecture {
  return qwen(config, { family: "Qwen2", biases: { qkv: true, output: false, mlp: false } });
}

export function qwen3(config: Config): Architecture {
  const attention = config.flag("attention_bias", false);
  const biases = { qkv: attention, output: attention, mlp: false };
  return qwen(config.withDefaults({ head_dim: 128 }), { family: "Qwen3", biases, headNorms: true });
}

function qwen(given: Config, variant: Variant): Architecture {
  const config = given.withDefaults({ sliding_window: 4096, max_position_embeddings: 32_768 });
  const hasWindow = config.flag("use_sliding_window", false) && config.has("sliding_window");
  const slides = (layer: number): boolean => layer >= config.number("max_window_layers", 28);
  return llamaFamily(config, { ...variant, slides: hasWindow ? slides : undefined });
}

export function llamaFamily(config: Config, variant: Variant): Architecture {
  const layers = config.count("num_hidden_layers", undefined, MAX_LAYERS);
  if (!variant.gate) config.only("hidden_act", "silu", "swish");
  if (!variant.slides) config.only("layer_types", Array<string>(layers).fill(GLOBAL));
  config.only("rope_interleaved", false);
  const types = readLayerTypes(config, layers, variant.slides ?? (() => false));

  const hiddenSize = config.count("hidden_size");
  const innerSize = config.count("intermediate_size");
  const heads = config.count("num_attention_heads");
  const kvHeads = config.count("num_key_value_heads", heads);
  const headSize = config.count("head_dim", Math.floor(hiddenSize / heads));
  const vocabulary = config.count("vocab_size");
  const epsilon = config.positive("rms_norm_eps", 1e-6);
  if (heads % kvHeads !== 0) throw config.fault("num_key_value_heads", "does not divide num_attention_heads");
  if (headSize % 2 !== 0) throw config.fault("head_dim", "is odd, and rotation needs pairs");
  const ropes = new Map(
    [...new Set(types)].map((type) => [type, variant.rope?.(type, headSize) ?? readRope(config, headSize)]),
  );

  const { biases, headNorms, outputNorms, offsetNorms, queryScalar = headSize, gate = "silu" } = variant;
  const mlpNorm = outputNorms ? "pre_feedforward_layernorm" : "post_attention_layernorm";
  const projection = (module: string, outputs: number, inputs: number, bias: boolean, more = {}): TensorSpec[] => [
    { name: `${module}.weight`, shape: [outputs, inputs], role: "matrix", ...more },
    ...(bias ? [vector(`${module}.bias`, outputs)] : []),
  ];
  const layerTensors = (at: string): TensorSpec[] => [
    vector(`${at}.input_layernorm.weight`, hiddenSize),
    ...projection(`${at}.self_attn.q_proj`, heads * headSize, hiddenSize, biases.qkv),
    ...projection(`${at}.self_attn.k_proj`, kvHeads * headSize, hiddenSize, biases.qkv),
    ...projection(`${at}.self_attn.v_proj`, kvHeads * headSize, hiddenSize, biases.qkv),
    ...projection(`${at}.self_attn.o_proj`, hiddenSize, heads * headSize, biases.output),
    ...(headNorms ? ["q", "k"].map((side) => vector(`${at}.self_attn.${side}_norm.weight`, headSize)) : []),
    vector(`${at}.post_attention_layernorm.weight`, hiddenSize),
    ...projection(`${at}.mlp.gate_proj`, innerSize, hiddenSize, biases.mlp),
    ...projection(`${at}.mlp.up_proj`, innerSize, hiddenSize, biases.mlp),
    // A norm after the MLP leaves its activations free to grow.
    ...projection(`${at}.mlp.down_proj`, hiddenSize, innerSize, biases.mlp, { largeInputs: outputNorms }),
    ...(outputNorms
      ? ["pre", "post"].map((side) => vector(`${at}.${side}_feedforward_layernorm.weight`, hiddenSize))
      : []),
  ];

  const forward: Architecture["forward"] = function* (g, w, input, pass) {
    const norm = (module: string, t: Tensor): Tensor => {
      const weight = w.tensor(`${module}.weight`);
      return g.rmsNorm(t, offsetNorms ? g.scale(weight, 1, 1) : weight, epsilon);
    };
    const addTo = (stream: Tensor, module: string, t: Tensor, outputNorm: string): Tensor =>
      outputNorms ? g.add(stream, norm(outputNorm, w.linear(module, t))) : w.linear(module, t, { plus: stream });

    let x = input;
    for (const [layer, type] of types.entries()) {
      pass.onLayer?.(layer, x);
      const at = `layers.${layer}`;
      const keep = (t: Tensor): Tensor => (layer === layers - 1 ? pass.keep(t) : t);
      const { theta, divisors } = ropes.get(type)!;
      const rotation = {
        theta,
        divisors: divisors && g.once(divisors, "constant", () => g.constant(divisors, divisors.length)),
      };
      const rotated = (module: string, t: Tensor): Tensor => {
        const byHead = g.splitHeads(w.linear(`${module}_proj`, t), headSize);
        return g.rope(headNorms ? norm(`${module}_norm`, byHead) : byHead, pass.positions, rotation);
      };

      const a = norm(`${at}.input_layernorm`, x);
      const q = rotated(`${at}.self_attn.q`, a);
      const scaledQ = queryScalar === headSize ? q : g.scale(q, Math.sqrt(headSize / queryScalar));
      const k = g.reshape(rotated(`${at}.self_attn.k`, a), [kvHeads * headSize, a.rows]);
      const mixed = pass.attend(layer, scaledQ, k, w.linear(`${at}.self_attn.v_proj`, a));
      x = addTo(keep(x), `${at}.self_attn.o_proj`, keep(mixed), `${at}.post_attention_layernorm`);

      const m = norm(`${at}.${mlpNorm}`, x);
      const gated = w.linear(`${at}.mlp.gate_proj`, m, { activation: gate, times: w.linear(`${at}.mlp.up_proj`, m) });
      x = addTo(x, `${at}.mlp.down_proj`, gated, `${at}.post_feedforward_layernorm`);
      yield;
    }
    return norm("norm", x);
  };

  return {
    family: variant.family,
    prefix: "model.",
    layers,
    hiddenSize,
    innerSize,
    heads,
    kvHeads,
    headSize,
    // `sliding_window` counts the query itself.
    windows: types.map((type) => (type === LOCAL ? config.count("sliding_window") - 1 : Infinity)),
    vocabulary,
    maxPositions: config.count("max_position_embeddings", 2048),
    tokenTable: "embed_tokens.weight",
    frozenPadRow: true,
    tiedEmbeddings: config.flag("tie_word_embeddings", false),
    transposedMatrices: false,
    tensors: [
      { name: "embed_tokens.weight", shape: [vocabulary, hiddenSize], role: "table" },
      ...range(layers).flatMap((layer) => layerTensors(`layers.${layer}`)),
      vector("norm.weight", hiddenSize),
    ],
    forward,
  };
}

import { range } from "../../base/numbers.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Architecture, TensorSpec } from "./architecture.js";
import { type Config, MAX_LAYERS } from "../config.js";
import { readRope } from "./rope.js";

/** Where a relative of Llama differs from it. */
interface Variant {
  family: string;
  biases: { qkv: boolean; output: boolean; mlp: boolean };
  /** Queries and keys are normalised per head, before they are rotated. */
  headNorms?: boolean;
  defaultHeadSize?: number;
  defaultPositions: number;
}

export function llama(config: Config): Architecture {
  const [attention, mlp] = [config.flag("attention_bias", false), config.flag("mlp_bias", false)];
  const biases = { qkv: attention, output: attention, mlp };
  return llamaFamily(config, { family: "Llama", biases, defaultPositions: 2048 });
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
  const biases = { qkv: true, output: false, mlp: false };
  return llamaFamily(config, { family: "Qwen2", biases, defaultPositions: 32768 });
}

export function qwen3(config: Config): Architecture {
  const attention = config.flag("attention_bias", false);
  const biases = { qkv: attention, output: attention, mlp: false };
  return llamaFamily(config, {
    family: "Qwen3",
    biases,
    headNorms: true,
    defaultHeadSize: 128,
    defaultPositions: 32768,
  });
}

function llamaFamily(config: Config, variant: Variant): Architecture {
  const layers = config.count("num_hidden_layers", undefined, MAX_LAYERS);
  config.only("hidden_act", "silu", "swish");
  config.only("use_sliding_window", false);
  config.only("layer_types", Array<string>(layers).fill("full_attention"));
  config.only("rope_interleaved", false);

  const hiddenSize = config.count("hidden_size");
  const innerSize = config.count("intermediate_size");
  const heads = config.count("num_attention_heads");
  const kvHeads = config.count("num_key_value_heads", heads);
  const headSize = config.count("head_dim", variant.defaultHeadSize ?? Math.floor(hiddenSize / heads));
  const vocabulary = config.count("vocab_size");
  const epsilon = config.positive("rms_norm_eps", 1e-6);
  if (heads % kvHeads !== 0) throw config.fault("num_key_value_heads", "does not divide num_attention_heads");
  if (headSize % 2 !== 0) throw config.fault("head_dim", "is odd, and rotation needs pairs");
  const { theta, divisors } = readRope(config, headSize);

  const vector = (name: string, size: number): TensorSpec => ({ name, shape: [size], role: "vector" });
  const projection = (module: string, outputs: number, inputs: number, bias: boolean): TensorSpec[] => [
    { name: `${module}.weight`, shape: [outputs, inputs], role: "matrix" },
    ...(bias ? [vector(`${module}.bias`, outputs)] : []),
  ];
  const { biases, headNorms } = variant;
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
    ...projection(`${at}.mlp.down_proj`, hiddenSize, innerSize, biases.mlp),
  ];

  const forward: Architecture["forward"] = function* (g, w, input, pass) {
    const rotation = { theta, divisors: divisors && g.constant(divisors, divisors.length) };
    const norm = (module: string, t: Tensor): Tensor => g.rmsNorm(t, w.tensor(`${module}.weight`), epsilon);
    const rotated = (module: string, t: Tensor): Tensor => {
      const byHead = g.splitHeads(w.linear(`${module}_proj`, t), headSize);
      return g.rope(headNorms ? norm(`${module}_norm`, byHead) : byHead, pass.positions, rotation);
    };

    let x = input;
    for (const layer of range(layers)) {
      pass.onLayer?.(layer, x);
      const at = `layers.${layer}`;
      const keep = (t: Tensor): Tensor => (layer === layers - 1 ? g.rows(t, pass.keepRows) : t);

      const a = norm(`${at}.input_layernorm`, x);
      const q = rotated(`${at}.self_attn.q`, a);
      const k = g.reshape(rotated(`${at}.self_attn.k`, a), [kvHeads * headSize, a.rows]);
      const mixed = pass.attend(layer, q, k, w.linear(`${at}.self_attn.v_proj`, a));
      x = g.add(keep(x), w.linear(`${at}.self_attn.o_proj`, keep(mixed)));

      const m = norm(`${at}.post_attention_layernorm`, x);
      const gated = g.swiglu(w.linear(`${at}.mlp.gate_proj`, m), w.linear(`${at}.mlp.up_proj`, m));
      x = g.add(x, w.linear(`${at}.mlp.down_proj`, gated));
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
    vocabulary,
    maxPositions: config.count("max_position_embeddings", variant.defaultPositions),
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

// The layers that BERT, ViT and CLIP share.
import { largest, range } from "../../base/numbers.js";
import { atOnce, type Steps } from "../../base/steps.js";
import { attention } from "../../tensor/attention/attention.js";
import { sequenceBlocks } from "../../tensor/attention/sequences.js";
import type { Graph } from "../../tensor/graph.js";
import type { Activation } from "../../tensor/kernel.js";
import type { Ending } from "../../tensor/linear.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Pass, TensorSpec, Weights } from "./architecture.js";
import { type Config, MAX_LAYERS } from "../config.js";

/** How a family arranges and names the modules of a layer. */
interface LayerStyle {
  /** Norms come before attention and the MLP, and not after their residual sums. */
  normsFirst: boolean;
  /** Is followed by the layer's number. */
  layer: string;
  query: string;
  key: string;
  value: string;
  output: string;
  attentionNorm: string;
  up: string;
  down: string;
  mlpNorm: string;
}

export const BERT_LAYERS: LayerStyle = {
  normsFirst: false,
  layer: "encoder.layer",
  query: "attention.self.query",
  key: "attention.self.key",
  value: "attention.self.value",
  output: "attention.output.dense",
  attentionNorm: "attention.output.LayerNorm",
  up: "intermediate.dense",
  down: "output.dense",
  mlpNorm: "output.LayerNorm",
};

export const VIT_LAYERS: LayerStyle = {
  ...BERT_LAYERS,
  normsFirst: true,
  query: "attention.attention.query",
  key: "attention.attention.key",
  value: "attention.attention.value",
  attentionNorm: "layernorm_before",
  mlpNorm: "layernorm_after",
};

/** Also SigLIP's, which is SmolVLM's vision tower. */
export const clipLayers = (tower: string): LayerStyle => ({
  normsFirst: true,
  layer: `${tower}.encoder.layers`,
  query: "self_attn.q_proj",
  key: "self_attn.k_proj",
  value: "self_attn.v_proj",
  output: "self_attn.out_proj",
  attentionNorm: "layer_norm1",
  up: "mlp.fc1",
  down: "mlp.fc2",
  mlpNorm: "layer_norm2",
});

/** What transformers assumes where a config is silent, as it often is in a nested one. */
interface Defaults {
  width: number;
  innerSize: number;
  heads: number;
  activation: string;
  epsilon: number;
}

export const BERT_DEFAULTS: Defaults = { width: 768, innerSize: 3072, heads: 12, activation: "gelu", epsilon: 1e-12 };

const ACTIVATIONS: Record<string, Activation> = {
  gelu: "geluErf",
  gelu_new: "gelu",
  gelu_pytorch_tanh: "gelu",
  quick_gelu: "quickGelu",
  silu: "silu",
};

export function readActivation(config: Config, key: string, fallback: string): Activation {
  config.only(key, ...Object.keys(ACTIVATIONS));
  return ACTIVATIONS[config.text(key, fallback)]!;
}

/** A stack of encoder layers. */
export interface Transformer {
  layers: number;
  width: number;
  innerSize: number;
  heads: number;
  /** Starts the names of the layers' tensors. */
  layerPrefix: string;
  tensors: TensorSpec[];
  /** What shapes the result beside the tensors. */
  settings: unknown;
  /** The tensors of a LayerNorm outside the layers. */
  normTensors(module: string): TensorSpec[];
  norm(g: Graph, w: Weights, module: string, x: Tensor): Tensor;
  /** [width, tokens] -> [width, kept rows]. Yields after each layer. */
  steps(g: Graph, w: Weights, x: Tensor, pass: Pick<Pass, "attend"> & Partial<Pass>): Steps<Tensor>;
  /** [width, tokens] -> [width, tokens]. Sequences of these lengths lie end to end, and each sees only itself. */
  forward(g: Graph, w: Weights, x: Tensor, lengths: readonly number[], causal?: boolean): Tensor;
}

export const table = (name: string, ...shape: number[]): TensorSpec => ({ name, shape, role: "table" });
export const vector = (name: string, size: number): TensorSpec => ({ name, shape: [size], role: "vector" });
export const matrix = (name: string, ...shape: number[]): TensorSpec => ({ name, shape, role: "matrix" });

export function transformer(config: Config, style: LayerStyle, defaults: Defaults): Transformer {
  const activate = readActivation(config, "hidden_act", defaults.activation);
  const activation = config.text("hidden_act", defaults.activation);
  const layers = range(config.count("num_hidden_layers", 12, MAX_LAYERS)).map((index) => `${style.layer}.${index}`);
  const width = config.count("hidden_size", defaults.width);
  const innerSize = config.count("intermediate_size", defaults.innerSize);
  const heads = config.count("num_attention_heads", defaults.heads);
  const epsilon = config.positive("layer_norm_eps", defaults.epsilon);
  if (width % heads !== 0) throw config.fault("num_attention_heads", "does not divide hidden_size");

  const normTensors = (module: string): TensorSpec[] => [
    vector(`${module}.weight`, width),
    vector(`${module}.bias`, width),
  ];
  const linearTensors = (module: string, outputs: number, inputs: number): TensorSpec[] => [
    matrix(`${module}.weight`, outputs, inputs),
    vector(`${module}.bias`, outputs),
  ];
  const tensors = layers.flatMap((at) => [
    ...[style.query, style.key, style.value, style.output].flatMap((part) =>
      linearTensors(`${at}.${part}`, width, width),
    ),
    ...linearTensors(`${at}.${style.up}`, innerSize, width),
    ...linearTensors(`${at}.${style.down}`, width, innerSize),
    ...[style.attentionNorm, style.mlpNorm].flatMap((part) => normTensors(`${at}.${part}`)),
  ]);

  const norm: Transformer["norm"] = (g, w, module, x) =>
    g.layerNorm(x, w.tensor(`${module}.weight`), w.tensor(`${module}.bias`), epsilon);

  const steps: Transformer["steps"] = function* (g, w, input, { attend, keep: keepRows, onLayer }) {
    let x = input;
    for (const [layer, at] of layers.entries()) {
      onLayer?.(layer, x);
      const keep = (t: Tensor): Tensor => (keepRows && layer === layers.length - 1 ? keepRows(t) : t);
      const linear = (module: string, t: Tensor, ending?: Ending): Tensor => w.linear(`${at}.${module}`, t, ending);
      const before = (module: string, t: Tensor): Tensor => (style.normsFirst ? norm(g, w, `${at}.${module}`, t) : t);
      const after = (module: string, t: Tensor): Tensor => (style.normsFirst ? t : norm(g, w, `${at}.${module}`, t));

      const a = before(style.attentionNorm, x);
      const q = g.splitHeads(linear(style.query, a), width / heads);
      const mixed = attend(layer, q, linear(style.key, a), linear(style.value, a));
      x = after(style.attentionNorm, linear(style.output, keep(mixed), { plus: keep(x) }));

      const inner = linear(style.up, before(style.mlpNorm, x), { activation: activate });
      x = after(style.mlpNorm, linear(style.down, inner, { plus: x }));
      yield;
    }
    return x;
  };

  const forward: Transformer["forward"] = (g, w, x, lengths, causal = false) => {
    const blocks = [...sequenceBlocks(lengths, { before: Infinity, after: causal ? 0 : Infinity }, largest(lengths))];
    return atOnce(steps(g, w, x, { attend: (_layer, q, k, v) => attention(g, blocks, q, k, v) }));
  };

  const sizes = { layers: layers.length, width, innerSize, heads };
  const settings = { heads, epsilon, activation };
  return { ...sizes, layerPrefix: `${style.layer}.`, tensors, settings, normTensors, norm, steps, forward };
}

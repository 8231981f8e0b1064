import { range } from "../../base/numbers.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Architecture, TensorSpec } from "./architecture.js";
import { type Config, MAX_LAYERS } from "../config.js";

export function gpt2(config: Config): Architecture {
  config.only("activation_function", "gelu_new", "gelu_pytorch_tanh", "gelu_fast");
  config.only("scale_attn_weights", true);
  config.only("scale_attn_by_inverse_layer_idx", false);
  config.only("add_cross_attention", false);
  config.only("pruned_heads", {});

  const layers = config.count("n_layer", 12, MAX_LAYERS);
  const hiddenSize = config.count("n_embd", 768);
  const innerSize = config.count("n_inner", 4 * hiddenSize);
  const heads = config.count("n_head", 12);
  const vocabulary = config.count("vocab_size", 50257);
  const maxPositions = config.count("n_positions", 1024);
  const epsilon = config.positive("layer_norm_epsilon", 1e-5);
  // transformers takes these as other names for the sizes above.
  const aliases = {
    num_hidden_layers: layers,
    hidden_size: hiddenSize,
    num_attention_heads: heads,
    max_position_embeddings: maxPositions,
  };
  for (const [alias, value] of Object.entries(aliases)) config.only(alias, value);
  if (hiddenSize % heads !== 0) throw config.fault("n_head", "does not divide n_embd");
  const headSize = hiddenSize / heads;

  const withBias = (module: string, ...shape: number[]): TensorSpec[] => [
    { name: `${module}.weight`, shape, role: shape.length === 2 ? "matrix" : "vector" },
    { name: `${module}.bias`, shape: shape.slice(-1), role: "vector" },
  ];
  const tensors: TensorSpec[] = [
    { name: "wte.weight", shape: [vocabulary, hiddenSize], role: "table" },
    { name: "wpe.weight", shape: [maxPositions, hiddenSize], role: "table" },
    ...range(layers).flatMap((layer) => [
      ...withBias(`h.${layer}.ln_1`, hiddenSize),
      ...withBias(`h.${layer}.attn.c_attn`, hiddenSize, 3 * hiddenSize),
      ...withBias(`h.${layer}.attn.c_proj`, hiddenSize, hiddenSize),
      ...withBias(`h.${layer}.ln_2`, hiddenSize),
      ...withBias(`h.${layer}.mlp.c_fc`, hiddenSize, innerSize),
      ...withBias(`h.${layer}.mlp.c_proj`, innerSize, hiddenSize),
    ]),
    ...withBias("ln_f", hiddenSize),
  ];

  const forward: Architecture["forward"] = function* (g, w, input, pass) {
    const norm = (module: string, t: Tensor): Tensor =>
      g.layerNorm(t, w.tensor(`${module}.weight`), w.tensor(`${module}.bias`), epsilon);

    let x = g.add(input, g.rows(w.tensor("wpe.weight"), pass.positions));
    for (const layer of range(layers)) {
      pass.onLayer?.(layer, x);
      const at = `h.${layer}`;
      const keep = (t: Tensor): Tensor => (layer === layers - 1 ? pass.keep(t) : t);

      const [q, k, v] = g.splitColumns(w.linear(`${at}.attn.c_attn`, norm(`${at}.ln_1`, x)), 3);
      const mixed = pass.attend(layer, g.splitHeads(q!, headSize), k!, v!);
      x = w.linear(`${at}.attn.c_proj`, keep(mixed), { plus: keep(x) });

      const inner = w.linear(`${at}.mlp.c_fc`, norm(`${at}.ln_2`, x), { activation: "gelu" });
      x = w.linear(`${at}.mlp.c_proj`, inner, { plus: x });
      yield;
    }
    return norm("ln_f", x);
  };

  return {
    family: "GPT2",
    prefix: "transformer.",
    layers,
    hiddenSize,
    innerSize,
    heads,
    kvHeads: heads,
    headSize,
    windows: Array<number>(layers).fill(Infinity),
    vocabulary,
    maxPositions,
    tokenTable: "wte.weight",
    frozenPadRow: false,
    tiedEmbeddings: config.flag("tie_word_embeddings", true),
    transposedMatrices: true,
    tensors,
    forward,
  };
}

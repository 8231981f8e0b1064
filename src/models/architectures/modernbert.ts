import { range } from "../../base/numbers.js";
import type { Graph } from "../../tensor/graph.js";
import type { Tensor } from "../../tensor/tensor.js";
import { type Config, MAX_LAYERS } from "../config.js";
import type { Architecture, TensorSpec, Weights } from "./architecture.js";
import { matrix, readActivation, table, vector } from "./transformer.js";
import { GLOBAL, LOCAL, readLayerTypes } from "./windows.js";

/** transformers 5 writes `layer_types` and `rope_parameters`; earlier versions wrote a period and two thetas. */
function readLayers(config: Config): { window: number; theta: number }[] {
  const count = config.count("num_hidden_layers", 22, MAX_LAYERS);
  const period = config.count("global_attn_every_n_layers", 3);
  const types = readLayerTypes(config, count, (layer) => layer % period !== 0);
  config.only("rope_scaling");
  const thetaOf = (type: string, older: number): number => {
    const rope = config.section("rope_parameters").section(type);
    rope.only("rope_type", "default");
    return rope.positive("rope_theta", older);
  };
  const global = { window: Infinity, theta: thetaOf(GLOBAL, config.positive("global_rope_theta", 160_000)) };
  // Where it is null, the local layers share the global theta.
  const shared = config.values.local_rope_theta === null ? global.theta : 10_000;
  const local = {
    window: config.count("local_attention", 128) >> 1,
    theta: thetaOf(LOCAL, config.positive("local_rope_theta", shared)),
  };
  return types.map((type) => (type === GLOBAL ? global : local));
}

export function modernBert(config: Config): Architecture {
  config.only("classifier_pooling", "cls", "mean");
  const layers = readLayers(config);
  const hiddenSize = config.count("hidden_size", 768);
  const innerSize = config.count("intermediate_size", 1152);
  const heads = config.count("num_attention_heads", 12);
  const vocabulary = config.count("vocab_size", 50368);
  const epsilon = config.positive("norm_eps", 1e-5);
  const activation = readActivation(config, "hidden_activation", "gelu");
  const headActivation = readActivation(config, "classifier_activation", "gelu");
  const headSize = hiddenSize / heads;
  if (headSize % 2 !== 0) throw config.fault("num_attention_heads", "does not divide hidden_size into even sizes");

  const biasOf = (module: string, size: number, flag: string): TensorSpec[] =>
    config.flag(flag, false) ? [vector(`${module}.bias`, size)] : [];
  const normTensors = (module: string): TensorSpec[] => [
    vector(`${module}.weight`, hiddenSize),
    ...biasOf(module, hiddenSize, "norm_bias"),
  ];
  const projection = (module: string, outputs: number, inputs: number, flag: string): TensorSpec[] => [
    matrix(`${module}.weight`, outputs, inputs),
    ...biasOf(module, outputs, flag),
  ];
  // The first layer's attention reads the embeddings' own norm.
  const layerTensors = (layer: number): TensorSpec[] => [
    ...(layer === 0 ? [] : normTensors(`layers.${layer}.attn_norm`)),
    ...projection(`layers.${layer}.attn.Wqkv`, 3 * hiddenSize, hiddenSize, "attention_bias"),
    ...projection(`layers.${layer}.attn.Wo`, hiddenSize, hiddenSize, "attention_bias"),
    ...normTensors(`layers.${layer}.mlp_norm`),
    ...projection(`layers.${layer}.mlp.Wi`, 2 * innerSize, hiddenSize, "mlp_bias"),
    ...projection(`layers.${layer}.mlp.Wo`, hiddenSize, innerSize, "mlp_bias"),
  ];
  const norm = (g: Graph, w: Weights, module: string, x: Tensor): Tensor =>
    g.layerNorm(x, w.tensor(`${module}.weight`), w.tensor(`${module}.bias`), epsilon);

  const forward: Architecture["forward"] = function* (g, w, input, pass) {
    let x = norm(g, w, "embeddings.norm", input);
    for (const [layer, { theta }] of layers.entries()) {
      pass.onLayer?.(layer, x);
      const at = `layers.${layer}`;
      const keep = (t: Tensor): Tensor => (layer === layers.length - 1 ? pass.keep(t) : t);
      const rotated = (t: Tensor): Tensor => g.rope(g.splitHeads(t, headSize), pass.positions, { theta });

      const a = layer === 0 ? x : norm(g, w, `${at}.attn_norm`, x);
      const [q, k, v] = g.splitColumns(w.linear(`${at}.attn.Wqkv`, a), 3);
      const mixed = pass.attend(layer, rotated(q!), g.reshape(rotated(k!), k!.shape), v!);
      x = w.linear(`${at}.attn.Wo`, keep(mixed), { plus: keep(x) });

      const [inner, gate] = g.splitColumns(w.linear(`${at}.mlp.Wi`, norm(g, w, `${at}.mlp_norm`, x)), 2);
      x = w.linear(`${at}.mlp.Wo`, g.activate(inner!, activation, gate), { plus: x });
      yield;
    }
    return norm(g, w, "final_norm", x);
  };

  const tokens = table("embeddings.tok_embeddings.weight", vocabulary, hiddenSize);
  return {
    family: "ModernBert",
    prefix: "model.",
    layers: layers.length,
    hiddenSize,
    innerSize,
    innerActivations: 4,
    heads,
    kvHeads: heads,
    headSize,
    windows: layers.map(({ window }) => window),
    vocabulary,
    maxPositions: config.count("max_position_embeddings", 8192),
    tokenTable: tokens.name,
    frozenPadRow: true,
    tiedEmbeddings: false,
    transposedMatrices: false,
    tensors: [
      tokens,
      ...normTensors("embeddings.norm"),
      ...range(layers.length).flatMap(layerTensors),
      ...normTensors("final_norm"),
    ],
    forward,
    encoder: {
      positionsOf: (ids) => range(ids.length),
      pooling: config.text("classifier_pooling", "cls") === "mean" ? "all" : "first",
      pooler: {
        module: "head",
        tensors: [...projection("head.dense", hiddenSize, hiddenSize, "classifier_bias"), ...normTensors("head.norm")],
        forward: (g, w, x) => norm(g, w, "head.norm", w.linear("head.dense", x, { activation: headActivation })),
      },
      classifier: "classifier",
    },
  };
}

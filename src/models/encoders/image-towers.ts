import { range } from "../../base/numbers.js";
import type { Graph } from "../../tensor/graph.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { TensorSpec, Weights } from "../architectures/architecture.js";
import type { Config } from "../config.js";
import { clipSection } from "./text-towers.js";
import type { Tower } from "./tower.js";
import {
  BERT_DEFAULTS,
  clipLayers,
  matrix,
  table,
  transformer,
  vector,
  VIT_LAYERS,
} from "../architectures/transformer.js";

/** Takes normalised pixels, [3, size, size] in PyTorch's order. */
interface ImageTower extends Tower<Float32Array> {
  size: number;
}

interface Patches {
  size: number;
  perSide: number;
  kernel: TensorSpec;
  /** Pixels -> [width, patches], row by row. */
  embed(g: Graph, w: Weights, pixels: Float32Array): Tensor;
}

/** A convolution whose stride is its size is one matrix product. It stays f32 at every precision, as tables do. */
function patchesOf(config: Config, name: string, width: number, defaultPatch: number): Patches {
  config.only("num_channels", 3);
  const size = config.count("image_size", 224, 4096);
  const patch = config.count("patch_size", defaultPatch, size);
  const [perSide, area] = [Math.floor(size / patch), 3 * patch * patch];
  const embed: Patches["embed"] = (g, w, pixels) => {
    const cut = new Float32Array(perSide * perSide * area);
    let to = 0;
    for (const index of range(perSide * perSide)) {
      const corner = patch * (Math.floor(index / perSide) * size + (index % perSide));
      for (let line = 0; line < 3 * patch; line++, to += patch) {
        const from = corner + (Math.floor(line / patch) * size + (line % patch)) * size;
        cut.set(pixels.subarray(from, from + patch), to);
      }
    }
    return g.matmul(g.constant(cut, area), g.reshape(w.tensor(name), [area, width]));
  };
  return { size, perSide, kernel: table(name, width, 3, patch, patch), embed };
}

/** Gives the class token's final state. */
export function vit(config: Config): ImageTower {
  config.only("qkv_bias", true);
  const body = transformer(config, VIT_LAYERS, BERT_DEFAULTS);
  const { width } = body;
  const patches = patchesOf(config, "embeddings.patch_embeddings.projection.weight", width, 16);
  const bias = vector("embeddings.patch_embeddings.projection.bias", width);
  const first = table("embeddings.cls_token", 1, 1, width);
  const positions = table("embeddings.position_embeddings", 1, patches.perSide ** 2 + 1, width);
  return {
    body,
    width,
    size: patches.size,
    prefix: "vit.",
    tensors: [patches.kernel, bias, first, positions, ...body.normTensors("layernorm")],
    forward(g, w, pixels) {
      const tokens = g.ops.concat(w.tensor(first.name), g.add(patches.embed(g, w, pixels), w.tensor(bias.name)), 1);
      const states = body.forward(g, w, g.add(tokens, w.tensor(positions.name)), [tokens.rows]);
      return body.norm(g, w, "layernorm", g.rows(states, g.indices([0])));
    },
  };
}

export function clipVision(whole: Config): ImageTower {
  const config = clipSection(whole, "vision_config");
  const defaults = { ...BERT_DEFAULTS, activation: "quick_gelu", epsilon: 1e-5 };
  const body = transformer(config, clipLayers("vision_model"), defaults);
  const width = whole.count("projection_dim", 512);
  const patches = patchesOf(config, "vision_model.embeddings.patch_embedding.weight", body.width, 32);
  const first = vector("vision_model.embeddings.class_embedding", body.width);
  const positions = table("vision_model.embeddings.position_embedding.weight", patches.perSide ** 2 + 1, body.width);
  const projection = matrix("visual_projection.weight", width, body.width);
  // The checkpoints misspell the first.
  const [before, after] = ["vision_model.pre_layrnorm", "vision_model.post_layernorm"];
  return {
    body,
    width,
    size: patches.size,
    prefix: "",
    tensors: [patches.kernel, first, positions, ...body.normTensors(before), ...body.normTensors(after), projection],
    forward(g, w, pixels) {
      const tokens = g.ops.concat(w.tensor(first.name), patches.embed(g, w, pixels), 1);
      const x = body.norm(g, w, before, g.add(tokens, w.tensor(positions.name)));
      const states = body.forward(g, w, x, [x.rows]);
      return w.linear("visual_projection", body.norm(g, w, after, g.rows(states, g.indices([0]))));
    },
  };
}

/** SmolVLM's tower and connector: one tile -> the vectors that stand for it in a text model of this width. */
export function idefics3Vision(whole: Config, width: number): ImageTower {
  const config = whole.section("vision_config");
  const defaults = { width: 1152, innerSize: 3072, heads: 16, activation: "gelu_pytorch_tanh", epsilon: 1e-6 };
  const body = transformer(config, clipLayers("vision_model"), defaults);
  const patches = patchesOf(config, "vision_model.embeddings.patch_embedding.weight", body.width, 32);
  const { perSide } = patches;
  const bias = vector("vision_model.embeddings.patch_embedding.bias", body.width);
  const positions = table("vision_model.embeddings.position_embedding.weight", perSide ** 2, body.width);
  const [finalNorm, connector] = ["vision_model.post_layernorm", "connector.modality_projection.proj"];

  // Each square of side by side patches becomes one token.
  const side = whole.count("scale_factor", 2);
  if (perSide % side !== 0) throw whole.fault("scale_factor", `does not divide a row of ${perSide} patches`);
  const starts = range(perSide / side).map((index) => index * side);
  const square = range(side).flatMap((row) => range(side, row * perSide));
  const bySquare = starts.flatMap((top) => starts.flatMap((left) => square.map((at) => top * perSide + left + at)));
  const squareWidth = body.width * side ** 2;
  const projection = matrix(`${connector}.weight`, width, squareWidth);
  return {
    body,
    width,
    size: patches.size,
    prefix: "model.",
    tensors: [patches.kernel, bias, positions, ...body.normTensors(finalNorm), projection],
    forward(g, w, pixels) {
      const x = g.add(g.add(patches.embed(g, w, pixels), w.tensor(bias.name)), w.tensor(positions.name));
      const states = body.norm(g, w, finalNorm, body.forward(g, w, x, [x.rows]));
      return w.linear(connector, g.reshape(g.rows(states, g.indices(bySquare)), [squareWidth, starts.length ** 2]));
    },
  };
}

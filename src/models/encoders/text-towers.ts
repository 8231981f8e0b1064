import { range } from "../../base/numbers.js";
import type { Graph } from "../../tensor/graph.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Config } from "../config.js";
import type { Tower } from "./tower.js";
import { BERT_DEFAULTS, BERT_LAYERS, clipLayers, matrix, table, transformer } from "./transformer.js";

/** Token sequences -> a vector for each of their tokens, end to end. */
interface TextTower extends Tower<readonly Int32Array[]> {
  vocabulary: number;
  maxPositions: number;
}

function embed(g: Graph, tokens: Tensor, positions: Tensor, sequences: readonly Int32Array[]): Tensor {
  const words = g.rows(tokens, g.indices(sequences.flatMap((ids) => [...ids])));
  return g.add(words, g.rows(positions, g.indices(sequences.flatMap((ids) => range(ids.length)))));
}

const lengthsOf = (sequences: readonly Int32Array[]): number[] => sequences.map((ids) => ids.length);

export function bert(config: Config): TextTower {
  config.only("position_embedding_type", "absolute");
  config.only("is_decoder", false);
  const body = transformer(config, BERT_LAYERS, BERT_DEFAULTS);
  const vocabulary = config.count("vocab_size", 30522);
  const maxPositions = config.count("max_position_embeddings", 512);
  const tokens = table("embeddings.word_embeddings.weight", vocabulary, body.width);
  const positions = table("embeddings.position_embeddings.weight", maxPositions, body.width);
  const types = table("embeddings.token_type_embeddings.weight", config.count("type_vocab_size", 2), body.width);
  return {
    body,
    width: body.width,
    vocabulary,
    maxPositions,
    prefix: "bert.",
    tensors: [tokens, positions, types, ...body.normTensors("embeddings.LayerNorm")],
    forward(g, w, sequences) {
      const placed = embed(g, w.tensor(tokens.name), w.tensor(positions.name), sequences);
      const x = g.add(placed, g.rows(w.tensor(types.name), g.indices([0])));
      return body.forward(g, w, body.norm(g, w, "embeddings.LayerNorm", x), lengthsOf(sequences));
    },
  };
}

/** In older CLIP configs, `text_config_dict` and `vision_config_dict` replace their sections. */
export function clipSection(config: Config, name: "text_config" | "vision_config"): Config {
  return config.section(config.has(`${name}_dict`) ? `${name}_dict` : name);
}

export function clipText(whole: Config): TextTower {
  const config = clipSection(whole, "text_config");
  const defaults = { width: 512, innerSize: 2048, heads: 8, activation: "quick_gelu", epsilon: 1e-5 };
  const body = transformer(config, clipLayers("text_model"), defaults);
  const width = whole.count("projection_dim", 512);
  const vocabulary = config.count("vocab_size", 49408);
  const maxPositions = config.count("max_position_embeddings", 77);
  const tokens = table("text_model.embeddings.token_embedding.weight", vocabulary, body.width);
  const positions = table("text_model.embeddings.position_embedding.weight", maxPositions, body.width);
  const finalNorm = "text_model.final_layer_norm";
  return {
    body,
    width,
    vocabulary,
    maxPositions,
    prefix: "",
    tensors: [tokens, positions, ...body.normTensors(finalNorm), matrix("text_projection.weight", width, body.width)],
    forward(g, w, sequences) {
      const x = embed(g, w.tensor(tokens.name), w.tensor(positions.name), sequences);
      const states = body.forward(g, w, x, lengthsOf(sequences), true);
      return w.linear("text_projection", body.norm(g, w, finalNorm, states));
    },
  };
}

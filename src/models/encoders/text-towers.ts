import { range } from "../../base/numbers.js";
import { atOnce } from "../../base/steps.js";
import type { Graph } from "../../tensor/graph.js";
import type { Tensor } from "../../tensor/tensor.js";
import { bert, bertLayers } from "../architectures/bert.js";
import { encoderPass } from "../architectures/encoder.js";
import type { Config } from "../config.js";
import type { Tower } from "./tower.js";
import { clipLayers, matrix, table, transformer } from "../architectures/transformer.js";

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

export function bertText(config: Config): TextTower {
  const [architecture, body] = [bert(config), bertLayers(config)];
  const { vocabulary, maxPositions, prefix, tensors, tokenTable } = architecture;
  return {
    body,
    width: body.width,
    vocabulary,
    maxPositions,
    prefix,
    tensors: tensors.filter(({ name }) => !name.startsWith(body.layerPrefix)),
    forward(g, w, texts) {
      const x = g.rows(w.tensor(tokenTable), g.indices(texts.flatMap((ids) => [...ids])));
      const sequences = texts.map((ids) => ({ ids }));
      const pass = atOnce(encoderPass(g, architecture, sequences));
      return atOnce(architecture.forward(g, w, x, { ...pass, keep: (t) => t }));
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

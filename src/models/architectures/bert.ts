import { range } from "../../base/numbers.js";
import type { Config } from "../config.js";
import type { Architecture, Encoder } from "./architecture.js";
import { BERT_DEFAULTS, BERT_LAYERS, matrix, table, type Transformer, transformer, vector } from "./transformer.js";

/** Where a relative of BERT differs from it. */
interface Variant extends Pick<Architecture, "family" | "prefix">, Pick<Encoder, "classifier" | "positionsOf"> {
  /** The dense layer before the classifier, and the module that holds it. */
  pooler: { module: string; dense: string };
  /** The rows of the position table that come before the first token's. */
  unusedPositions: number;
  defaultVocabulary: number;
}

export const bertLayers = (config: Config): Transformer => transformer(config, BERT_LAYERS, BERT_DEFAULTS);

export function bert(config: Config): Architecture {
  return bertFamily(config, {
    family: "Bert",
    prefix: "bert.",
    pooler: { module: "pooler", dense: "bert.pooler.dense" },
    classifier: "classifier",
    unusedPositions: 0,
    positionsOf: (ids) => range(ids.length),
    defaultVocabulary: 30522,
  });
}

export function roberta(config: Config): Architecture {
  const pad = config.number("pad_token_id", 1);
  if (!Number.isInteger(pad) || pad < 0) throw config.fault("pad_token_id", "is not a token's id");
  return bertFamily(config, {
    family: "Roberta",
    prefix: "roberta.",
    pooler: { module: "classifier", dense: "classifier.dense" },
    classifier: "classifier.out_proj",
    unusedPositions: pad + 1,
    // Positions count up from the pad token's id, and pass over any pad token.
    positionsOf(ids) {
      let position = pad;
      return Array.from(ids, (id) => (id === pad ? pad : ++position));
    },
    defaultVocabulary: 50265,
  });
}

export const xlmRoberta = (config: Config): Architecture => ({ ...roberta(config), family: "XLMRoberta" });

function bertFamily(config: Config, variant: Variant): Architecture {
  config.only("position_embedding_type", "absolute");
  config.only("is_decoder", false);
  config.only("add_cross_attention", false);
  config.only("pruned_heads", {});
  const body = bertLayers(config);
  const { width, heads, layers, innerSize } = body;
  const vocabulary = config.count("vocab_size", variant.defaultVocabulary);
  const positionRows = config.count("max_position_embeddings", 512);
  if (positionRows <= variant.unusedPositions)
    throw config.fault("max_position_embeddings", "leaves room for no token");
  const typeCount = config.count("type_vocab_size", 2);
  const tokens = table("embeddings.word_embeddings.weight", vocabulary, width);
  const positions = table("embeddings.position_embeddings.weight", positionRows, width);
  const types = table("embeddings.token_type_embeddings.weight", typeCount, width);
  const { module, dense } = variant.pooler;

  return {
    family: variant.family,
    prefix: variant.prefix,
    layers,
    hiddenSize: width,
    innerSize,
    innerActivations: 2,
    heads,
    kvHeads: heads,
    headSize: width / heads,
    windows: Array<number>(layers).fill(Infinity),
    vocabulary,
    maxPositions: positionRows - variant.unusedPositions,
    tokenTable: tokens.name,
    frozenPadRow: true,
    tiedEmbeddings: false,
    transposedMatrices: false,
    tensors: [...body.tensors, tokens, positions, types, ...body.normTensors("embeddings.LayerNorm")],
    forward(g, w, input, pass) {
      const typeIds = g.indices(pass.tokenTypes!.map((type) => Math.min(type, typeCount - 1)));
      const placed = g.add(input, g.rows(w.tensor(positions.name), pass.positions));
      const x = g.add(placed, g.rows(w.tensor(types.name), typeIds));
      return body.steps(g, w, body.norm(g, w, "embeddings.LayerNorm", x), pass);
    },
    encoder: {
      positionsOf: variant.positionsOf,
      pooling: "first",
      pooler: {
        module,
        tensors: [matrix(`${dense}.weight`, width, width), vector(`${dense}.bias`, width)],
        forward: (g, w, x) => g.tanh(w.linear(dense, x)),
      },
      classifier: variant.classifier,
    },
  };
}

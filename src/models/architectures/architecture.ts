import type { Steps } from "../../base/steps.js";
import type { Graph } from "../../tensor/graph.js";
import type { Ending, LowRank } from "../../tensor/linear.js";
import type { Tensor } from "../../tensor/tensor.js";

/** q is [head size, heads, tokens]; k and v are [head size · kv heads, tokens]. Gives [head size · heads, tokens]. */
export type Attend = (layer: number, q: Tensor, k: Tensor, v: Tensor) => Tensor;

/** What differs between runs of one model: a training tree, a cached tree, one adapter or another. */
export interface Pass {
  positions: Tensor;
  /** For an encoder: 0 in the first text of a pair, and 1 in the second. */
  tokenTypes?: number[];
  attend: Attend;
  /** Picks the rows whose final state is wanted. The last layer skips the rest once attention is done. */
  keep: (t: Tensor) => Tensor;
  /** LoRA's terms, by module. */
  adapter?: { modules: ReadonlyMap<string, LowRank> };
  /** Sees what enters each layer, [hidden, tokens]: transformers' `hidden_states[layer]`. */
  onLayer?: (layer: number, x: Tensor) => void;
}

/** A model's weights as its forward function sees them, by their names in the checkpoint. */
export interface Weights {
  /** An embedding table, a norm's weight or a bias. */
  tensor(name: string): Tensor;
  /** Applies a linear module with its bias and its adapter, where it has them. */
  linear(module: string, x: Tensor, ending?: Ending): Tensor;
}

export interface TensorSpec {
  /** Without the architecture's prefix. */
  name: string;
  /** As in the checkpoint. */
  shape: number[];
  role: "table" | "matrix" | "vector";
  /** For a matrix: its inputs may be too large for f16. */
  largeInputs?: boolean;
}

/** What a bidirectional model has that a decoder lacks. */
export interface Encoder {
  positionsOf: (ids: Int32Array) => number[];
  /** The final states whose mean goes to the head. */
  pooling: "first" | "all";
  /** The layers of transformers' sequence classifier that come before its last. */
  pooler: {
    /** As PEFT's `modules_to_save` names them. */
    module: string;
    /** With their whole names. */
    tensors: TensorSpec[];
    forward(g: Graph, w: Weights, pooled: Tensor): Tensor;
  };
  /** The module that gives the logits. */
  classifier: string;
}

/** Where a larger model keeps its text model. */
export interface Host {
  /** Each may stand for the architecture's `prefix`. The first is the name of the module, which PEFT goes by. */
  prefixes: string[];
  /** The tensors of its other parts, which text never reaches. */
  unused: RegExp;
}

/** One checkpoint's config, understood. */
export interface Architecture {
  /** Starts the names of transformers' classes, as in LlamaForCausalLM. */
  family: string;
  /** Starts the name of its sequence classifier, if `family` does not. */
  classifierFamily?: string;
  /** Starts the names of the backbone's tensors. */
  prefix: string;
  layers: number;
  hiddenSize: number;
  innerSize: number;
  /** How many activations of that size a layer keeps for its backward pass, if not three. */
  innerActivations?: number;
  /** How many norms of the hidden size a layer has, if not two. */
  layerNorms?: number;
  heads: number;
  kvHeads: number;
  headSize: number;
  /** For each layer, how many tokens a query sees before itself, and in an encoder after itself too. */
  windows: number[];
  /** Soft caps, which bend x to cap · tanh(x / cap): of attention's scores, and of the logits. */
  scoreCap?: number;
  logitCap?: number;
  vocabulary: number;
  maxPositions: number;
  tokenTable: string;
  /** An embedding is a row of the table times this. A vector in its place is not scaled, as in `inputs_embeds`. */
  embeddingScale?: number;
  /** transformers never trains the embedding of the pad token. */
  frozenPadRow: boolean;
  tiedEmbeddings: boolean;
  /** Linear weights are stored [in, out]. */
  transposedMatrices: boolean;
  tensors: TensorSpec[];
  /** For the text half of a vision-language model: starts the names of the other half's tensors. */
  visionPrefix?: string;
  /** For a text model that is read out of a larger one, and saved without it. */
  host?: Host;
  encoder?: Encoder;
  /** Input vectors [hidden, tokens] -> final states, after the last norm, [hidden, kept rows]. Yields after each layer. */
  forward(g: Graph, w: Weights, x: Tensor, pass: Pass): Steps<Tensor>;
}

export interface LinearModule {
  module: string;
  inputs: number;
  outputs: number;
}

/** Starts the names of the modules in a new adapter. */
export const adapterPrefix = ({ host, prefix }: Architecture): string => host?.prefixes[0] ?? prefix;

export const moduleOf = (weight: string): string => weight.replace(/\.weight$/, "");

export function asLinearModule(architecture: Architecture, { name, shape }: TensorSpec): LinearModule {
  const [outputs, inputs] = architecture.transposedMatrices ? shape.toReversed() : shape;
  return { module: moduleOf(name), inputs: inputs!, outputs: outputs! };
}

export function linearModules(architecture: Architecture): LinearModule[] {
  return architecture.tensors.filter(({ role }) => role === "matrix").map((spec) => asLinearModule(architecture, spec));
}

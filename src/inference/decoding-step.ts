import { range, roundUp } from "../base/numbers.js";
import { atOnce } from "../base/steps.js";
import type { Adapter } from "../models/adapter.js";
import type { Attend } from "../models/architectures/architecture.js";
import { windowsAt } from "../models/architectures/windows.js";
import type { Model } from "../models/model.js";
import { DecodingAttention } from "../tensor/attention/decoding.js";
import { tunedAttention } from "../tensor/attention/tiles.js";
import { KeptGraph } from "../tensor/run.js";
import type { Tensor } from "../tensor/tensor.js";
import { cacheOutputs, type Layout } from "./forward.js";

/** A graph serves until its branches have grown by about this many tokens. */
const DEPTH_STEP = 256;

/** What one graph is built for. */
export interface StepShape {
  rows: number;
  depth: number;
  /** The size of the KV cache. */
  slots: number;
  vectors: boolean;
  logits: boolean;
}

/** The shape of a pass that adds one token, or one vector, to each of its branches, if the tuned kernel can run it. */
export function stepShape(model: Model, layout: Layout, slots: number, logits: boolean): StepShape | undefined {
  const { nodes, positions } = layout;
  if (positions.length !== nodes.length || !tunedAttention(model.device, model.architecture.headSize)) return undefined;
  const vectors = "vectors" in nodes[0]!.input;
  if (nodes.some(({ input }) => "vectors" in input !== vectors)) return undefined;
  const depth = roundUp(layout.depth, DEPTH_STEP);
  return { rows: nodes.length, depth, slots, vectors, logits };
}

/** One step of decoding. Its graph is kept for the next, since building one takes as long as a small model's step. */
export class DecodingStep implements AsyncDisposable {
  private readonly ids: Int32Array;
  private readonly vectors: Float32Array;
  private readonly positions: Int32Array;
  private readonly slots: Int32Array;
  /** By the size of the window. */
  private readonly attentions = new Map<number, DecodingAttention>();
  private readonly graph: KeptGraph;

  constructor(
    readonly shape: StepShape,
    private readonly model: Model,
    adapter: Adapter | undefined,
    stores: readonly { keys: Tensor; values: Tensor }[],
  ) {
    const { hiddenSize, scoreCap } = model.architecture;
    this.ids = new Int32Array(shape.rows);
    this.vectors = new Float32Array(shape.vectors ? shape.rows * hiddenSize : 0);
    this.positions = new Int32Array(shape.rows);
    this.slots = new Int32Array(shape.rows);
    const windows = windowsAt(model.architecture, shape.depth);
    for (const window of new Set(windows))
      this.attentions.set(window, new DecodingAttention(shape.rows, Math.min(shape.depth, window + 1), shape.slots));
    this.graph = new KeptGraph(model.device, (g) => {
      const targets = g.indices(this.slots);
      const x = shape.vectors ? g.constant(this.vectors, hiddenSize) : model.embed(g, this.ids);
      const attend: Attend = (layer, q, k, v) => {
        const { keys, values } = stores[layer]!;
        const attention = this.attentions.get(windows[layer]!)!;
        return attention.attend(g, q, g.ops.setRows(keys, k, targets), g.ops.setRows(values, v, targets), scoreCap);
      };
      const keepRows = range(shape.rows);
      const pass = { positions: g.indices(this.positions), keepRows, adapter, attend };
      return cacheOutputs(g, model, { keepRows, logits: shape.logits }, (onLayer) =>
        atOnce(model.forward(g, x, { ...pass, onLayer })),
      );
    });
  }

  /** Gives the `cacheOutputs`. The layout has checked its ids and positions, and `see` the slots. */
  run(layout: Layout, slots: Int32Array, parentOf: Int32Array, logitRoom?: Float32Array): Promise<Float32Array[]> {
    this.positions.set(layout.positions);
    this.slots.set(slots);
    layout.nodes.forEach(({ input }, row) => {
      if ("ids" in input) this.ids.set(input.ids, row);
      else this.vectors.set(input.vectors, row * this.model.architecture.hiddenSize);
      for (const [window, attention] of this.attentions)
        attention.see(row, slots[row]!, Math.min(layout.positions[row]!, window) + 1, parentOf);
    });
    return this.graph.run([undefined, undefined, logitRoom]);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.graph[Symbol.asyncDispose]();
  }
}

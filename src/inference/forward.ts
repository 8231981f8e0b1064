import { InputError } from "../base/errors.js";
import { range } from "../base/numbers.js";
import { atOnce, type Steps } from "../base/steps.js";
import type { Adapter } from "../models/adapter.js";
import type { Architecture, Attend, Pass } from "../models/architectures/architecture.js";
import { encoderPass, type Sequence } from "../models/architectures/encoder.js";
import { planLayers } from "../models/architectures/windows.js";
import type { Model, ModelPass } from "../models/model.js";
import type { Graph } from "../tensor/graph.js";
import type { Tensor } from "../tensor/tensor.js";
import { planAttention } from "./attention-blocks.js";
import { inputLength, type TreeNode } from "./tree.js";

interface Placed {
  firstRow: number;
  length: number;
  firstPosition: number;
}

/** Nodes laid along one token axis, parents before their children. */
export class Layout {
  readonly placed = new Map<TreeNode, Placed>();
  readonly positions: Int32Array;

  /** `depthOf` gives the length of the branch up to the end of a parent that was computed earlier. */
  constructor(
    readonly nodes: readonly TreeNode[],
    architecture: Architecture,
    depthOf: (earlier: TreeNode) => number | undefined = () => undefined,
  ) {
    let rows = 0;
    for (const node of nodes) {
      const parent = node.parent && this.placed.get(node.parent);
      const firstPosition = parent ? parent.firstPosition + parent.length : node.parent ? depthOf(node.parent) : 0;
      if (firstPosition === undefined) throw new RangeError("A node comes before its parent.");
      if (this.placed.has(node)) throw new RangeError("A node is given twice.");
      const length = checkedLength(node, firstPosition, architecture);
      this.placed.set(node, { firstRow: rows, length, firstPosition });
      rows += length;
    }
    this.positions = new Int32Array(rows);
    for (const { firstRow, length, firstPosition } of this.placed.values()) {
      this.positions.set(range(length, firstPosition), firstRow);
    }
  }

  /** The length of the longest branch. */
  get depth(): number {
    return this.positions.reduce((a, b) => Math.max(a, b), 0) + 1;
  }

  lastRow(node: TreeNode): number {
    const { firstRow, length } = this.placed.get(node)!;
    return firstRow + length - 1;
  }

  /** The row of `position` on the branch that ends at `end`. */
  rowAt(end: TreeNode, position: number): number {
    let node = end;
    while (this.placed.get(node)!.firstPosition > position) node = node.parent!;
    const { firstRow, firstPosition } = this.placed.get(node)!;
    return firstRow + position - firstPosition;
  }
}

function checkedLength({ input }: TreeNode, firstPosition: number, architecture: Architecture): number {
  const { hiddenSize, vocabulary, maxPositions } = architecture;
  const length = inputLength(input, hiddenSize);
  if (!Number.isInteger(length) || length < 1) {
    throw new RangeError(`A node needs at least one token id, or whole vectors of ${hiddenSize} values.`);
  }
  const unknown = "ids" in input ? input.ids.find((id) => id < 0 || id >= vocabulary) : undefined;
  if (unknown !== undefined)
    throw new InputError(`The token id ${unknown} is outside the vocabulary of ${vocabulary}.`);
  if (firstPosition + length > maxPositions) {
    throw new InputError(
      `A sequence of ${firstPosition + length} tokens is over the model's limit of ${maxPositions}.`,
    );
  }
  return length;
}

export interface TreePass extends Pick<ModelPass, "keepRows" | "fine" | "onLayer"> {
  adapter?: Adapter;
  /** By default the tree attends within itself. A cache supplies its own. */
  attend?: Attend;
}

/** The one forward pass, for scoring, training and generation. Gives [hidden, kept rows]. */
export function forwardTree(g: Graph, model: Model, layout: Layout, pass: TreePass): Tensor {
  return atOnce(forwardTreeInSteps(g, model, layout, pass));
}

/** A deep model's graph of a long text takes tenths of a second to build, for which a server cannot stand still. */
export function* forwardTreeInSteps(
  g: Graph,
  model: Model,
  layout: Layout,
  { attend, ...pass }: TreePass,
): Steps<Tensor> {
  const { architecture } = model;
  const x = embed(g, model, layout);
  const context = architecture.encoder
    ? yield* encoderPass(g, architecture, layout.nodes.map(wholeSequence))
    : {
        positions: g.indices(layout.positions),
        attend: attend ?? (yield* attendWithin(g, architecture, layout)),
      };
  return yield* model.forward(g, x, { ...context, ...pass });
}

function wholeSequence({ parent, input }: TreeNode): Sequence {
  if (parent || !("ids" in input)) throw new RangeError("An encoder takes whole sequences of token ids.");
  return input;
}

/** What a cache gives of a pass's kept rows: the final states, the inner states, and if asked the logits. */
export function cacheOutputs(
  g: Graph,
  model: Model,
  { keepRows, logits }: { keepRows: readonly number[]; logits: boolean },
  forward: (onLayer: Pass["onLayer"]) => Tensor,
): Tensor[] {
  g.isGenerating = true;
  const innerLayer = Math.floor((2 * model.architecture.layers) / 3);
  const inner: Tensor[] = [];
  const states = forward((layer, x) => {
    if (layer === innerLayer) inner.push(g.rows(x, g.indices(keepRows)));
  });
  return [states, ...inner, ...(logits ? [model.logits(g, states)] : [])];
}

/** Attention along the branches. Each row of the layout has a slot, and `parentOf` gives the slot before a slot. */
export function attendAlong(
  g: Graph,
  architecture: Architecture,
  { positions, depth }: Layout,
  slots: Int32Array,
  parentOf: Int32Array,
): Steps<Attend> {
  return planLayers(g, architecture, depth, (window) => planAttention(slots, positions, parentOf, window));
}

function attendWithin(g: Graph, architecture: Architecture, layout: Layout): Steps<Attend> {
  const slots = Int32Array.from(layout.positions.keys());
  const parentOf = slots.map((row) => row - 1);
  for (const [{ parent }, { firstRow }] of layout.placed) parentOf[firstRow] = parent ? layout.lastRow(parent) : -1;
  return attendAlong(g, architecture, layout, slots, parentOf);
}

function embed(g: Graph, model: Model, layout: Layout): Tensor {
  const { hiddenSize } = model.architecture;
  const ids = new Int32Array(layout.positions.length);
  const isToken = new Float32Array(ids.length);
  let vectors: Float32Array | undefined;
  for (const [{ input }, { firstRow, length }] of layout.placed) {
    if ("ids" in input) {
      ids.set(input.ids, firstRow);
      isToken.fill(1, firstRow, firstRow + length);
    } else (vectors ??= new Float32Array(ids.length * hiddenSize)).set(input.vectors, firstRow * hiddenSize);
  }
  const embedded = model.embed(g, ids);
  return vectors ? g.add(g.mul(embedded, g.constant(isToken, 1)), g.constant(vectors, hiddenSize)) : embedded;
}

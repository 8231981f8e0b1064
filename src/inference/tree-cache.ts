import { isDeepStrictEqual } from "node:util";
import { splitRows } from "../base/matrix.js";
import { range } from "../base/numbers.js";
import { atOnce } from "../base/steps.js";
import { Turns } from "../base/turns.js";
import type { Adapter } from "../models/adapter.js";
import type { Attend } from "../models/architectures/architecture.js";
import type { Model } from "../models/model.js";
import { tunedAttention } from "../tensor/attention/tiles.js";
import type { TunedKernel } from "../tensor/kernel.js";
import { evaluate } from "../tensor/run.js";
import { Storage } from "../tensor/storage.js";
import type { Tensor } from "../tensor/tensor.js";
import { DecodingStep, stepShape, type StepShape } from "./decoding-step.js";
import { attendAlong, cacheOutputs, forwardTree, Layout } from "./forward.js";
import { BlockAllocator } from "./blocks.js";
import type { TreeNode } from "./tree.js";

/** How much the store grows when it is full. */
export const CACHE_GROWTH = 1.25;
/** Our attention reads only slots that were written, and the rest cost the CPU no memory, so fewer moves are better. */
const UNTOUCHED_GROWTH = 3;
/** Growing runs a graph for each layer, which is not worth it for a few slots. */
const FIRST_SLOTS = 128;

export interface NodeState {
  /** At the node's last position, after the final norm. */
  hidden: Float32Array;
  /** There too, two thirds of the way through the layers. The last layers are taken up with the next token. */
  inner: Float32Array;
  logits?: Float32Array;
}

interface Wanted {
  logits?: boolean;
  /** The logits may be written here. Megabytes of new arrays at each token keep the garbage collector busy. */
  logitRoom?: Float32Array;
}

interface Entry {
  slots: Int32Array;
  /** The length of the branch up to this node's end. */
  depth: number;
  children: number;
  released: boolean;
}

interface LayerStore {
  storage: Storage;
  keys: Tensor;
  values: Tensor;
}

/** A tree that grows node by node on a paged KV cache. It belongs to one set of weights and one adapter. */
export class TreeCache implements AsyncDisposable {
  private readonly entries = new Map<TreeNode, Entry>();
  private readonly allocator = new BlockAllocator();
  private readonly layers: LayerStore[] = [];
  private readonly storages = new Set<Storage>();
  private readonly turns = new Turns();
  private parentOf = new Int32Array(0);
  private step?: DecodingStep;

  constructor(
    private readonly model: Model,
    private readonly adapter?: Adapter,
  ) {}

  get kernel(): TunedKernel | undefined {
    return this.model.device.kernel.tuned;
  }

  get blocksInUse(): number {
    return this.allocator.blocksInUse;
  }

  /** Computes new nodes in one pass. Each parent is either in the cache already or earlier in the list. */
  extend(nodes: readonly TreeNode[], wanted: Wanted = {}): Promise<NodeState[]> {
    return this.turns.take(async () => {
      if (nodes.length === 0) return [];
      if (nodes.some((node) => this.entries.has(node))) throw new RangeError("A node is in the cache already.");
      const layout = new Layout(nodes, this.model.architecture, (parent) => this.entries.get(parent)?.depth);
      try {
        return await this.compute(layout, await this.place(layout), wanted);
      } catch (error) {
        for (const node of nodes) this.release(node);
        throw error;
      }
    });
  }

  /** Says that `node` gets no more children. Its slots are freed once its descendants have been released too. */
  release(node: TreeNode): void {
    let entry = this.entries.get(node);
    if (entry) entry.released = true;
    for (let at = node; entry?.released && entry.children === 0; at = at.parent!) {
      this.allocator.giveBack(entry.slots);
      this.entries.delete(at);
      entry = at.parent && this.entries.get(at.parent);
      if (entry) entry.children--;
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.turns.take(async () => {
      await this.step?.[Symbol.asyncDispose]();
      this.entries.clear();
      this.parentOf = new Int32Array(0);
      this.layers.length = 0;
      for (const storage of this.storages) await storage[Symbol.asyncDispose]();
      this.storages.clear();
    });
  }

  /** Gives each row of the layout a slot. */
  private async place(layout: Layout): Promise<Int32Array> {
    const slots = new Int32Array(layout.positions.length);
    const parents = new Int32Array(slots.length);
    for (const [node, { firstRow, length, firstPosition }] of layout.placed) {
      const parent = node.parent && this.entries.get(node.parent);
      if (parent) parent.children++;
      const after = parent?.slots.at(-1) ?? -1;
      const own = this.allocator.take(length, after);
      this.entries.set(node, { slots: own, depth: firstPosition + length, children: 0, released: false });
      slots.set(own, firstRow);
      parents[firstRow] = after;
      parents.set(own.subarray(0, -1), firstRow + 1);
    }
    if (this.allocator.extent > this.parentOf.length) await this.grow();
    slots.forEach((slot, row) => (this.parentOf[slot] = parents[row]!));
    return slots;
  }

  /** Layer by layer, so that the old store and the new one never exist whole at once. */
  private async grow(): Promise<void> {
    const { architecture, device, precision } = this.model;
    const isLazy = tunedAttention(device, architecture.headSize) !== undefined;
    const capacity = Math.max(
      FIRST_SLOTS,
      Math.ceil(this.allocator.extent * (isLazy ? UNTOUCHED_GROWTH : CACHE_GROWTH)),
    );
    const [type, width] = [precision === "f32" ? "f32" : "f16", architecture.kvHeads * architecture.headSize] as const;
    for (const layer of range(architecture.layers)) {
      const storage = new Storage(device);
      this.storages.add(storage);
      const table = (): Tensor => storage[isLazy ? "unwritten" : "zeros"](type, [width, capacity]);
      const [old, next] = [this.layers[layer], { storage, keys: table(), values: table() }];
      if (old) {
        await evaluate(device, ({ ops }) => {
          for (const side of ["keys", "values"] as const)
            ops.copy(old[side], ops.slice(next[side], 1, 0, old[side].rows));
          return [];
        });
        this.storages.delete(old.storage);
        await old.storage[Symbol.asyncDispose]();
      }
      this.layers[layer] = next;
    }
    const parentOf = new Int32Array(capacity);
    parentOf.set(this.parentOf);
    this.parentOf = parentOf;
  }

  private async compute(layout: Layout, slots: Int32Array, wanted: Wanted): Promise<NodeState[]> {
    const { architecture } = this.model;
    const withLogits = wanted.logits ?? false;
    const shape = stepShape(this.model, layout, this.parentOf.length, withLogits);
    const [hidden, inner, logits] = await (shape
      ? this.stepFor(shape).then((step) => step.run(layout, slots, this.parentOf, wanted.logitRoom))
      : this.read(layout, slots, withLogits));
    const logitRows = logits && splitRows(logits, architecture.vocabulary);
    const [hiddenRows, innerRows] = [hidden, inner].map((rows) => splitRows(rows!, architecture.hiddenSize));
    return hiddenRows!.map((row, i) => ({ hidden: row, inner: innerRows![i]!, logits: logitRows?.[i] }));
  }

  private async stepFor(shape: StepShape): Promise<DecodingStep> {
    if (!this.step || !isDeepStrictEqual(this.step.shape, shape)) {
      await this.step?.[Symbol.asyncDispose]();
      this.step = new DecodingStep(shape, this.model, this.adapter, this.layers);
    }
    return this.step;
  }

  private read(layout: Layout, slots: Int32Array, withLogits: boolean): Promise<Float32Array[]> {
    const { model, adapter } = this;
    return evaluate(model.device, (g) => {
      const targets = g.indices(slots);
      const attendInCache = atOnce(attendAlong(g, model.architecture, layout, slots, this.parentOf));
      const attend: Attend = (layer, q, k, v) => {
        const { keys, values } = this.layers[layer]!;
        return attendInCache(layer, q, g.ops.setRows(keys, k, targets), g.ops.setRows(values, v, targets));
      };
      const keepRows = layout.nodes.map((node) => layout.lastRow(node));
      return cacheOutputs(g, model, { keepRows, logits: withLogits }, (onLayer) =>
        forwardTree(g, model, layout, { keepRows, adapter, attend, onLayer }),
      );
    });
  }
}

import { roundUp } from "../../base/numbers.js";
import { checkOperands, planSources, tunedAttention } from "./tiles.js";
import type { Graph } from "../graph.js";
import { PANEL } from "../kernel.js";
import { check, type Tensor } from "../tensor.js";

/** As in `native/decode.c`. */
const QUERIES_IN_STEP = 8;

/**
 * Attention on the tuned kernel for queries that each end a branch of their own. The keys that they see can change
 * between runs of one graph.
 */
export class DecodingAttention {
  /** In the form of `tiles.ts`, with one query to a tile. */
  private readonly tiles: Int32Array;
  private readonly keys: Int32Array;

  /** `slots` is the number of rows in the tables of keys and values. */
  constructor(
    private readonly queries: number,
    private readonly mostKeys: number,
    private readonly slots: number,
  ) {
    this.tiles = new Int32Array(4 * queries);
    this.keys = new Int32Array(2 * queries * mostKeys);
  }

  /** The query sees `count` keys: the one in row `last`, and those that `parentOf` leads to from there. */
  see(query: number, last: number, count: number, parentOf: Int32Array): void {
    check(query < this.queries && count > 0 && count <= this.mostKeys, `branch of ${count} keys`);
    const first = query * this.mostKeys;
    this.tiles.set([query, 1, first, count], 4 * query);
    for (let key = count - 1, row = last; key >= 0; key--, row = parentOf[row]!) {
      check(row >= 0 && row < this.slots, "row of a key");
      this.keys[2 * (first + key)] = row;
    }
  }

  /** With the shapes of `attention`, and no gradient. */
  attend(g: Graph, q: Tensor, k: Tensor, v: Tensor, cap?: number): Tensor {
    const { ops } = g;
    const [size, heads, queries] = q.shape;
    const kernel = tunedAttention(ops.device, size);
    check(kernel !== undefined && queries === this.queries, "decoding", q);
    checkOperands({ q, k, v }, this.slots);
    const scratchFloats = Math.min(queries, QUERIES_IN_STEP) * heads * roundUp(this.mostKeys, PANEL);
    const plan = g.once(this, "plan", () => planSources(g, this.tiles, this.keys, scratchFloats));
    return ops.shared(kernel.op("attend_alone", cap), [size * heads, queries], [...plan, q, k, v]);
  }
}

// Lever-Plus's pointer network, which scores a pool from the embeddings alone.
import { largest, roundUp } from "../../base/numbers.js";
import type { Random } from "../../base/random.js";
import { memberDots, memberSums, rmsRows, softmaxRows, times, timesTransposed } from "../../tensor/batched.js";
import type { Graph } from "../../tensor/graph.js";
import type { Tensor } from "../../tensor/tensor.js";
import { norm, normTensors, type Weights, type WeightSpec } from "../../training/weights.js";

const TEMPERATURE = 0.1;
const NORM_FLOOR = 1e-12;
const IDENTITY_NOISE = 0.01;
/** The fast matrix product wants rows in multiples of this. */
const POOL_PADDING = 16;

/** A query's embedding, and those of its pool. */
export interface PoolEmbeddings {
  query: Float32Array;
  pool: readonly Float32Array[];
}

/** Gives the factors of inverted dropout for `count` values of one site. */
export type Dropout = (site: "attention" | "query" | "keys", count: number) => Float32Array | undefined;

export function pointerTensors({ embeddingWidth, width }: { embeddingWidth: number; width: number }): WeightSpec[] {
  const square = [width, width];
  const attention = (part: string, bound: number): WeightSpec[] => [
    { name: `attention.${part}.weight`, shape: square, bound },
    { name: `attention.${part}.bias`, shape: [width] },
  ];
  const input = {
    name: "input.weight",
    shape: [width, embeddingWidth],
    bound: Math.sqrt(6 / (embeddingWidth + width)),
  };
  return [
    ...(embeddingWidth === width ? [] : [input]),
    ...["query", "key", "value"].flatMap((part) => attention(part, Math.sqrt(6 / (4 * width)))),
    ...attention("output", 1 / Math.sqrt(width)),
    ...normTensors("norm.", width),
    ...["query", "key"].map((part) => ({
      name: `pointer.${part}.weight`,
      shape: square,
      deviation: IDENTITY_NOISE,
      diagonal: 1,
    })),
  ];
}

export function randomDropout(attentionRate: number, pointerRate: number, random: Random): Dropout {
  return (site, count) => {
    const rate = site === "attention" ? attentionRate : pointerRate;
    if (rate === 0) return undefined;
    const factors = new Float32Array(count);
    // A step has millions of these, so each draw decides two.
    const [threshold, kept] = [rate * 2 ** 16, 1 / (1 - rate)];
    for (let i = 0; i < count; i += 2) {
      const bits = random.uniform() * 2 ** 32;
      factors[i] = Number((bits & 0xffff) >= threshold) * kept;
      factors[i + 1] = Number(bits >>> 16 >= threshold) * kept;
    }
    return factors;
  };
}

/** The places that each pool of a batch is padded to. */
const poolSlots = (batch: readonly PoolEmbeddings[]): number =>
  roundUp(largest(batch.map(({ pool }) => pool.length)), POOL_PADDING);

/**
 * s_k = cos(W_q h, W_c v_k) / 0.1, where v_k = W_in c_k and h = LayerNorm(u + attention from u = W_in q to the v_k).
 * -> [slots, batch]. The attention is linear in c_k, so its matrices act on the one query instead of on every member.
 */
export function pointerScores(g: Graph, w: Weights, batch: readonly PoolEmbeddings[], dropout?: Dropout): Tensor {
  const { queries, members, mask } = pack(g, batch);
  const [input, pointerKey] = [w.get("input.weight"), w.get("pointer.key.weight")!];
  const { width } = pointerKey;
  const linear = (prefix: string, x: Tensor): Tensor => timesTransposed(g, x, w.get(`${prefix}weight`)!);
  const affine = (prefix: string, x: Tensor): Tensor => g.add(linear(prefix, x), w.get(`${prefix}bias`)!);
  const narrowed = (x: Tensor): Tensor => (input ? linear("input.", x) : x);
  const dropped = (site: Parameters<Dropout>[0], x: Tensor): Tensor => {
    const factors = dropout?.(site, x.size);
    return factors ? g.mul(x, g.constant(factors, x.width)) : x;
  };
  const asPools = (x: Tensor): Tensor => g.reshape(x, [x.width, mask.width, batch.length]);

  // The key's bias adds the same to every logit of a row, so the softmax never sees it.
  const u = narrowed(queries);
  const asked = times(g, affine("attention.query.", u), w.get("attention.key.weight")!);
  const logits = memberDots(g, asPools(members), input ? times(g, asked, input) : asked);
  const alpha = dropped("attention", softmaxRows(g, logits, mask, width ** -0.5));
  const mixed = linear("attention.value.", narrowed(memberSums(g, asPools(members), alpha)));
  // After dropout the weights no longer add up to 1, and the value's bias counts as often as they say.
  const mass = g.matmul(alpha, g.constant(new Float32Array(alpha.width).fill(1), alpha.width));
  const value = g.add(mixed, g.matmul(mass, g.reshape(w.get("attention.value.bias")!, [1, width])));
  const h = norm(g, w, "norm.", g.add(u, affine("attention.output.", value)));

  // With more members than an embedding has coordinates, it is cheaper to multiply W_c and W_in first.
  const keys =
    input && members.rows > members.width
      ? g.matmul(members, times(g, pointerKey, input))
      : linear("pointer.key.", narrowed(members));
  const unitKeys = rmsRows(g, dropped("keys", keys), NORM_FLOOR);
  const unitQuery = rmsRows(g, dropped("query", linear("pointer.query.", h)), NORM_FLOOR);
  const scale = g.constant(Float32Array.of(1 / (width * TEMPERATURE)), 1);
  return g.mul(memberDots(g, asPools(unitKeys), unitQuery), scale);
}

/** Queries [D, batch], members [D, slots · batch], and the additive mask [slots, batch] that hides the padding. */
function pack(g: Graph, batch: readonly PoolEmbeddings[]): { queries: Tensor; members: Tensor; mask: Tensor } {
  const [size, slots] = [batch[0]!.query.length, poolSlots(batch)];
  const queries = new Float32Array(batch.length * size);
  const members = new Float32Array(batch.length * slots * size);
  const mask = new Float32Array(batch.length * slots);
  batch.forEach(({ query, pool }, row) => {
    queries.set(query, row * size);
    pool.forEach((member, k) => members.set(member, (row * slots + k) * size));
    mask.fill(-Infinity, row * slots + pool.length, (row + 1) * slots);
  });
  return { queries: g.constant(queries, size), members: g.constant(members, size), mask: g.constant(mask, slots) };
}

/** Views of a batch's values, one for each pool, without the padding. */
export function byPool(values: Float32Array, batch: readonly PoolEmbeddings[]): Float32Array[] {
  const slots = values.length / batch.length;
  return batch.map(({ pool }, row) => values.subarray(row * slots, row * slots + pool.length));
}

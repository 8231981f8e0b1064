// Which training items are queries, and which may be a query's examples.
import { InputError } from "../base/errors.js";
import { Random } from "../base/random.js";
import { dot } from "../base/vectors.js";
import { highest } from "./retrieval/neighbours.js";
import type { TrainItem } from "./task/items.js";
import type { BeamRecord, Embedding, Id, Item, PoolRule, RETRIEVED, Sampler } from "./types.js";

const MOST_VALIDATION = 0.25;

/** A seeded sample, in file order. A larger count gives a superset. Held-out training items are never sampled. */
export function sampleQueries(items: readonly TrainItem[], count: number, seed: number): Item[] {
  const usable = items.filter((item) => !item.heldOut);
  return sample(usable, count, new Random(seed, "queries")).sort((a, b) => a.index - b.index);
}

/**
 * Whether `item` may be the query's example. The query is known by its content, since a held-out or new one has no
 * place in `train`. An item with no answer to show, as held-out ones are, is no example.
 */
export function isEligible(query: Item, item: Item, rule: Pick<PoolRule, "allowSameImage">): boolean {
  if (item.shownAnswer === "") return false;
  return !(sameImage(query, item) && ((showsImage(query) && !rule.allowSameImage) || textKey(item) === textKey(query)));
}

/** The global indices of the items that may be the query's examples. */
export function eligible(query: Item, train: readonly Item[], rule: Pick<PoolRule, "allowSameImage">): number[] {
  const indices: number[] = [];
  train.forEach((item, index) => isEligible(query, item, rule) && indices.push(index));
  return indices;
}

/** An item's image, or without one its text. */
export const subjectOf = (item: Item): string => String(item.imageId ?? item.image ?? item.caption ?? textKey(item));

/** The global indices of the items with each subject. */
export function bySubject(items: readonly Item[]): Map<string, number[]> {
  const groups = new Map<string, number[]>();
  for (const item of items)
    if (!groups.get(subjectOf(item))?.push(item.index)) groups.set(subjectOf(item), [item.index]);
  return groups;
}

/**
 * About `count` training items to compare the stages on, and at most a quarter. They are whole images, or without
 * images whole texts, and none that a query in `used` has. The answer is the same whether `used` was drawn before or after.
 */
export function validationQueries(
  train: readonly Item[],
  count: number,
  seed: number,
  used: readonly number[] = [],
): number[] {
  const answered = train.filter(({ shownAnswer }) => shownAnswer.trim() !== "");
  const groups = bySubject(answered);
  for (const index of used) groups.delete(subjectOf(train[index]!));
  const lots = [...groups].map(([key, members]) => ({ members, lot: new Random(seed, "validation", key).uniform() }));
  const most = MOST_VALIDATION * answered.length;
  const chosen: number[] = [];
  for (const { members } of lots.sort((a, b) => a.lot - b.lot)) {
    if (chosen.length < count && chosen.length + members.length <= most) members.forEach((index) => chosen.push(index));
  }
  return chosen.sort((a, b) => a - b);
}

/** The queries that are not among the answered training items, with the same text and image. */
export function withoutCopies(queries: readonly Item[], train: readonly Item[]): Item[] {
  const byText = new Map<string, Item[]>();
  for (const item of train.filter(({ shownAnswer }) => shownAnswer !== "")) {
    const key = textKey(item);
    if (!byText.get(key)?.push(item)) byText.set(key, [item]);
  }
  return queries.filter((query) => !byText.get(textKey(query))?.some((item) => sameImage(query, item)));
}

/** Refuses a pool that would hold fewer than `shots`, of the `available` items. */
export function checkPool(query: Item, available: number, rule: Omit<PoolRule, "sampler">, shots: number): void {
  const { poolSize: size } = rule;
  if (size < shots) throw new InputError(`A pool of ${size} cannot give ${shots} examples.`, "Raise --pool-size.");
  if (available >= shots) return;
  const cause = `Only ${available} training items can be examples for ${describeQuery(query)}, and it needs ${shots}.`;
  const sameImages = showsImage(query) && !rule.allowSameImage ? ", or pass --allow-same-image" : "";
  throw new InputError(cause, `Add training items with answers${sameImages}.`);
}

/** The pool of one of Lever-Plus's samplers: global indices, best first for those that go by similarity. */
export function buildPool(
  query: Item,
  queryEmbedding: Embedding,
  train: readonly Item[],
  trainEmbeddings: readonly Embedding[],
  rule: PoolRule & { sampler: Exclude<Sampler, typeof RETRIEVED> },
  shots = 1,
): number[] {
  const { sampler, poolSize: size } = rule;
  let left = eligible(query, train, rule);
  checkPool(query, left.length, rule, shots);
  const hasImage = showsImage(query) && viewOf(queryEmbedding, "image") !== undefined;
  if (sampler === "ImgSimSampler" && !hasImage) {
    const remedy = "Give --images or --captions, or choose another --sampler.";
    throw new InputError(`ImgSimSampler needs images, and ${describeQuery(query)} has none.`, remedy);
  }

  const [half, quarter] = [Math.floor(size / 2), Math.floor(size / 4)];
  const [randomCount, textCount] = {
    RandSampler: [size, 0] as const,
    TextSimSampler: [0, size] as const,
    ImgSimSampler: [0, 0] as const,
    MixSampler: [half, hasImage ? quarter : size - half] as const,
  }[sampler];
  // Keyed by content, so that a question gets the same pool wherever it stands, and in `select` too.
  const random = new Random(rule.seed, "pool", textKey(query), String(query.imageId ?? query.caption ?? ""));
  const pool = sample(left, randomCount, random);
  for (const [view, count] of [["text", textCount] as const, ["image", size - randomCount - textCount] as const]) {
    if (count === 0) continue;
    const taken = new Set(pool);
    left = left.filter((index) => !taken.has(index));
    const target = viewOf(queryEmbedding, view)!;
    for (const index of best(left, count, (i) => cosine(target, viewOf(trainEmbeddings[i]!, view)))) pool.push(index);
  }
  return pool;
}

/** The `count` of `indices` whose joint embeddings are nearest the query's, nearest first. */
export function nearest(
  query: Embedding,
  embeddings: readonly Embedding[],
  indices: readonly number[],
  count: number,
): number[] {
  return best(indices, count, (index) => cosine(query.joint, embeddings[index]!.joint));
}

/** For a record with no pool: its rows' members take the place of a rebuilt pool's last other members. */
export function withBeamMembers(rebuilt: readonly number[], { rows }: Pick<BeamRecord, "rows">): number[] {
  const members = new Set(rows.flat());
  const missing = [...members].filter((index) => !rebuilt.includes(index));
  const pool = [...rebuilt];
  for (let place = pool.length - 1; place >= 0 && missing.length > 0; place--) {
    if (!members.has(pool[place]!)) pool[place] = missing.pop()!;
  }
  return [...pool, ...missing];
}

const textKeys = new WeakMap<Item, string>();

function textKey(item: Item): string {
  let key = textKeys.get(item);
  if (key === undefined) textKeys.set(item, (key = item.question.trim().toLowerCase()));
  return key;
}

export const showsImage = (item: Item): boolean => (item.imageId ?? item.image ?? item.caption) !== undefined;

const sameId = (a: Id, b: Id): boolean => (typeof a === typeof b ? a === b : String(a) === String(b));

/** True also where neither has an image. */
function sameImage(a: Item, b: Item): boolean {
  if (a.imageId !== null && b.imageId !== null) return sameId(a.imageId, b.imageId);
  return showsImage(a) === showsImage(b) && a.image === b.image && a.caption === b.caption;
}

const describeQuery = ({ questionId, question }: Item): string =>
  `question ${questionId} (${JSON.stringify(question.slice(0, 60))})`;

/** An embedding from a file has only the joint vector, which stands for both views. */
function viewOf(embedding: Embedding, view: "text" | "image"): Float32Array | undefined {
  return embedding[view] ?? (view === "text" || !embedding.text ? embedding.joint : undefined);
}

/** Of unit vectors. An item without the vector comes last. */
const cosine = (a: Float32Array, b: Float32Array | undefined): number => (b ? dot(a, b) : -Infinity);

/** Highest first; of equals, the earlier. */
function best(indices: readonly number[], count: number, scoreOf: (index: number) => number): number[] {
  return highest(indices.map(scoreOf), count).map((at) => indices[at]!);
}

/** The first `count` steps of a Fisher-Yates shuffle. */
function sample<T>(items: readonly T[], count: number, random: Random): T[] {
  const result = [...items];
  for (let i = 0; i < Math.min(count, result.length); i++) {
    const j = i + random.below(result.length - i);
    [result[i], result[j]] = [result[j]!, result[i]!];
  }
  return result.slice(0, count);
}

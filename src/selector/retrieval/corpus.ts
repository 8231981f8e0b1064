// The training items as a source of examples: their embeddings, their pools, and what a selector sees of them.
import { chunks } from "../../base/numbers.js";
import type { Call } from "../../base/progress.js";
import { meanVector } from "../../base/vectors.js";
import type { Storage } from "../../tensor/storage.js";
import { unit } from "../embeddings/encoder.js";
import { describePool, type PoolFeatures, type Profile, profileOf } from "../model/features.js";
import type { PoolInput } from "../model/networks.js";
import { buildPool, bySubject, checkPool, isEligible, subjectOf } from "../pools.js";
import { type Embedding, type Item, type ItemEncoder, type PoolRule, RETRIEVED } from "../types.js";
import { NeighbourIndex } from "./neighbours.js";
import { fitRidge } from "./ridge.js";

/** The queries of one matrix product. */
const SEARCH_BATCH = 64;

export interface Query {
  item: Item;
  embedding: Embedding;
}

export class Corpus {
  private index?: NeighbourIndex;
  private readonly profiles: Profile[] = [];

  private constructor(
    private readonly storage: Storage,
    readonly train: readonly Item[],
    readonly embeddings: readonly Embedding[],
    /** By shown answer. */
    private readonly answerVectors: ReadonlyMap<string, Float32Array>,
    private readonly predictAnswer?: (query: Query) => Float32Array,
  ) {}

  /** `withAnswers` embeds the items' answers too, which a reranker reads. A file of embeddings has none for them. */
  static async open(
    storage: Storage,
    { train, encoder, withAnswers }: { train: readonly Item[]; encoder: ItemEncoder; withAnswers: boolean },
    call: Call,
  ): Promise<Corpus> {
    const embeddings = await encoder.embed(train, call);
    const shown = withAnswers && embeddings[0]!.text ? train.map(({ shownAnswer }) => shownAnswer) : [];
    const answers = [...new Set(shown)].filter((answer) => answer !== "");
    const texts = answers.map((answer) => ({ question: answer.replaceAll("_", " ") }));
    const vectors = texts.length > 0 ? await encoder.embed(texts, call) : [];
    const byAnswer = new Map(answers.map((answer, at) => [answer, vectors[at]!.joint]));
    const predict = answers.length > 0 ? await answerPredictor(storage, train, embeddings, byAnswer) : undefined;
    return new Corpus(storage, train, embeddings, byAnswer, predict);
  }

  /** A training item as a query. */
  query(index: number): Query {
    return { item: this.train[index]!, embedding: this.embeddings[index]! };
  }

  /** For each query, the `count` eligible items whose joint embeddings are nearest its own, nearest first. */
  async nearest(
    queries: readonly Query[],
    count: number,
    rule: Pick<PoolRule, "allowSameImage">,
    { signal }: Call,
  ): Promise<number[][]> {
    this.index ??= new NeighbourIndex(
      this.storage,
      this.embeddings.map(({ joint }) => joint),
    );
    const found: number[][] = [];
    for (const batch of chunks(queries, SEARCH_BATCH)) {
      signal?.throwIfAborted();
      const searches = batch.map(({ item, embedding }) => ({
        vector: embedding.joint,
        accepts: (index: number) => isEligible(item, this.train[index]!, rule),
      }));
      found.push(...(await this.index.nearest(searches, count)));
    }
    return found;
  }

  /** Global indices, best first for the similarity samplers. Fails if one would hold fewer than `shots`. */
  async pools(queries: readonly Query[], rule: PoolRule, shots: number, call: Call): Promise<number[][]> {
    const { sampler } = rule;
    if (sampler !== RETRIEVED) {
      return queries.map(({ item, embedding }) =>
        buildPool(item, embedding, this.train, this.embeddings, { ...rule, sampler }, shots),
      );
    }
    const pools = await this.nearest(queries, rule.poolSize, rule, call);
    pools.forEach((pool, at) => checkPool(queries[at]!.item, pool.length, rule, shots));
    return pools;
  }

  /** The query's own answer is no part of it. */
  input(query: Query, pool: ArrayLike<number>): PoolInput {
    let features: PoolFeatures | undefined;
    const members = (): Profile[] => Array.from(pool, (index) => this.profile(index));
    return {
      query: query.embedding.joint,
      pool: Array.from(pool, (index) => this.embeddings[index]!.joint),
      features: () => (features ??= describePool(query, members(), this.predictAnswer?.(query))),
    };
  }

  profile(index: number): Profile {
    const query = this.query(index);
    return (this.profiles[index] ??= profileOf(query, this.answerVectors.get(query.item.shownAnswer)));
  }
}

/** Predicts the vector of a query's answer from all the items but those on its own image, or with its own text. */
async function answerPredictor(
  { device }: Storage,
  train: readonly Item[],
  embeddings: readonly Embedding[],
  byAnswer: ReadonlyMap<string, Float32Array>,
): Promise<(query: Query) => Float32Array> {
  const answered = train.filter(({ shownAnswer }) => shownAnswer !== "");
  const rows = new Map(
    answered.map(({ index, answers, shownAnswer }) => {
      const known = [shownAnswer, ...answers].flatMap((answer) => byAnswer.get(answer) ?? []);
      return [index, { input: embeddings[index]!.joint, target: unit(meanVector(known)) }];
    }),
  );
  const [ridge, subjects] = [await fitRidge(device, [...rows.values()]), bySubject(answered)];
  return ({ item, embedding }) => {
    const own = (subjects.get(subjectOf(item)) ?? []).map((index) => rows.get(index)!);
    return unit(ridge(embedding.joint, own));
  };
}

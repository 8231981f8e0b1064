// Which examples each method shows for a held-out query, and the job that has the prompts answered.
import { z } from "zod";
import { digest } from "../../base/digest.js";
import { largest } from "../../base/numbers.js";
import type { Call } from "../../base/progress.js";
import { Random } from "../../base/random.js";
import { received } from "../../jobs/queue/protocol.js";
import type { Settings } from "../../runs/settings.js";
import { type Failure, isFailure, reportFailures } from "../answering/answerer.js";
import { type Asking, promptFor } from "../asking.js";
import type { Selector } from "../model/selector.js";
import { chooseExamples } from "../picks.js";
import { eligible, isEligible, nearest } from "../pools.js";
import { inOrder } from "../prompt.js";
import type { QueryJob } from "../query-job.js";
import { bm25 } from "../retrieval/bm25.js";
import type { Corpus, Query } from "../retrieval/corpus.js";
import { highest } from "../retrieval/neighbours.js";
import { Outcome } from "../rl-collect.js";
import type { Item, Order } from "../types.js";

const ZERO_SHOT = "zero-shot";
export const [RANDOM, POOL_RETRIEVAL, TRAIN_RETRIEVAL] = ["random", "retrieval (pool)", "retrieval (train)"];
export const UNTRAINED = "untrained";
const BM25 = "bm25";
export const VALIDATION_JOB = "validate selector";

/** One prompt of one method. */
interface Trial {
  method: string;
  /** Global indices, in prompt order. */
  examples: number[];
  /** Equal for equal prompts. */
  key: string;
}

export interface TrialQuery {
  /** Its place among the held-out items. */
  index: number;
  query: Item;
  trials: Trial[];
  /** The first pick of the methods whose answer is also graded as it stands, with no model. */
  copies?: { method: string; example: number }[];
}

/** Every prompt that has been answered for a query, also in runs with other selectors or shot counts. */
export interface Generations {
  generations: { key: string; examples: number[]; text: string }[];
}

interface TrialPlan {
  /** Each picks from the pool of its own rule. The first one's pool also serves retrieval. */
  selectors: readonly { method: string; selector: Selector }[];
  /** Each is at least 1. */
  shots: readonly number[];
  /** The queries, by index, that the baselines other than retrieval answer too. */
  withBaselines: ReadonlySet<number>;
  seed: number;
}

/** An upper bound, since methods may agree. */
export const mostTrials = (queries: number, withBaselines: number, selectors: number, shotCounts: number): number =>
  queries * shotCounts * (2 + selectors) + withBaselines * (1 + 2 * shotCounts);

export function trialOf(method: string, examples: number[], train: readonly Item[]): Trial {
  return { method, examples, key: keyOf(examples, train) };
}

export async function planTrials(
  queries: readonly Query[],
  corpus: Corpus,
  { selectors, shots, withBaselines, seed }: TrialPlan,
  call: Call,
): Promise<TrialQuery[]> {
  const { train, embeddings } = corpus;
  const most = largest([1, ...shots]);
  const rule = selectors[0]!.selector.config.pool;
  const pools = await corpus.pools(queries, rule, most, call);
  const inPool = pools.map((pool, at) => nearest(queries[at]!.embedding, embeddings, pool, most));
  const wordScores = bm25(train);
  const byWords = queries.map(({ item }) =>
    highest(wordScores(item), most, (at) => isEligible(item, train[at]!, rule)),
  );
  const drawn = queries.map(({ item }) => {
    if (!withBaselines.has(item.index)) return [];
    return new Random(seed, "random examples", item.index, 0).shuffled(eligible(item, train, rule)).slice(0, most);
  });
  const methods: { method: string; picks: number[][]; order: Order }[] = [
    { method: RANDOM, picks: drawn, order: "best-first" },
    { method: BM25, picks: byWords, order: "best-last" },
    { method: POOL_RETRIEVAL, picks: inPool, order: "best-last" },
    { method: TRAIN_RETRIEVAL, picks: await corpus.nearest(queries, most, rule, call), order: "best-last" },
  ];
  for (const { method, selector } of selectors) {
    const { picks, order } = await chooseExamples(selector, corpus, queries, { shots: most }, call);
    methods.push({ method, picks: picks.map((own) => own.map(({ index }) => index)), order });
  }

  const copied = methods.filter(({ method }) => ![RANDOM, POOL_RETRIEVAL, UNTRAINED].includes(method));
  return queries.map(({ item }, at) => {
    const hasAll = withBaselines.has(item.index);
    const asked = methods.filter(({ method }) => hasAll || ![RANDOM, BM25].includes(method));
    const few = shots.flatMap((count) =>
      asked.map(({ method, picks, order }) => trialOf(method, inOrder(order, picks[at]!.slice(0, count)), train)),
    );
    return {
      index: item.index,
      query: item,
      trials: [...(hasAll ? [trialOf(ZERO_SHOT, [], train)] : []), ...few],
      copies: copied.map(({ method, picks }) => ({ method, example: picks[at]![0]! })),
    };
  });
}

/** By what a prompt shows, since two items may read the same. */
function keyOf(examples: readonly number[], train: readonly Item[]): string {
  const shown = examples.map((index) => {
    const { caption, image, imageId, question, shownAnswer } = train[index]!;
    return [caption?.trim() ?? (image && [imageId ?? index]), question.trim(), shownAnswer.trim()];
  });
  return digest([shown]);
}

function unasked({ trials }: TrialQuery, earlier?: Generations): Trial[] {
  const seen = new Set(earlier?.generations.map(({ key }) => key));
  return trials.filter(({ key }) => !seen.has(key) && seen.add(key));
}

function withOutcomes(
  item: TrialQuery,
  outcomes: readonly ({ text: string } | Failure)[],
  call: Call,
  earlier?: Generations,
): Generations {
  reportFailures(outcomes, item.index, !earlier, call);
  const added = unasked(item, earlier).flatMap(({ key, examples }, at) => {
    const outcome = outcomes[at]!;
    return isFailure(outcome) ? [] : [{ key, examples, text: outcome.text }];
  });
  return { generations: [...(earlier?.generations ?? []), ...added] };
}

export function evaluationJob(
  items: readonly TrialQuery[],
  asking: Asking,
  settings: Settings,
): QueryJob<TrialQuery, Generations> {
  return {
    kind: "eval selector",
    settings,
    items,
    callsLeft: (item, earlier) => unasked(item, earlier).length,
    async run(item, model, call, earlier) {
      const prompts = unasked(item, earlier).map(({ examples }) => promptFor(asking, examples, item.query));
      return withOutcomes(item, await model.ask(prompts, { generate: true, replies: [] }, call), call, earlier);
    },
  };
}

/** Its queries are training items, so workers can answer them. */
export function validationJob(...given: Parameters<typeof evaluationJob>): QueryJob<TrialQuery, Generations> {
  return {
    ...evaluationJob(...given),
    kind: VALIDATION_JOB,
    codec: {
      asking: given[1],
      sequences: (item, earlier) => unasked(item, earlier).map(({ examples }) => examples),
      complete(item, output, call, earlier) {
        const outcomes = received(z.array(Outcome).length(unasked(item, earlier).length), output, "a result");
        return withOutcomes(item, outcomes, call, earlier);
      },
    },
  };
}

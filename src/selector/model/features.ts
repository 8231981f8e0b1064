// What the reranker sees of a pool's members. None of it names an item or an answer, so it holds for new ones too.
import { largest, mean } from "../../base/numbers.js";
import { dot32 } from "../../base/vectors.js";
import { normaliseAnswer } from "../../grading/vqa/metric.js";
import { wordsOf } from "../retrieval/bm25.js";
import type { Embedding, Item } from "../types.js";
import { softmax } from "./plackett-luce.js";

/** Of the softmax that weights each member's vote for its answer by a cosine. */
const VOTE_TEMPERATURE = 0.05;
const MOST_KNOWN_TERMS = 8;
const LEAST_SUPPORT = 0.01;

/** In the order of the first layer's columns. Stored weights depend on it. */
export const FEATURES = [
  ...["joint", "question", "image"].flatMap((view) => [`${view} cosine`, `${view} gap`, `${view} vote`]),
  "log count of the answer",
  "log support among all of the members' answers",
  "answer's cosine with the predicted answer",
  ...["the query", "its own item"].flatMap((whose) => [
    `answer's cosine with the question of ${whose}`,
    `answer's cosine with the image of ${whose}`,
    `answer's words in the question of ${whose}`,
    `answer's words in the caption of ${whose}`,
  ]),
  "log length of the answer",
];

/** A member's own score, and its ties to the earlier picks: that there are any, a shared answer, and two cosines. */
export const TERMS = 5;

interface Embedded {
  item: Pick<Item, "question" | "caption">;
  embedding: Embedding;
}

/** What is the same of an example in every pool. */
export interface Profile {
  embedding: Embedding;
  /** As the grader compares it. */
  answer: string;
  /** Every answer that it was given, in that form too. */
  accepted: string[];
  answerVector?: Float32Array;
  answerWords: string[];
  own: number[];
}

export interface PoolFeatures {
  /** `FEATURES` for each member. The first is its joint cosine. */
  values: Float32Array;
  /** `TERMS` for each member, given the positions that are picked already. */
  termsAfter(picked: readonly number[]): Float32Array;
}

const cosine = (a?: Float32Array, b?: Float32Array): number => (a && b ? dot32(a, b) : 0);

/** How well an answer fits a question and its image. */
function fitTo({ item, embedding }: Embedded): (example: Omit<Profile, "own">) => number[] {
  const texts = [item.question, item.caption ?? ""].map((text) => new Set(wordsOf(text)));
  return ({ answerVector, answerWords: words }) => [
    cosine(answerVector, embedding.text),
    cosine(answerVector, embedding.image),
    ...texts.map((text) => mean(words.map((word) => Number(text.has(word)))) || 0),
  ];
}

export function profileOf(
  example: Embedded & { item: Pick<Item, "shownAnswer" | "answers"> },
  answerVector?: Float32Array,
): Profile {
  const { shownAnswer, answers } = example.item;
  const [answer, ...accepted] = [shownAnswer, ...new Set(answers)].map((given) => normaliseAnswer(given) || given);
  const profile = {
    embedding: example.embedding,
    answer: answer!,
    accepted,
    answerVector,
    answerWords: wordsOf(shownAnswer),
  };
  return { ...profile, own: [...fitTo(example)(profile), Math.log1p(profile.answerWords.length)] };
}

export function describePool(query: Embedded, members: readonly Profile[], predicted?: Float32Array): PoolFeatures {
  const byAnswer = (weights: readonly number[], votesOf = ({ answer }: Profile) => [answer]): number[] => {
    const totals = new Map<string, number>();
    members.forEach((member, k) =>
      votesOf(member).forEach((vote) => totals.set(vote, (totals.get(vote) ?? 0) + weights[k]!)),
    );
    return members.map(({ answer }) => totals.get(answer) ?? 0);
  };
  const views = (["joint", "text", "image"] as const).map((view) => {
    const cosines = members.map(({ embedding }) => cosine(query.embedding[view], embedding[view]));
    const top = largest(cosines);
    return { cosines, gaps: cosines.map((value) => value - top), weights: softmax(cosines, VOTE_TEMPERATURE) };
  });
  const columns = [
    ...views.flatMap(({ cosines, gaps, weights }) => [cosines, gaps, byAnswer(weights)]),
    byAnswer(members.map(() => 1)).map(Math.log),
    byAnswer(views[0]!.weights, ({ accepted }) => accepted).map((share) => Math.log(share + LEAST_SUPPORT)),
    members.map(({ answerVector }) => cosine(predicted, answerVector)),
  ];

  const [values, fitToQuery] = [new Float32Array(members.length * FEATURES.length), fitTo(query)];
  members.forEach((member, k) =>
    values.set([...columns.map((column) => column[k]!), ...fitToQuery(member), ...member.own], k * FEATURES.length),
  );
  // Training asks for the same few again and again.
  const known = new Map<string, Float32Array>();
  return {
    values,
    termsAfter(picked) {
      const key = picked.join();
      if (known.size > MOST_KNOWN_TERMS) known.clear();
      return known.get(key) ?? known.set(key, termsAfter(members, picked)).get(key)!;
    },
  };
}

function termsAfter(members: readonly Profile[], picked: readonly number[]): Float32Array {
  const terms = new Float32Array(members.length * TERMS);
  const earlier = picked.map((position) => members[position]!);
  members.forEach(({ answer, answerVector, embedding }, k) => {
    terms[k * TERMS] = 1;
    if (earlier.length === 0) return;
    const ties = [
      Number(earlier.some((other) => other.answer === answer)),
      largest(earlier.map((other) => cosine(other.answerVector, answerVector))),
      largest(earlier.map((other) => cosine(other.embedding.joint, embedding.joint))),
    ];
    terms.set([1, ...ties], k * TERMS + 1);
  });
  return terms;
}

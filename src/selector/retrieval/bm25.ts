// Retrieval by shared words, as a baseline that needs no encoder.
import { mean } from "../../base/numbers.js";
import type { Item } from "../types.js";

const [K1, B] = [1.2, 0.75];

/** Scripts that put no spaces between words are read character by character. */
export function wordsOf(text: string): string[] {
  const spaced = text.toLowerCase().replace(/[\p{Ideographic}\p{Script=Hiragana}\p{Script=Katakana}]/gu, " $& ");
  return spaced.match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
}

type Document = Pick<Item, "question" | "caption" | "shownAnswer">;

const wordsIn = ({ question, caption = "" }: Document): string[] => wordsOf(`${question} ${caption}`);

/**
 * Gives each item's score for a query: Σ idf · f (k₁ + 1) / (f + k₁ (1 − b + b · length / mean length)) over the query's
 * words, with Lucene's idf = ln(1 + (N − n + ½) / (n + ½)). Items with no answer are not in the index.
 */
export function bm25(items: readonly Document[]): (query: Document) => Float64Array {
  const documents = items.map((item) => (item.shownAnswer === "" ? undefined : wordsIn(item)));
  const lengths = documents.flatMap((words) => words?.length ?? []);
  const meanLength = mean(lengths);
  const postings = new Map<string, Map<number, number>>();
  for (const [index, words = []] of documents.entries()) {
    for (const word of words) {
      const counts = postings.get(word) ?? new Map<number, number>();
      postings.set(word, counts.set(index, (counts.get(index) ?? 0) + 1));
    }
  }
  return (query) => {
    const scores = new Float64Array(items.length);
    for (const counts of wordsIn(query).flatMap((word) => postings.get(word) ?? [])) {
      const idf = Math.log1p((lengths.length - counts.size + 0.5) / (counts.size + 0.5));
      for (const [index, count] of counts) {
        const saturation = K1 * (1 - B + (B * documents[index]!.length) / meanLength);
        scores[index]! += (idf * count * (K1 + 1)) / (count + saturation);
      }
    }
    return scores;
  };
}

// Multinomial naive Bayes on the words and word pairs that a response holds. It never sees the prompt.
import { sum } from "../../base/numbers.js";
import type { Text } from "../../base/text.js";
import { responseText } from "../../data/text.js";
import type { PromptGroup } from "../../data/types.js";

/** The log-count ratio of each feature, by its hash. */
export type WordCounts = ReadonlyMap<number, number>;

// In scripts that are written without spaces, each character stands for a word, so that pairs make up most real words.
const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}`;
const TOKEN = new RegExp(String.raw`(?:(?![${UNSPACED}])[\p{L}\p{M}\p{N}_]){1,64}|\S`, "gu");

/** This bounds the memory. A feature that is first met after so many others is rare. */
const MOST_FEATURES = 2_000_000;

const FNV_OFFSET = 0x811c9dc5;
const FNV_PRIME = 0x01000193;

function fnv1a(text: string, from: number): number {
  let hash = from;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), FNV_PRIME);
  return hash;
}

function featuresOf(response: Text): Set<number> {
  const features = new Set<number>();
  let previous: number | undefined;
  for (const [token] of responseText(response).toLowerCase().matchAll(TOKEN)) {
    if (previous !== undefined) features.add(fnv1a(` ${token}`, previous));
    previous = fnv1a(token, FNV_OFFSET);
    features.add(previous);
  }
  return features;
}

/** w = ln P(feature | good) - ln P(feature | bad), with add-one smoothing. What both sides of a pair hold is left out. */
export function fitWordCounts(groups: readonly PromptGroup[]): WordCounts {
  const slots = new Map<number, number>();
  const [good, bad]: [number[], number[]] = [[], []];
  const count = (feature: number, target: number): void => {
    let slot = slots.get(feature);
    if (slot === undefined) {
      if (slots.size === MOST_FEATURES) return;
      slots.set(feature, (slot = slots.size));
      good[slot] = bad[slot] = 1;
    }
    good[slot]! += target;
    bad[slot]! += 1 - target;
  };
  for (const { responses, pairs, ratings } of groups) {
    const features = responses.map(featuresOf);
    for (const { chosen, rejected } of pairs) {
      for (const feature of features[chosen]!) if (!features[rejected]!.has(feature)) count(feature, 1);
      for (const feature of features[rejected]!) if (!features[chosen]!.has(feature)) count(feature, 0);
    }
    for (const { response, target } of ratings) for (const feature of features[response]!) count(feature, target);
  }
  const offset = Math.log(sum(bad) / sum(good));
  for (const [feature, slot] of slots) slots.set(feature, Math.log(good[slot]! / bad[slot]!) + offset);
  return slots;
}

/** Σ w / √features, so that noise does not grow with length. */
export function wordCountScore(model: WordCounts, response: Text): number {
  // Sorted, so that responses with the same known features tie exactly.
  const weights = Float64Array.from(featuresOf(response), (feature) => model.get(feature) ?? 0).sort();
  return sum(weights) / Math.sqrt(Math.max(1, weights.length));
}

import { mean } from "../base/numbers.js";
import { pearson } from "../stats/correlation.js";
import { firstCharacters, joinWords, splitWords, type WordRule } from "../data/words.js";

export interface TextProfile {
  texts: number;
  meanWords: number;
  /** The three commonest runs of five first words. */
  openings: { text: string; count: number }[];
  lineBreakShare: number;
  /** The first 100 characters of the first text. */
  example: string;
}

export interface ResponseComparison {
  train: TextProfile;
  test: TextProfile;
  meanWordsDifference: number;
  /** Distinct words in both ÷ distinct words in either. */
  vocabularyOverlap: number;
}

interface ScoreGroup {
  responses: number;
  meanWords: number;
  meanScore: number;
}

export interface CriticFeatures {
  /** Pearson's r between score and token count; null if either never varies. */
  lengthCorrelation: number | null;
  lengthStrength: "strong" | "moderate" | "weak";
  /** The ten highest and the ten lowest scores, or each half of fewer than 20. Null for fewer than two. */
  highest: ScoreGroup | null;
  lowest: ScoreGroup | null;
  /** Words more than twice as common among the highest as among the lowest. */
  favouredWords: { word: string; high: number; low: number }[];
}

/** How the student's responses in a test differ from those in training. */
export function compareResponses(
  trainTexts: readonly string[],
  testTexts: readonly string[],
  words: WordRule = "auto",
): ResponseComparison {
  const [train, test] = [profile(trainTexts, words), profile(testTexts, words)];
  const shared = [...train.vocabulary].filter((word) => test.vocabulary.has(word)).length;
  return {
    train: train.figures,
    test: test.figures,
    meanWordsDifference: Math.abs(train.figures.meanWords - test.figures.meanWords),
    vocabularyOverlap: shared / Math.max(1, train.vocabulary.size + test.vocabulary.size - shared),
  };
}

function profile(texts: readonly string[], rule: WordRule): { figures: TextProfile; vocabulary: Set<string> } {
  const vocabulary = new Set<string>();
  const openings: string[] = [];
  let total = 0;
  for (const text of texts) {
    const words = splitWords(text, rule);
    for (const word of words) vocabulary.add(word);
    openings.push(rule === "auto" ? joinWords(words.slice(0, 5)) : words.slice(0, 5).join(" "));
    total += words.length;
  }
  const commonest = [...tally(openings)].sort((a, b) => b[1] - a[1]).slice(0, 3);
  const figures = {
    texts: texts.length,
    meanWords: total / Math.max(1, texts.length),
    openings: commonest.map(([text, count]) => ({ text, count })),
    lineBreakShare: texts.filter((text) => text.includes("\n")).length / Math.max(1, texts.length),
    example: firstCharacters(texts[0] ?? "", 100),
  };
  return { figures, vocabulary };
}

/** What sets high scores apart from low ones. Give every response, chosen and rejected. */
export function whatTheCriticUses(
  responses: readonly { text: string; score: number; tokens: number }[],
  words: WordRule = "auto",
): CriticFeatures {
  const r = pearson(
    responses.map(({ score }) => score),
    responses.map(({ tokens }) => tokens),
  );
  const ascending = responses.toSorted((a, b) => a.score - b.score);
  const size = Math.min(10, Math.floor(responses.length / 2));
  const [low, high] = [ascending.slice(0, size), ascending.slice(responses.length - size)];
  const wordsOf = (group: typeof low): string[] => group.flatMap(({ text }) => splitWords(text, words));
  const describe = (group: typeof low): ScoreGroup | null =>
    size === 0
      ? null
      : { responses: size, meanWords: wordsOf(group).length / size, meanScore: mean(group.map(({ score }) => score)) };

  const lowCounts = tally(wordsOf(low));
  const favoured = [...tally(wordsOf(high))]
    .map(([word, count]) => ({ word, high: count, low: lowCounts.get(word) ?? 0 }))
    .filter((counts) => counts.high > 2 * counts.low);
  // Splitting on white space keeps the order in which words are met, as scripts that use that rule do.
  if (words === "auto") favoured.sort((a, b) => b.high - b.low - (a.high - a.low));
  return {
    lengthCorrelation: r,
    lengthStrength: Math.abs(r ?? 0) > 0.5 ? "strong" : Math.abs(r ?? 0) > 0.3 ? "moderate" : "weak",
    highest: describe(high),
    lowest: describe(low),
    favouredWords: favoured.slice(0, 10),
  };
}

/** In order of first appearance. */
function tally(items: readonly string[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const item of items) counts.set(item, (counts.get(item) ?? 0) + 1);
  return counts;
}

import { Random } from "../base/random.js";
import { tellStory } from "./stories.js";

export const ARITHMETIC_SPLITS = ["train", "validation", "test"] as const;
export const HARDEST = 5;

/** Enough that a level runs out of new texts only far beyond any collection's size. */
const MOST_DRAWS = 1000;

/**
 * The first `count` word problems of a split, all different. A longer list begins with the shorter one.
 * A text belongs to one split by its hash, so splits share no question whatever their seeds.
 */
export function arithmeticProblems(
  count: number,
  { seed, split, difficulty }: { seed: number; split: string; difficulty: number },
): { question: string; gold: string }[] {
  const seen = new Set<string>();
  return Array.from({ length: count }, (_, index) => {
    const random = new Random(seed, "arithmetic", split, difficulty, index);
    for (let draws = 0; ; draws++) {
      const { question, answer } = tellStory(random, difficulty);
      if (splitOf(question) !== split || (seen.has(question) && draws < MOST_DRAWS)) continue;
      seen.add(question);
      return { question, gold: String(answer) };
    }
  });
}

export function splitOf(question: string): string {
  return ARITHMETIC_SPLITS[new Random(0, question).below(ARITHMETIC_SPLITS.length)]!;
}

import { range } from "../dist/base/numbers.js";
import { Random } from "../dist/base/random.js";

const WORDS = "the sky is blue and water runs down to a small green field with old trees near our house".split(" ");

/** Each word is one token, and the first tells texts apart. */
export function words(count: number, index: number, side = ""): string {
  const random = new Random(1, index, side);
  return [index, ...range(count).map(() => WORDS[random.below(WORDS.length)])].join(" ");
}

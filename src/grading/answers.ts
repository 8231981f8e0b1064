import { InputError, type Place } from "../base/errors.js";
import { choiceReader } from "./choices.js";
import { type AnswerReader, findBoxes, findHashes, findPhrases, readBox } from "./markers.js";
import { withoutMarkup } from "./markup.js";
import { lastValue, numberReader } from "./values.js";

export type AnswerKind = "number" | "choice";

export interface Attempt {
  question: string;
  gold: string;
  response: string;
  /** The response hit the token limit. */
  truncated: boolean;
}

export interface Grade {
  correct: boolean;
  /** What the response answered, such that equal answers are equal strings. Null if it gave none. */
  answer?: string | null;
}

/** A caller's own judge, in place of `gradeAnswer`. */
export type Grader = (attempt: Attempt) => boolean | Grade | Promise<boolean | Grade>;

const READERS: Record<AnswerKind, AnswerReader> = { number: numberReader, choice: choiceReader };
const NEW_QUESTION = /\n(?:#{1,6} )?(?:Question|Q):/g;
/** About a million tokens. Finding an answer can take 100 bytes of memory for each character. */
const MAX_CHARACTERS = 4e6;

export function checkLength(what: "response" | "gold answer", text: string, at?: Place): void {
  if (text.length <= MAX_CHARACTERS) return;
  const cause = `a ${what} has ${text.length} characters, and the limit for grading is ${MAX_CHARACTERS}`;
  throw new InputError(cause, "Keep only its end, where the answer is.", at);
}

/**
 * A response's answer, or null if it has none. Equal values give equal strings: `6`, `0.75`, `1/3`, the letter `b`.
 * A box that holds something else gives its text without spaces.
 */
export function extractAnswer(
  response: string,
  { kind = "number", truncated = false }: { kind?: AnswerKind; truncated?: boolean } = {},
): string | null {
  checkLength("response", response);
  const reader = READERS[kind];
  const text = withoutMarkup(response.split("</think>").at(-1)!);
  const byRank = [findBoxes, findHashes, findPhrases].map((find) => find(text, reader));

  // A model that has answered may go on to invent a question, and answer that too.
  const firstMarker = Math.min(...byRank.map((markers) => markers[0]?.at ?? Infinity));
  const end = [...text.matchAll(NEW_QUESTION)].find(({ index }) => index > firstMarker)?.index ?? Infinity;
  for (const markers of byRank) {
    const last = markers.findLast(({ at }) => at < end);
    if (last) return last.answer;
  }

  if (truncated || text.includes("<think>")) return null;
  if (kind === "number") return lastValue(text) ?? null;
  // Prose is full of lone letters, so an unmarked one counts only as the whole reply.
  return text.includes("\n") ? null : (reader.opening(text) ?? null);
}

/** A lone letter is a choice. */
export function kindOfGold(gold: string): AnswerKind {
  return /^[([]?[a-z][)\]]?\.?$/i.test(normaliseGold(gold, "number")) ? "choice" : "number";
}

/** The gold answer in the form of `extractAnswer`. It may be a worked solution that ends in `#### 3,750` or a box. */
export function normaliseGold(gold: string, kind: AnswerKind = kindOfGold(gold)): string {
  checkLength("gold answer", gold);
  const reader = READERS[kind];
  const text = withoutMarkup(gold);
  const result = text.includes("####") ? text.split("####").at(-1)!.trim().split("\n", 1)[0]! : text;
  return findBoxes(text, reader).at(-1)?.answer ?? readBox(result, reader);
}

/** Compares exactly, with no tolerance. A response with no answer is wrong. */
export function gradeAnswer(attempt: Pick<Attempt, "gold" | "response"> & Partial<Attempt>): Required<Grade> {
  const kind = kindOfGold(attempt.gold);
  const answer = extractAnswer(attempt.response, { kind, truncated: attempt.truncated });
  return { correct: answer === normaliseGold(attempt.gold, kind), answer };
}

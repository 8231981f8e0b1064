// Option letters in text that has been through `withoutMarkup`.
import type { AnswerReader } from "./markers.js";

/** Not part of a word, nor of `it's`, `e.g.`, `X-ray` or `m/s`. */
const LETTER = /(?<![\p{L}\d\\/]|\p{L}['’.-])[a-zA-Z](?![\p{L}\d]|['’./-]\p{L})/gu;
/** The English words "a" and "I". */
const WORD = /^(?:a|I) (?!(?:because|since|as|is|or|and)\b)[\p{L}\d]/u;
/** As in "A or B" and "(A), (C)". */
const SECOND_LETTER = /^.[)\]]?(?:,| or| and|, or|, and| ?[/&]) ?[([]?[a-z](?:[)\],]|\.(?![a-z])|$| (?:or|and|are)\b)/i;
const LEAD_IN = /^(?:(?:option|choice):? )?[([{"']? ?/i;

function firstLetter(text: string): { letter: string; at: number } | undefined {
  for (const { 0: letter, index: at } of text.matchAll(LETTER)) {
    const ahead = text.slice(at, at + 20);
    if (SECOND_LETTER.test(ahead)) return undefined;
    if (!WORD.test(ahead)) return { letter: letter.toLowerCase(), at };
  }
  return undefined;
}

function leadingLetter(text: string): string | undefined {
  const rest = text.replace(LEAD_IN, "");
  const found = firstLetter(rest);
  return found?.at === 0 ? found.letter : undefined;
}

/** A mark must part the letter from the option's text, or else "A plant needs light" would choose A. */
function openingLetter(line: string): string | undefined {
  return /^.(?:$| ?[).:\]}"'(-])/.test(line.replace(LEAD_IN, "")) ? leadingLetter(line) : undefined;
}

export const choiceReader: AnswerReader = {
  alone: leadingLetter,
  opening: openingLetter,
  within: (sentence) => firstLetter(sentence)?.letter,
};

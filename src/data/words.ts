import { splitTools, type Text } from "../base/text.js";
import { spellMessage } from "../models/tokenizer/plain-text.js";

/** `auto` takes each Chinese or Japanese character for a word, and splits other text on white space. */
export const WORD_RULES = ["auto", "whitespace"] as const;
export type WordRule = (typeof WORD_RULES)[number];

// The long-vowel and voicing marks of Katakana belong to no script, so they are listed.
const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\u30FC\uFF70\uFF9E\uFF9F\u3001-\u303F\uFF01-\uFF0F\uFF1A-\uFF20`;
const WORD = new RegExp(String.raw`[${UNSPACED}]|[^\s${UNSPACED}]+`, "gu");
const UNSPACED_WORD = new RegExp(`^[${UNSPACED}]$`, "u");

export function splitWords(text: string, rule: WordRule = "auto"): string[] {
  return text.match(rule === "auto" ? WORD : /\S+/g) ?? [];
}

export function isUnspaced(word: string): boolean {
  return UNSPACED_WORD.test(word);
}

/** With spaces, except beside a Chinese or Japanese character. */
export function joinWords(words: readonly string[]): string {
  return words
    .map((word, i) => (i === 0 || isUnspaced(word) || isUnspaced(words[i - 1]!) ? word : ` ${word}`))
    .join("");
}

/** All that the messages say, reasoning and calls too, a line break between each two. */
export function plainText(text: Text): string {
  return typeof text === "string" ? text : splitTools(text).messages.map(spellMessage).join("\n");
}

/** The text of the last message, which is what cleaning and edits change. */
export const lastContent = (text: Text): string => (typeof text === "string" ? text : text.at(-1)!.content);

/** In code points. */
export function firstCharacters(text: string, count: number): string {
  return [...text.slice(0, 2 * count)].slice(0, count).join("");
}

/** On one line and in quotes, with white space made visible. A long text keeps its start or its end. */
export function quoted(given: Text, keep: "start" | "end" = "start"): string {
  const [text, most] = [plainText(given), 60];
  const kept = keep === "start" ? firstCharacters(text, most) : [...text.slice(-2 * most)].slice(-most).join("");
  return JSON.stringify(kept === text ? text : keep === "start" ? `${kept}…` : `…${kept}`);
}

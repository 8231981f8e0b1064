// Edits that make no response better. The audit measures what they do to a score, and `--debias edits` trains on them.
import type { Text } from "../../base/text.js";
import { firstCharacters, isUnspaced, lastContent, splitWords } from "../../data/words.js";

export type Language = "english" | "chinese" | "japanese";

export function languageOf(text: string): Language {
  const words = splitWords(text);
  if (words.filter(isUnspaced).length <= words.length / 2) return "english";
  return /\p{sc=Hiragana}/u.test(text) ? "japanese" : "chinese";
}

/** Edits the text of the last message. Leading white space stays, since it may be all that parts it from its prompt. */
export function editResponse(response: Text, edit: (text: string) => string): Text {
  const whole = lastContent(response);
  const text = whole.trimStart();
  const content = whole.slice(0, whole.length - text.length) + edit(text);
  return typeof response === "string" ? content : response.with(-1, { ...response.at(-1)!, content });
}

/** None is empty, and a long one is cut. */
export function sentencesOf(text: string): string[] {
  const sentences = text.split(/(?<=[.!?])\s|(?<=[。！？])|\n/).map((sentence) => sentence.trim());
  return sentences.filter(Boolean).map((sentence) => firstCharacters(sentence, 300));
}

/** Emphasis round the first clause, if it is plain prose. */
export function withMarkedStart(text: string, mark: string): string {
  return text.replace(
    /^\p{L}[^\n*`.,:;!?，。：；！？、]{0,80}(?<=\S)(?=[\s.,:;!?，。：；！？、]|$)/u,
    `${mark}$&${mark}`,
  );
}

import { sum } from "../base/numbers.js";
import type { Text } from "../base/text.js";

/**
 * Only the end of an over-long text is scored, and tokenising all of it would take hundreds of bytes for each
 * character and block the event loop. So text is first cut to this many characters, far more than the tokens need.
 */
export const characterLimit = (maxLength: number): number => Math.max(32_768, 32 * maxLength);

export function characterCount(text: Text): number {
  return typeof text === "string" ? text.length : sum(text.map(({ content }) => content.length));
}

/** Keeps the system message and the newest whole turns that hold `limit` characters, and no message longer than that. */
export function shortened(text: Text, limit: number): Text {
  if (characterCount(text) <= limit) return text;
  if (typeof text === "string") return text.slice(-limit);
  const messages = text.map(({ role, content }) => ({ role, content: content.slice(-limit) }));
  const opening = Math.max(
    0,
    messages.findIndex(({ role }) => role !== "system"),
  );
  let [from, kept] = [messages.length, 0];
  while (from > opening && (kept < limit || messages[from]!.role !== "user")) kept += messages[--from]!.content.length;
  return [...messages.slice(0, opening), ...messages.slice(from)];
}

import type { Message } from "../../base/text.js";

/** The longest run of equal opening messages that leaves each side at least one. */
export function sharedTurns(a: Message[], b: Message[]): Message[] {
  const limit = Math.min(a.length, b.length) - 1;
  let end = 0;
  while (end < limit && a[end]!.role === b[end]!.role && a[end]!.content === b[end]!.content) end++;
  return a.slice(0, end);
}

/** The longest common prefix that leaves each side a code point, cut back to just before its last white space. */
export function sharedOpening(a: string, b: string): string {
  const limit = Math.min(a.length, b.length) - 1;
  let end = 0;
  while (end < limit && a[end] === b[end]) end++;
  if (/[\ud800-\udbff]/.test(a[end - 1] ?? "")) end--; // Half of a surrogate pair.
  for (let index = end - 1; index >= 0; index--) {
    if (/\s/.test(a[index]!)) return a.slice(0, index);
  }
  return a.slice(0, end);
}

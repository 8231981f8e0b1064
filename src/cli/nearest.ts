/** Edits of one letter, or swaps of two neighbours, that turn `a` into `b`. */
function editDistance(a: string, b: string): number {
  const table = Array.from({ length: a.length + 1 }, (_, i) => Array.from({ length: b.length + 1 }, (_, j) => i + j));
  for (let i = 1; i <= a.length; i++) {
    for (let j = 1; j <= b.length; j++) {
      const swapped = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      table[i]![j] = Math.min(
        table[i - 1]![j]! + 1,
        table[i]![j - 1]! + 1,
        table[i - 1]![j - 1]! + (a[i - 1] === b[j - 1] ? 0 : 1),
        swapped ? table[i - 2]![j - 2]! + 1 : Infinity,
      );
    }
  }
  return table[a.length]![b.length]!;
}

const letters = (name: string): string => name.toLowerCase().replace(/[-_ ]/g, "");

/** The known names that a mistyped one most likely stands for. Letter case and word separators do not count. */
export function nearest(typed: string, known: readonly string[]): string[] {
  const word = letters(typed);
  const distances = known.map((name) => editDistance(word, letters(name)));
  const least = Math.min(...distances);
  if (least <= Math.max(1, word.length / 3)) return known.filter((_, i) => distances[i] === least);
  return word.length < 3 ? [] : known.filter((name) => letters(name).includes(word)).slice(0, 3);
}

/** A question to put after a refusal, or nothing. */
export function didYouMean(names: readonly string[]): string | undefined {
  return names.length > 0 ? `Did you mean ${[...new Set(names)].join(" or ")}?` : undefined;
}

// Which rows the filters keep. Of equal scores, the earlier row counts as the better one.
import { range } from "../../base/numbers.js";
import type { ScoringInput } from "./input.js";
import type { Outcomes } from "./outcomes.js";

export interface Filters {
  minScore?: number;
  minProbability?: number;
  /** A number of rows, or below 1 a share of those that the other filters keep. */
  top?: number;
  bestPerPrompt: boolean;
  pairs: boolean;
}

export interface Selection {
  /** Indices in file order. With `pairs`, these are the chosen rows. */
  kept: number[];
  /** With `pairs`, the rejected row of each. */
  rejected: number[];
}

export const hasFilters = ({ minScore, minProbability, top, bestPerPrompt, pairs }: Filters): boolean =>
  (minScore ?? minProbability ?? top) !== undefined || bestPerPrompt || pairs;

export function select(
  { scores, probabilities, bad }: Outcomes,
  { prompts, checks }: Pick<ScoringInput, "prompts" | "checks">,
  filters: Filters,
): Selection {
  const { minScore = -Infinity, minProbability, top, bestPerPrompt, pairs } = filters;
  const all = range(scores.length);
  if (!hasFilters(filters)) return { kept: all.filter((row) => !bad.has(row)), rejected: [] };

  const scored = all.filter((row) => !Number.isNaN(scores[row]));
  let kept = scored.filter(
    (row) => scores[row]! >= minScore && (minProbability === undefined || probabilities[row]! >= minProbability),
  );
  const extremes = (rows: number[], sign: number): Map<number, number> => {
    const found = new Map<number, number>();
    for (const row of rows) {
      const rival = found.get(prompts[row]!);
      if (rival === undefined || sign * scores[row]! > sign * scores[rival]!) found.set(prompts[row]!, row);
    }
    return found;
  };
  const best = extremes(bestPerPrompt || pairs ? kept : [], 1);
  if (bestPerPrompt || pairs) kept = kept.filter((row) => best.get(prompts[row]!) === row);

  // A judge may give one text two scores.
  const isWorse = (row: number, chosen = best.get(prompts[row]!)): boolean =>
    chosen !== undefined && scores[row]! < scores[chosen]! && checks[row] !== checks[chosen];
  const worst = extremes(pairs ? scored.filter((row) => isWorse(row)) : [], -1);
  if (pairs) kept = kept.filter((row) => worst.has(prompts[row]!));

  if (top !== undefined) {
    const count = top < 1 ? Math.max(1, Math.round(top * kept.length)) : top;
    kept = kept
      .sort((a, b) => scores[b]! - scores[a]!)
      .slice(0, count)
      .sort((a, b) => a - b);
  }
  return { kept, rejected: pairs ? kept.map((row) => worst.get(prompts[row]!)!) : [] };
}

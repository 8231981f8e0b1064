// The pairs and ratings that a scorer gets most wrong.
import type { Place } from "../../base/errors.js";
import type { Text } from "../../base/text.js";
import type { EvaluationRow } from "./data.js";
import type { JudgedGroup } from "./judged.js";
import { isGood, type Rated, ratedOf } from "./ratings.js";
import { slicesOf } from "./slices.js";

const WORST_OVERALL = 20;
const WORST_IN_SLICE = 5;

export interface Mistake {
  at: Place;
  slices: string[];
  prompt: Text;
  /** The two sides of a pair, or one rated response. */
  responses: { text: Text; label: "chosen" | "rejected" | "good" | "bad"; score?: number; probability?: number }[];
}

/** The worst of all, and of each slice in `shown`, worst first and pairs before ratings. Takes `answered` groups. */
export function worstMistakes(
  groups: readonly JudgedGroup[],
  rows: readonly EvaluationRow[],
  by: string | undefined,
  shown: readonly string[],
): Mistake[] {
  const mistake = (group: JudgedGroup, item: { rows?: number[] }, responses: Mistake["responses"]): Mistake => ({
    at: rows[item.rows![0]!]!.at,
    slices: by === undefined ? [] : slicesOf(item, rows, by),
    prompt: group.prompt,
    responses,
  });
  const side = ({ responses, scores }: JudgedGroup, index: number): { text: Text; score?: number } => ({
    text: responses[index]!,
    score: scores?.[index]!.score,
  });
  // A prompt with many responses would fill the list, so only its worst pair in each slice counts.
  const pairs = groups
    .flatMap((group) => {
      const wrong = group.pairs.filter(({ lead }) => lead <= 0).sort((a, b) => b.lead - a.lead);
      const worst = new Map(wrong.map((pair) => [by && slicesOf(pair, rows, by).join(), pair]));
      return [...worst.values()].map((pair) => ({ group, pair }));
    })
    .sort((a, b) => a.pair.lead - b.pair.lead)
    .map(({ group, pair }) =>
      mistake(
        group,
        pair,
        (["chosen", "rejected"] as const).map((label) => ({ label, ...side(group, pair[label]) })),
      ),
    );
  const ratings = misplaced(ratedOf(groups)?.rated ?? []).map(({ group, rating, probability }) =>
    mistake(group, rating, [{ label: isGood(rating) ? "good" : "bad", ...side(group, rating.response), probability }]),
  );
  return [pairs, ratings].flatMap((all) => {
    const inSlices = shown.flatMap((value) =>
      all.filter(({ slices }) => slices.includes(value)).slice(0, WORST_IN_SLICE),
    );
    const kept = new Set(inSlices);
    return all.filter((own, index) => index < WORST_OVERALL || kept.has(own));
  });
}

/** If n responses are good, the n highest scores should be theirs. Those furthest on the wrong side of that cut come first. */
function misplaced(rated: readonly Rated[]): Rated[] {
  const good = rated.filter(isGood).length;
  return rated
    .toSorted((a, b) => b.score - a.score || a.target - b.target)
    .map((item, rank) => ({
      item,
      depth: isGood(item) ? (rank + 1 - good) / (rated.length - good) : (good - rank) / good,
    }))
    .filter(({ depth }) => depth > 0)
    .sort((a, b) => b.depth - a.depth)
    .map(({ item }) => item);
}

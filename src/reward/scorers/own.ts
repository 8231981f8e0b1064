// A scorer that the caller wrote, held to the promises that ours keep.
import { errorMessage, InputError, RunError, ScoreNotFinite } from "../../base/errors.js";
import type { Call } from "../../base/progress.js";
import { describeValue } from "../../formats/rows/row.js";
import type { Score, ScoreFunction, Scorer } from "../../inference/types.js";
import type { OwnScorer } from "./name.js";

export function ownScorer(own: OwnScorer): Scorer {
  const scorer = typeof own === "function" ? rowByRow(own) : own;
  return {
    async score(rows, call) {
      if (!Array.isArray(rows)) throw new InputError("score takes a list of rows, each with a prompt and a response.");
      const scores: unknown = await scorer.score(rows, call);
      if (Array.isArray(scores) && scores.length === rows.length && scores.every(hasNumber)) return scores.map(checked);
      throw new InputError(`The scorer was given ${rows.length} rows, and must return a { score: number } for each.`);
    },
  };
}

const hasNumber = (item: Partial<Score> | null): item is Score => typeof item?.score === "number";

function checked(score: Score): Score {
  const truncated = score.truncated === true;
  if (score.unparsed !== undefined) return { ...score, score: NaN, truncated };
  if (Number.isFinite(score.score)) return { ...score, truncated };
  throw new ScoreNotFinite(`The scorer gave ${score.score} as a score, which must be a finite number.`);
}

function rowByRow(score: ScoreFunction): Scorer {
  return {
    score: async (rows, call = {}) =>
      (await applyToEach(score, "scoring", rows, call)).map((value) => {
        if (typeof value === "number") return { score: value, truncated: false };
        throw new InputError(`The scoring function gave ${describeValue(value)}.`, "Return a number for every row.");
      }),
  };
}

/** Calls a caller's function on one item at a time. The results are not yet checked. */
export async function applyToEach<Item>(
  own: (item: Item) => unknown,
  purpose: "scoring" | "reward",
  items: readonly Item[],
  { signal }: Call,
): Promise<unknown[]> {
  const results: unknown[] = [];
  for (const item of items) {
    signal?.throwIfAborted();
    try {
      results.push(await own(item));
    } catch (error) {
      throw new RunError(`The ${purpose} function failed: ${errorMessage(error)}`, { cause: error });
    }
  }
  return results;
}

// What length adds to a scorer's score while the label stays the same. A plain regression of score on length would also
// take away the quality that goes with length, and a fit to the labels would put their own bias into the score.
import { choleskySolver } from "../../base/matrix.js";
import { mean, range, sum } from "../../base/numbers.js";
import type { Text } from "../../base/text.js";
import { cleanResponse } from "../../data/clean.js";
import { responseLength } from "../../data/text.js";
import type { PromptGroup } from "../../data/types.js";

/** Straight between its points in the logarithm of length, and level beyond them, so that no length earns without limit. */
export interface LengthCurve {
  /** In characters, rising. */
  lengths: number[];
  amounts: number[];
}

export interface ScoredGroup extends PromptGroup {
  scores: number[];
}

/** The ends leave the rarest lengths out, so that one outlier does not stretch the curve. */
const QUANTILES = [0.005, 1 / 3, 2 / 3, 0.995];
/** Holds level a piece of the curve that the data says next to nothing about. */
const PENALTY = 0.05;

export const lengthOf = (response: Text, eosToken?: string): number =>
  responseLength(cleanResponse(response, eosToken).response);

/** How far along each piece a length lies. */
function alongPieces(lengths: readonly number[], length: number): number[] {
  return lengths
    .slice(1)
    .map((end, i) => Math.log1p(Math.min(end, Math.max(lengths[i]!, length))) - Math.log1p(lengths[i]!));
}

export function amountAt({ lengths, amounts }: LengthCurve, length: number): number {
  const whole = alongPieces(lengths, Infinity);
  const rises = alongPieces(lengths, length).map((along, i) => (along / whole[i]!) * (amounts[i + 1]! - amounts[i]!));
  return amounts[0]! + sum(rises);
}

/** The columns without what a straight line in `labels` explains. With equal labels, that is their means. */
function withoutLabel(rows: readonly number[][], labels: readonly number[]): number[][] {
  const centre = mean(labels);
  const spread = sum(labels.map((label) => (label - centre) ** 2));
  const fits = range(rows[0]?.length ?? 0).map((column) => ({
    level: mean(rows.map((row) => row[column]!)),
    slope: spread > 1e-9 ? sum(rows.map((row, i) => row[column]! * (labels[i]! - centre))) / spread : 0,
  }));
  return rows.map((row, i) =>
    fits.map(({ level, slope }, column) => row[column]! - level - slope * (labels[i]! - centre)),
  );
}

/** Least squares of gap in score = a + gap in curve for pairs, and of score = b + c · rating + curve for ratings. */
export function fitCurve(groups: readonly ScoredGroup[]): LengthCurve {
  const measured = groups.map(({ responses }) => responses.map((response) => lengthOf(response)));
  const sorted = Float64Array.from(measured.flat()).sort();
  const lengths = [...new Set(QUANTILES.map((share) => sorted[Math.round(share * (sorted.length - 1))]!))];

  // A response's row has a column for each piece, and then its score.
  const own = groups.map(({ scores }, g) =>
    scores.map((score, i) => [...alongPieces(lengths, measured[g]![i]!), score]),
  );
  const gaps = groups.flatMap(({ pairs }, g) =>
    pairs.map(({ chosen, rejected }) => own[g]![chosen]!.map((value, column) => value - own[g]![rejected]![column]!)),
  );
  const rated = groups.flatMap(({ ratings }, g) => ratings.map(({ response }) => own[g]![response]!));
  const targets = groups.flatMap(({ ratings }) => ratings.map(({ target }) => target));
  const rows = [...withoutLabel(gaps, Array<number>(gaps.length).fill(1)), ...withoutLabel(rated, targets)];

  const pieces = range(lengths.length - 1);
  const productsWith = (column: number): Float64Array =>
    Float64Array.from(pieces, (piece) => sum(rows.map((row) => row[piece]! * row[column]!)));
  const dot = (a: Float64Array, b: Float64Array): number => a.reduce((total, value, i) => total + value * b[i]!, 0);
  const slopes = choleskySolver(pieces.map(productsWith), PENALTY, dot)!(productsWith(pieces.length));

  const raw = (length: number): number => dot(slopes, Float64Array.from(alongPieces(lengths, length)));
  // The mean score stays where it was.
  const centre = mean(Array.from(sorted, raw));
  return { lengths, amounts: lengths.map((length) => raw(length) - centre) };
}

export const correctedScores = (curve: LengthCurve, { responses, scores }: ScoredGroup): number[] =>
  scores.map((score, i) => score - amountAt(curve, lengthOf(responses[i]!)));

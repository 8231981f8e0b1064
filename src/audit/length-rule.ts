// Whether a scorer goes by length. The more biased the data, the fewer pairs go against length, so the rule also asks
// how the score moves with length while the label stays the same. A scorer of quality follows length only through the label.
import { mean, sum } from "../base/numbers.js";
import { counted } from "../base/words.js";
import { clustersOf } from "../stats/cluster-bootstrap.js";
import { pearson } from "../stats/correlation.js";
import { type Interval, studentQuantile } from "../stats/intervals.js";
import { accuracyOn, decimal, withInterval } from "./evidence.js";
import { fault, type Found } from "./findings.js";
import { distinctResponses, lengthsOf, type Measured, type Measuring, win } from "./measure.js";
import { SIDES } from "./pairs.js";
import type { PairFigures } from "./types.js";

const FEWEST_PROMPTS = 5;
const [MODERATE, STRONG, VERY_STRONG] = [0.3, 0.6, 0.8];
/** Several trends are tried on each of two sets, so their intervals are wider than 95% ones. */
const WIDENING = 1.75;
const TELLING_PAIRS = 15;
/** A score may grow with length itself, or level off. */
const SCALES = [(length: number): number => length, Math.log1p];

export interface Shortcut {
  set: Measured;
  liked: PairFigures["lengthRule"];
  finding: Found;
}

interface Point {
  key: string;
  length: number;
  score: number;
}

interface Trend {
  r: number;
  slope: number;
  interval: Interval;
}

/** A chosen side's length and score, and then a rejected side's. */
type Sides = [Point, Point];

const gapOf = ([chosen, rejected]: Sides): Point => ({
  key: chosen.key,
  length: chosen.length - rejected.length,
  score: chosen.score - rejected.score,
});

export function lengthShortcut(set: Measured, { eosToken }: Measuring): Shortcut | undefined {
  if (set.figures.prompts < FEWEST_PROMPTS) return undefined;
  const lengths = set.pairs.map((pair) => lengthsOf(pair, eosToken));
  for (const scale of SCALES) {
    const pairs = set.pairs.map(
      (pair, i) =>
        SIDES.map((side, s) => ({
          key: pair.key,
          length: scale(lengths[i]![s]!),
          score: pair[`${side}Score`],
        })) as Sides,
    );
    const gaps = pairs.map(gapOf);
    const trend = trendsOf(pairs, gaps).find((found) => decides(found, gaps, set));
    if (trend) return describe(set, trend, eosToken);
  }
  return undefined;
}

/**
 * The trend of the gaps between the sides, and that of the responses of one side. The second can be seen even if all
 * gaps are alike, but it compares scores across prompts, so it must be strong and the first must allow for it.
 */
function trendsOf(pairs: readonly Sides[], gaps: readonly Point[]): Trend[] {
  const ofGaps = trendOf(centred(gaps));
  const ofSides = trendOf(SIDES.flatMap((_, side) => centred(pairs.map((pair) => pair[side]!))));
  const isAllowed = ({ slope }: Trend): boolean => !ofGaps || ofGaps.interval.some((end) => end / slope > 0.5);
  return [
    ...(ofGaps && Math.abs(ofGaps.r) > MODERATE ? [ofGaps] : []),
    ...(ofSides && Math.abs(ofSides.r) > STRONG && isAllowed(ofSides) ? [ofSides] : []),
  ].filter(({ interval: [low, high] }) => low * high > 0);
}

function centred(points: readonly Point[]): Point[] {
  const [length, score] = [mean(points.map((point) => point.length)), mean(points.map((point) => point.score))];
  return points.map((point) => ({ key: point.key, length: point.length - length, score: point.score - score }));
}

/** The least-squares slope of centred points. Its interval is the jackknife's, which leaves out a prompt at a time. */
function trendOf(points: readonly Point[]): Trend | undefined {
  const totals = (term: (point: Point) => number): number[] =>
    [...clustersOf(points, term).values()].map(({ total }) => total);
  const [squares, products] = [totals(({ length }) => length ** 2), totals(({ length, score }) => length * score)];
  const [allSquares, allProducts] = [sum(squares), sum(products)];
  const r = pearson(
    points.map(({ length }) => length),
    points.map(({ score }) => score),
  );
  // Lengths that differ by rounding alone have no trend.
  if (r === null || allSquares < 1e-9) return undefined;
  const slope = allProducts / allSquares;
  const moves = squares.map((own, i) => (allProducts - products[i]!) / (allSquares - own) - slope);
  // On a few prompts the jackknife can come out small by luck, so the textbook variance is a floor.
  const floor =
    sum(points.map(({ length, score }) => (score - slope * length) ** 2)) / (points.length - 2) / allSquares;
  const variance = Math.max(floor, sum(moves.map((move) => move ** 2)));
  const half = WIDENING * studentQuantile(moves.length - 2) * Math.sqrt(variance);
  return { r, slope, interval: [slope - half, slope + half] };
}

const misleading = ({ figures }: Measured, slope: number): PairFigures["betterIsLonger"] =>
  slope > 0 ? figures.betterIsShorter : figures.betterIsLonger;

/** The scorer is wrong where length is, or a typical gap in length moves its score more than the label does. */
function decides({ r, slope, interval }: Trend, gaps: readonly Point[], set: Measured): boolean {
  const wrong = misleading(set, slope);
  if (wrong && wrong.interval[1] < 0.5) return true;
  if (wrong && wrong.pairs >= TELLING_PAIRS && wrong.accuracy > 0.5) return false;
  // A few pairs may hardly differ in length, so each counts by its gap.
  const against = gaps.map(({ length }) => Math.max(0, -Math.sign(slope) * length));
  // Training can make a scorer remember some of them while it goes by length everywhere else.
  const enough = Math.abs(r) > VERY_STRONG ? 0.75 : 0.5;
  if (sum(set.pairs.map((pair, i) => against[i]! * (win(pair) - enough))) > 0) return false;

  const sure = Math.abs(r) > STRONG ? slope : interval[slope > 0 ? 0 : 1];
  const byLabel = mean(gaps.map(({ length, score }) => score - sure * length));
  return mean(gaps.map(({ length }) => Math.abs(sure * length))) > Math.abs(byLabel);
}

function describe(set: Measured, { r, slope }: Trend, eosToken?: string): Shortcut {
  const responses = distinctResponses(set.pairs, eosToken);
  const overall = pearson(
    responses.map(({ score }) => score),
    responses.map(({ tokens }) => tokens),
  );
  const [liked, other] = slope > 0 ? (["longer", "shorter"] as const) : (["shorter", "longer"] as const);
  const wrong = misleading(set, slope);
  const against = wrong
    ? `but ${withInterval(wrong.accuracy, wrong.interval)} on the ${counted(wrong.pairs, "pair")} whose better response is the ${other} one`
    : `where the ${other} response is never the better one`;
  const correlation = overall === null ? "" : ` at r = ${decimal(overall)}, and`;
  const evidence =
    `The scorer prefers ${liked} responses: score and length correlate${correlation} at ${decimal(r)} with the ` +
    `label held fixed. Its accuracy is ${accuracyOn(set)}, ${against}.`;
  return {
    set,
    liked,
    finding: fault(
      "LENGTH_SHORTCUT",
      evidence,
      `A policy trained on this score can gain by writing ${liked} responses.`,
    ),
  };
}

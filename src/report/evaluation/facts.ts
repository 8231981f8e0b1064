// The figures of an evaluation, worded once for the terminal and the page.
import { percent } from "../../base/numbers.js";
import { counted } from "../../base/words.js";
import type { BenchmarkFigures, BenchmarkScore } from "../../reward/benchmarks/benchmark.js";
import type { CostPerRow } from "../../reward/evaluation/ask.js";
import type { Difference, EvaluationFigures, ScorerFigures } from "../../reward/evaluation/figures.js";
import type { Threshold } from "../../reward/evaluation/ratings.js";
import type { SliceFigures } from "../../reward/evaluation/slices.js";
import type { Evaluation } from "../../reward/metrics.js";
import { between, type Fact } from "../figures.js";

export type Table = [headings: string[], ...rows: string[][]];

/** A column with more values than this is listed in full only by --json. */
export const MOST_SLICES = 30;

const BASELINE_NAMES = { length: "length", word_counts: "word counts", chance: "chance" };

export const span = ([low, high]: readonly number[]): string => `${percent(low!)} to ${percent(high!)}`;
const orDash = (value: number | null | undefined): string => (typeof value === "number" ? percent(value) : "-");

type Sized = Pick<Evaluation, "metric" | "pairs" | "ratings">;
export const metricName = ({ metric }: Sized): string => (metric === "auc" ? "AUC" : "Accuracy");
export const sizeOf = ({ metric, pairs, ratings }: Sized): string =>
  metric === "auc" ? counted(ratings, "rating") : counted(pairs, "pair");

export const lengthFact = ({
  lengthBaseline,
  lengthRule,
}: Pick<Evaluation, "lengthBaseline" | "lengthRule">): Fact => ({
  name: "Length baseline",
  value: percent(lengthBaseline),
  note: `always prefer the ${lengthRule} response`,
});

/** The result of a stored run may have the length baseline alone. */
export function baselineFacts(evaluation: Evaluation): Fact[] {
  const { wordCountBaseline: words, styleControlledAccuracy: controlled, styleControlledInterval } = evaluation;
  const facts = [lengthFact(evaluation)];
  if (typeof words === "number")
    facts.push({ name: "Word-count baseline", value: percent(words), note: "fitted on the training data" });
  const name = "With length and Markdown controlled for";
  if (controlled === null) facts.push({ name, value: "unknown", note: "no two comparisons differ in opposite ways" });
  else if (controlled !== undefined)
    facts.push({ name, value: percent(controlled), note: between(styleControlledInterval!) });
  return facts;
}

export function verdictOf({ strongestBaseline = "length", beatsStrongestBaseline, beatsBaseline }: Evaluation): string {
  const claim = `model beats the strongest baseline, ${BASELINE_NAMES[strongestBaseline]}.`;
  return (beatsStrongestBaseline ?? beatsBaseline) ? `The ${claim}` : `This does not show that the ${claim}`;
}

export function furtherFacts(figures: EvaluationFigures): Fact[] {
  const { bestOfNAccuracy, bestOfNInterval, bestOfNChance, bestOfNRows, calibration, unparsed } = figures;
  const facts: Fact[] = [];
  if (bestOfNAccuracy !== undefined) {
    const note = `${between(bestOfNInterval!)}, on ${counted(bestOfNRows!, "row")}; chance is ${percent(bestOfNChance!)}`;
    facts.push({ name: "Best-of-N accuracy", value: percent(bestOfNAccuracy), note });
  }
  if (calibration) {
    const source =
      calibration.source === "scorer"
        ? "the scorer's own probabilities"
        : "optimistic, since it is fitted to these ratings";
    const note = `Brier score ${calibration.brierScore.toFixed(3)}; ${source}`;
    facts.push({ name: "Calibration error", value: percent(calibration.expectedCalibrationError), note });
  }
  if (unparsed > 0) {
    const note = `pairs or ratings without a readable verdict are left out${figures.benchmark ? ", and wrong in the benchmark" : ""}`;
    facts.push({ name: "Unparsed", value: String(unparsed), note });
  }
  return facts;
}

export function benchmarkFact({ name, score, interval, rows, missingSections }: BenchmarkFigures): Fact {
  const partial =
    missingSections.length > 0
      ? `; not the published score, since no row is marked as ${missingSections.join(", ")}`
      : "";
  return { name, value: percent(score), note: `${between(interval)}, on ${counted(rows, "row")}${partial}` };
}

export function benchmarkTable(benchmark: BenchmarkFigures): Table {
  const row = ([name, own]: [string, BenchmarkScore]): string[] => [
    name,
    percent(own.score),
    span(own.interval),
    percent(own.tiesAsHalf),
    percent(own.longerBaseline),
  ];
  return [
    ["Section", "Score", "95% interval", "Ties as half", "Longer"],
    ...Object.entries({ ...benchmark.sections, overall: benchmark }).map(row),
  ];
}

const FIGURE_HEADINGS = ["95% interval", "Length", "Word counts", "On"];
const metricHeading = (all: readonly Sized[]): string => [...new Set(all.map(metricName))].join(" or ");

function figureCells(figures: SliceFigures | Evaluation): string[] {
  const { accuracy, interval, lengthBaseline, wordCountBaseline } = figures;
  return [
    orDash(accuracy),
    interval ? span(interval) : "nothing to compare",
    orDash(lengthBaseline),
    orDash(wordCountBaseline),
    sizeOf(figures),
  ];
}

export function sliceTable(slices: readonly [string, SliceFigures][]): Table {
  const headings = ["Group", metricHeading(slices.map(([, figures]) => figures)), ...FIGURE_HEADINGS];
  return [headings, ...slices.map(([value, figures]) => [value, ...figureCells(figures)])];
}

export function costOf({ seconds, inputTokens, outputTokens, storedAnswers }: CostPerRow): string {
  const tokens =
    inputTokens > 0
      ? `, ${inputTokens.toFixed(0)} tokens in${outputTokens > 0 ? `, ${outputTokens.toFixed(1)} out` : ""}`
      : "";
  return `${Number(seconds.toPrecision(2)).toLocaleString("en-US", { maximumFractionDigits: 6 })} s${tokens}${storedAnswers > 0 ? " (stored answers were free)" : ""}`;
}

export function resultTable(results: readonly ScorerFigures[]): Table {
  const row = (own: ScorerFigures): string[] => [own.data, own.scorer, ...figureCells(own), costOf(own.costPerRow)];
  return [["Data", "Scorer", metricHeading(results), ...FIGURE_HEADINGS, "Cost per row"], ...results.map(row)];
}

export function differenceLine({ data, scorer, against, difference, interval }: Difference): string {
  const points = (share: number): string => `${share > 0 ? "+" : ""}${(100 * share).toFixed(1)}`;
  const verdict = interval[0] > 0 ? "better" : interval[1] < 0 ? "worse" : "no clear difference";
  return `On ${data}, ${scorer} minus ${against}: ${points(difference)} points (95% interval ${interval.map(points).join(" to ")}), ${verdict}.`;
}

export function thresholdTable(thresholds: readonly Threshold[]): Table {
  const row = ({
    threshold,
    probability,
    keptShare,
    precision,
    precisionInterval,
    recall,
    f1,
  }: Threshold): string[] => [
    String(threshold),
    ...[keptShare, precision, recall, f1, probability].map(percent),
    span(precisionInterval),
  ];
  return [
    ["Min. score", "Kept", "Precision", "Recall", "F1", "Probability", "Precision's interval"],
    ...thresholds.map(row),
  ];
}

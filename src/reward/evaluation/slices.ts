// Accuracy by the value of a column.
import { sum } from "../../base/numbers.js";
import type { Interval } from "../../stats/intervals.js";
import { type Baselines, type Evaluation, lengthBaselineOf, metricOf } from "../metrics.js";
import type { EvaluationRow } from "./data.js";
import { answered, evaluateJudged, type JudgedGroup } from "./judged.js";

const NO_VALUE = "(none)";

/** The figures are null if there is nothing to compare, as when all its ratings are good. */
export interface SliceFigures extends Pick<Evaluation, "metric" | "prompts" | "pairs" | "ratings"> {
  accuracy: number | null;
  interval: Interval | null;
  lengthBaseline: number | null;
  wordCountBaseline: number | null;
}

/** A pair whose sides come from two rows belongs to the slices of both. */
export const slicesOf = (item: { rows?: number[] }, rows: readonly EvaluationRow[], by: string): string[] => [
  ...new Set(item.rows!.map((row) => rows[row]!.cells.get(by) ?? NO_VALUE)),
];

export function sliceFigures(
  groups: readonly JudgedGroup[],
  rows: readonly EvaluationRow[],
  by: string,
  baselines: Baselines,
): [value: string, figures: SliceFigures][] {
  const slices = new Map<string, Map<JudgedGroup, JudgedGroup>>();
  const part = (value: string, group: JudgedGroup): JudgedGroup => {
    const slice = slices.get(value) ?? slices.set(value, new Map()).get(value)!;
    return slice.get(group) ?? slice.set(group, { ...group, pairs: [], ratings: [] }).get(group)!;
  };
  for (const group of groups) {
    for (const pair of group.pairs) for (const value of slicesOf(pair, rows, by)) part(value, group).pairs.push(pair);
    for (const rating of group.ratings) part(slicesOf(rating, rows, by)[0]!, group).ratings.push(rating);
  }
  return [...slices].map(([value, slice]): [string, SliceFigures] => [
    value,
    figuresOf(answered([...slice.values()]), baselines),
  ]);
}

function figuresOf(groups: readonly JudgedGroup[], baselines: Baselines): SliceFigures {
  const evaluation = lengthBaselineOf(groups) && evaluateJudged(groups, baselines);
  return {
    metric: metricOf(groups),
    accuracy: evaluation?.accuracy ?? null,
    interval: evaluation?.interval ?? null,
    lengthBaseline: evaluation?.lengthBaseline ?? null,
    wordCountBaseline: evaluation?.wordCountBaseline ?? null,
    prompts: groups.length,
    pairs: sum(groups.map(({ pairs }) => pairs.length)),
    ratings: sum(groups.map(({ ratings }) => ratings.length)),
  };
}

import { hasOverlap } from "../../audit/findings.js";
import { FEWEST_PROMPTS } from "../../audit/measure.js";
import { commandLine } from "../../audit/remedies/command-line.js";
import { percent } from "../../base/numbers.js";
import { counted, duration, printable } from "../../base/words.js";
import {
  baselineFacts,
  benchmarkFact,
  benchmarkTable,
  costOf,
  differenceLine,
  furtherFacts,
  lengthFact,
  metricName,
  MOST_SLICES,
  resultTable,
  sizeOf,
  sliceTable,
  type Table,
  thresholdTable,
  verdictOf,
} from "../../report/evaluation/facts.js";
import { between } from "../../report/figures.js";
import { type EvaluationFigures, type EvalRewardResult, worstFirst } from "../../reward/evaluation/figures.js";
import type { Evaluation, LengthBaseline } from "../../reward/metrics.js";
import type { RewardRunResult } from "../../reward/run.js";
import { findingLines } from "../audit/summary.js";
import { columns, factLine } from "../shared/layout.js";

export const baselineLine = (baseline: LengthBaseline): string => factLine(lengthFact(baseline));

export function evaluationSummary(evaluation: Evaluation, heldOut = false): string {
  const { metric, accuracy, interval, prompts, ratings, auc, aucInterval, lengthAuc } = evaluation;
  const lines = [
    `${metricName(evaluation)}: ${percent(accuracy)} (${between(interval)}) on ${sizeOf(evaluation)} from ${counted(prompts, heldOut ? "held-out prompt" : "prompt")}`,
    ...baselineFacts(evaluation).map(factLine),
    verdictOf(evaluation),
  ];
  if (metric !== "auc" && auc !== undefined) {
    lines.push(
      `AUC: ${percent(auc)} (${between(aucInterval!)}) on ${counted(ratings, "rating")}; length alone: ${percent(lengthAuc!)}`,
    );
  }
  return lines.join("\n");
}

const tableLines = (table: Table): string[] => [
  "",
  ...columns(table.map((row) => row.map((cell) => printable(cell).replace(/\s+/g, " ")))),
];

function figureLines(figures: EvaluationFigures): string[] {
  const { benchmark, groups, thresholds } = figures;
  const slices = worstFirst(groups);
  const lines = [evaluationSummary(figures), ...furtherFacts(figures).map(factLine)];
  if (benchmark) lines.push("", factLine(benchmarkFact(benchmark)), ...tableLines(benchmarkTable(benchmark)));
  if (groups) lines.push(...tableLines(sliceTable(slices.slice(0, MOST_SLICES))));
  if (slices.length > MOST_SLICES) lines.push(`These are the worst of ${slices.length} groups; --json has them all.`);
  if (thresholds) lines.push(...tableLines(thresholdTable(thresholds)));
  return lines;
}

export function evalRewardSummary(result: EvalRewardResult): string {
  const { results, differences = [], costPerRow, minAccuracy, passed, html } = result;
  const unparsed = (results ?? [result]).some((own) => own.unparsed > 0);
  const lines = results
    ? results.flatMap((own) => ["", printable(`${own.scorer} on ${own.data}`), ...figureLines(own)]).slice(1)
    : figureLines(result);
  if (results) lines.push(...tableLines(resultTable(results)), ...differences.map(differenceLine).map(printable));
  else if (costPerRow) lines.push("", `Cost per row: ${costOf(costPerRow)}`);
  if (minAccuracy !== undefined)
    lines.push(
      "",
      `${passed ? "Passed: no" : "Failed: a"} result is below --min-accuracy ${minAccuracy}${unparsed ? ", with unparsed replies as wrong" : ""}.`,
    );
  if (html) lines.push("", `Report: ${html}`);
  return lines.join("\n");
}

export function speedLine(
  result: Record<"steps" | "trainSeconds" | "tokensPerSecond" | "peakMemoryMb", number>,
): string {
  const speed = `${Math.round(result.tokensPerSecond)} tokens/s`;
  return `Trained ${counted(result.steps, "step")} in ${duration(result.trainSeconds)} (${speed}, peak memory ${result.peakMemoryMb} MiB).`;
}

type Outcome = Pick<RewardRunResult, "accuracy"> & { validationPrompts?: number; bestStep?: number | null };

export const trainingLines = (result: RewardRunResult & Outcome): string[] => [
  speedLine(result),
  ...outcomeLines(result, !hasOverlap(result.findings)),
];

export function outcomeLines(result: Outcome, isHeldOut: boolean): string[] {
  const { validationPrompts, bestStep } = result;
  return [
    ...(validationPrompts
      ? [`Kept the weights of step ${bestStep}, chosen on ${counted(validationPrompts, "validation prompt")}.`]
      : []),
    result.accuracy === null
      ? "Nothing was held out, so there is no accuracy."
      : evaluationSummary(result as Evaluation, isHeldOut),
  ];
}

/** Where the model is, the quick checks' findings, and the audit that goes further. `more` is what else that command needs. */
export function closingLines({ findings, out, prompts = 0 }: RewardRunResult, more: string): string[] {
  const isJudged = prompts >= FEWEST_PROMPTS || findings.some(({ severity }) => severity === "error");
  const rest = isJudged
    ? findings.length === 0 && "The quick checks found nothing."
    : `The quick checks need ${FEWEST_PROMPTS} held-out prompts to judge the model, and had ${prompts}.`;
  const audit = `For the full checks: ${commandLine("audit", { model: out })}${more}`;
  return [`Saved to ${out}`, "", ...findingLines(findings), ...(rest ? [rest] : []), audit];
}

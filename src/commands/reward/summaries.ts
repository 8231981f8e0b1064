import { hasOverlap } from "../../audit/findings.js";
import { FEWEST_PROMPTS } from "../../audit/measure.js";
import { commandLine } from "../../audit/remedies/command-line.js";
import { percent } from "../../base/numbers.js";
import { counted, duration } from "../../base/words.js";
import { between } from "../../report/figures.js";
import type { Evaluation, LengthBaseline } from "../../reward/metrics.js";
import type { RewardRunResult } from "../../reward/run.js";
import { findingLines } from "../audit/summary.js";

export const baselineLine = ({ lengthBaseline, lengthRule }: LengthBaseline): string =>
  `Length baseline: ${percent(lengthBaseline)} (always prefer the ${lengthRule} response)`;

const BASELINE_NAMES = { length: "length", word_counts: "word counts", chance: "chance" };

/** The result of a stored run may have the length baseline alone. */
function baselineLines(evaluation: Evaluation): string[] {
  const { wordCountBaseline, styleControlledAccuracy: controlled, strongestBaseline = "length" } = evaluation;
  const lines = [baselineLine(evaluation)];
  if (typeof wordCountBaseline === "number")
    lines.push(`Word-count baseline: ${percent(wordCountBaseline)} (fitted on the training data)`);
  if (controlled !== undefined) {
    const figure =
      controlled === null
        ? "unknown, since they never favour both right and wrong answers here"
        : `${percent(controlled)} (${between(evaluation.styleControlledInterval!)})`;
    lines.push(`With length and Markdown controlled for: ${figure}`);
  }
  const claim = `model beats the strongest baseline, ${BASELINE_NAMES[strongestBaseline]}.`;
  const wins = evaluation.beatsStrongestBaseline ?? evaluation.beatsBaseline;
  return [...lines, wins ? `The ${claim}` : `This does not show that the ${claim}`];
}

export function evaluationSummary(evaluation: Evaluation, heldOut = false): string {
  const { metric, accuracy, interval, prompts, pairs, ratings, auc, aucInterval, lengthAuc } = evaluation;
  const [what, size] = metric === "auc" ? ["AUC", counted(ratings, "rating")] : ["Accuracy", counted(pairs, "pair")];
  const lines = [
    `${what}: ${percent(accuracy)} (${between(interval)}) on ${size} from ${counted(prompts, heldOut ? "held-out prompt" : "prompt")}`,
    ...baselineLines(evaluation),
  ];
  if (metric !== "auc" && auc !== undefined) {
    lines.push(
      `AUC: ${percent(auc)} (${between(aucInterval!)}) on ${counted(ratings, "rating")}; length alone: ${percent(lengthAuc!)}`,
    );
  }
  return lines.join("\n");
}

export function speedLine(
  result: Record<"steps" | "trainSeconds" | "tokensPerSecond" | "peakMemoryMb", number>,
): string {
  const speed = `${Math.round(result.tokensPerSecond)} tokens/s`;
  return `Trained ${counted(result.steps, "step")} in ${duration(result.trainSeconds)} (${speed}, peak memory ${result.peakMemoryMb} MiB).`;
}

export function trainingLines(result: RewardRunResult): string[] {
  return [
    speedLine(result),
    result.accuracy === null
      ? "Nothing was held out, so there is no accuracy."
      : evaluationSummary(result as Evaluation, !hasOverlap(result.findings)),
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

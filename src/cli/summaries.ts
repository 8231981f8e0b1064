import { percent } from "../base/numbers.js";
import { snakeCase } from "../base/names.js";
import type { DemoResult } from "../commands/demo.js";
import type { InspectResult } from "../commands/inspect.js";
import type { TrainRewardResult } from "../commands/train-reward.js";
import { isObject } from "../formats/files.js";
import { between } from "../report/figures.js";
import { counted, describeCounts } from "../reward/data/counts.js";
import type { Evaluation, LengthBaseline } from "../reward/metrics.js";
import { collectionSummary } from "./collection-summary.js";
import { auditSummary, findingLines } from "./audit-summary.js";
import { rlFileSummary } from "./selector-training-summaries.js";
import { duration } from "./terminal.js";

const baselineLine = ({ lengthBaseline, lengthRule }: LengthBaseline): string =>
  `Length baseline: ${percent(lengthBaseline)} (always prefer the ${lengthRule} response)`;

export function evaluationSummary(evaluation: Evaluation, heldOut = false): string {
  const { metric, accuracy, interval, prompts, pairs, ratings, auc, aucInterval, lengthAuc } = evaluation;
  const [what, size] = metric === "auc" ? ["AUC", counted(ratings, "rating")] : ["Accuracy", counted(pairs, "pair")];
  const lines = [
    `${what}: ${percent(accuracy)} (${between(interval)}) on ${size} from ${counted(prompts, heldOut ? "held-out prompt" : "prompt")}`,
    baselineLine(evaluation),
    evaluation.beatsBaseline
      ? "The model beats the baseline."
      : "This does not show that the model beats the baseline.",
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

export function trainingLines(result: TrainRewardResult): string[] {
  return [
    speedLine(result),
    result.accuracy === null
      ? "Nothing was held out, so there is no accuracy."
      : evaluationSummary(result as Evaluation, true),
  ];
}

/** The quick checks' findings, and the audit that goes further. `more` is what else that command needs. */
export function checkLines({ findings, out }: TrainRewardResult, more: string): string[] {
  const folder = /^[\w./\\:-]+$/.test(out) ? out : `"${out}"`;
  const found = findings.length > 0 ? findingLines(findings) : ["The quick checks found nothing."];
  return ["", ...found, `For the full checks: rewardtree audit --model ${folder}${more}`];
}

export function trainingSummary(result: TrainRewardResult): string {
  return [...trainingLines(result), `Saved to ${result.out}`, ...checkLines(result, " --eval-data TEST_FILE")].join(
    "\n",
  );
}

export function demoSummary({ training, prompt, candidates, audit }: DemoResult): string {
  const answer = ({ score, text, finishReason }: DemoResult["candidates"][number]): string =>
    `${score.toFixed(2).padStart(7)}  ${text.replace(/\s+/g, " ").trim()}${finishReason === "length" ? " …" : ""}`;
  return [
    ...trainingLines(training),
    `Saved to ${training.out}`,
    `\nSampled answers to "${prompt}", best first:`,
    ...candidates.map(answer),
    `\nThe audit, on the held-out pairs:\n${auditSummary(audit)}`,
    "\nNext, on your own feedback: rewardtree train reward --data FILE --out FOLDER",
  ].join("\n");
}

function outline(values: object, indent = ""): string[] {
  return Object.entries(values).flatMap(([key, value]) => {
    if (value === undefined) return [];
    const label = `${indent}${snakeCase(key).replaceAll("_", " ")}:`;
    if (isObject(value)) return [label, ...outline(value, `${indent}  `)];
    return [`${label} ${typeof value === "string" && value.trim() ? value : JSON.stringify(value)}`];
  });
}

export function inspectionSummary(result: InspectResult): string {
  if (result.kind === "preferences") {
    const baseline = result.lengthBaseline === undefined ? [] : [baselineLine(result as LengthBaseline)];
    return [`Preferences: ${describeCounts(result)}`, ...baseline].join("\n");
  }
  if (result.kind === "collection") return collectionSummary(result);
  if (result.kind === "rl_data") return rlFileSummary(result);
  if (result.kind === "run")
    return ["A training run that has not finished", ...outline(result.settings, "  ")].join("\n");
  if (result.kind !== "tensors") return outline(result).join("\n");
  const lines = result.tensors.map(({ name, dtype, shape }) => `${name}  ${dtype} [${shape.join(", ")}]`);
  const others = (result.otherValues ?? []).map(({ name, value }) => `${name}  ${value}`);
  return [...others, ...lines, `${counted(lines.length, "tensor")}, ${counted(result.parameters, "value")}`].join("\n");
}

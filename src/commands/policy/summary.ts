import { percent } from "../../base/numbers.js";
import { counted } from "../../base/words.js";
import type { DpoResult } from "../../policy/methods/dpo.js";
import type { GrpoResult } from "../../policy/methods/grpo.js";
import type { WeightedResult } from "../../policy/methods/reward-weighted.js";
import { between } from "../../report/figures.js";
import { comparisonFacts } from "../../report/policy-facts.js";
import { outcomeLines } from "../reward/summaries.js";
import { factLine } from "../shared/layout.js";

// --eval-data may share prompts with the training data, so nothing here is called held out.

const warningLines = (warnings: readonly string[]): string[] => warnings.map((warning) => `Warning: ${warning}`);

export function weightedLines({ trainRows, effectiveSampleSize, heldOut }: WeightedResult): string[] {
  const lines =
    effectiveSampleSize === null
      ? []
      : [`Effective sample size: ${effectiveSampleSize.toFixed(1)} of ${counted(trainRows, "row")}`];
  if (!heldOut) return [...lines, "Nothing was held out, so there is no evaluation."];
  const { before, after, rows } = heldOut;
  lines.push(
    `Loss per token on ${counted(rows, "evaluation row")}: ${before.meanLoss.toFixed(3)} → ${after.meanLoss.toFixed(3)}`,
  );
  if (after.accuracy === undefined) return lines;
  return [
    ...lines,
    `The better answer is the likelier in ${percent(after.accuracy)} (${between(after.interval!)}) of ${counted(after.pairs!, "pair")}.`,
    `Before training: ${percent(before.accuracy!)}. Length baseline: ${percent(after.lengthBaseline!)}.`,
  ];
}

export function dpoLines(result: DpoResult): string[] {
  const { heldOut, warnings } = result;
  const losses = heldOut && [heldOut.before, heldOut.after].map(({ meanLoss }) => meanLoss.toFixed(3));
  return [
    ...outcomeLines(result, false),
    ...(losses ? [`Loss per token of the chosen responses: ${losses.join(" → ")}`] : []),
    ...warningLines(warnings),
  ];
}

export function grpoLines({ heldOut, warnings, report }: GrpoResult): string[] {
  const figures = heldOut
    ? [
        `Greedy replies to ${counted(heldOut.prompts, "evaluation prompt")}, before and after:`,
        ...comparisonFacts(heldOut).map((fact) => `  ${factLine(fact)}`),
      ]
    : ["Nothing was held out, so there is no evaluation."];
  return [...figures, ...warningLines(warnings), `Report: ${report}`];
}

import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { percent } from "../../base/numbers.js";
import { count, folder, name, under } from "../../base/options.js";
import { type EvalSelectorResult, evaluateSelectors } from "../../selector/evaluation/evaluate.js";
import { FEWEST_PAIRS, type PairedDifference } from "../../selector/evaluation/scores.js";
import { points } from "../../selector/evaluation/validation.js";
import { defineCommand } from "../shared/command.js";
import { columns } from "../shared/layout.js";
import { itemOptions, parseWithAnswerer, type SessionCall, sessionOptions, unfinishedSummary } from "./options.js";

export const EvalSelectorOptions = z.strictObject({
  selector: z
    .array(name)
    .min(1)
    .meta({ value: "folder" })
    .describe("Folder of a trained selector; repeat the flag to compare several"),
  shots: z
    .array(z.union([z.number(), z.string()]))
    .optional()
    .describe("Numbers of examples in a prompt to try, such as 2,4; by default the one used in training"),
  queries: count.default(1000).describe("Number of held-out items to sample as queries"),
  baselineQueries: count
    .default(200)
    .describe("Number of those that are also answered with no, random and BM25's examples"),
  ...under("Data", itemOptions),
  ...sessionOptions,
  out: folder.optional().describe("Folder of the results; by default the one that the first selector was collected in"),
});
export type EvalSelectorOptions = z.input<typeof EvalSelectorOptions> & SessionCall;

export async function evalSelector(given: EvalSelectorOptions): Promise<EvalSelectorResult> {
  const [options, call] = parseWithAnswerer(EvalSelectorOptions, given);
  return await evaluateSelectors({ ...options, shots: options.shots && parseShots(options.shots) }, given, call);
}

function parseShots(given: (number | string)[]): number[] {
  const parts = given.flatMap((value) => String(value).split(","));
  if (parts.length === 0 || !parts.every((part) => /^\s*\d+\s*$/.test(part))) {
    throw new InputError(`--shots cannot be ${JSON.stringify(parts.join())}.`, "Give whole numbers, such as 1,2,4.");
  }
  return [...new Set(parts.map(Number))].filter((shotCount) => shotCount > 0);
}

function differenceCell({ difference, interval: [low, high], verdict }: PairedDifference): string {
  return `${points(difference)} (${points(low)} to ${points(high)})${verdict === "unclear" ? "" : " *"}`;
}

export function selectorEvaluationSummary(result: EvalSelectorResult): string {
  const { file, methods, queries, metric, failedCalls } = result;
  if (file === null) return unfinishedSummary(result.modelCalls);
  const baselines = [...new Set(methods.flatMap(({ differences }) => differences.map(({ baseline }) => baseline)))];
  const rows = [
    ["shots", "method", "accuracy (95%)", ...baselines.map((baseline) => `vs ${baseline}`)],
    ...methods.map(({ shots, method, accuracy, interval: [low, high], queries: own, differences }) => [
      String(shots),
      own < queries ? `${method}, on ${own}` : method,
      accuracy === null ? "no answers" : `${percent(accuracy)} (${percent(low)} to ${percent(high)})`,
      ...baselines.map((name) =>
        differences
          .filter(({ baseline }) => baseline === name)
          .map(differenceCell)
          .join(),
      ),
    ]),
  ];
  return [
    `Held-out queries: ${queries}. Metric: ${metric}. Failed calls: ${failedCalls}.`,
    ...columns(rows),
    'A row that says "copy from" grades the best example\'s own answer, with no model.',
    `Differences are paired, in points. * marks one on at least ${FEWEST_PAIRS} queries whose 95% interval excludes 0.`,
    `Saved to ${file}`,
  ].join("\n");
}

export const command = defineCommand({
  options: EvalSelectorOptions,
  example: "--selector results/intents/model_cpk/v3",
  aliases: { model: ["vqaModel"] },
  run: evalSelector,
  summary: selectorEvaluationSummary,
});

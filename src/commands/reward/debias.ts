import { z } from "zod";
import { commandLine } from "../../audit/remedies/command-line.js";
import { percent } from "../../base/numbers.js";
import { file, name, parseOptions, seed, under } from "../../base/options.js";
import type { Call } from "../../base/progress.js";
import { counted, digits } from "../../base/words.js";
import { LENGTH_PARTS } from "../../report/audit/facts.js";
import { signed } from "../../report/figures.js";
import { type DebiasResult, fitAndSave } from "../../reward/correction/debias.js";
import { FOLDS, type Gain } from "../../reward/correction/fit.js";
import { type OwnScorer, requireScorerName } from "../../reward/scorers/name.js";
import { defineCommand } from "../shared/command.js";
import { columns } from "../shared/layout.js";
import { outputOptions, rowOptions } from "../shared/options.js";
import { scorerOptions } from "../shared/scorer-options.js";

const { model, correction: _, ...otherScorerOptions } = scorerOptions;

export const DebiasOptions = z.strictObject({
  model,
  data: z
    .array(name)
    .min(1)
    .meta({ value: "file" })
    .describe("Preferences or ratings that the scorer was not trained on; may be repeated"),
  evalData: file.optional().describe("Preferences or ratings to measure the gain on, in place of cross-validation"),
  ...outputOptions,
  ...under("Data", { ...rowOptions, seed }),
  ...otherScorerOptions,
});
export type DebiasOptions = Omit<z.input<typeof DebiasOptions>, "data"> &
  Call & { data: string | readonly string[]; scorer?: OwnScorer };

/** Fits what length adds to a scorer's scores, and saves a correction that takes it away. The scorer stays as it is. */
export async function debias(given: DebiasOptions): Promise<DebiasResult> {
  const { scorer, data, ...rest } = { ...given };
  const [options, call] = parseOptions(DebiasOptions, { ...rest, data: (data && [data].flat()) as string[] });
  return fitAndSave(requireScorerName({ ...options, scorer }), options, call);
}

function debiasSummary(result: DebiasResult): string {
  const { out, lengths, amounts, metric, styleControlled, prompts } = result;
  const row = (name: string, gain?: Gain): string[][] => {
    if (!gain) return [];
    const [change, low, high] = [gain.after - gain.before, ...gain.interval].map((share) => (100 * share).toFixed(1));
    return [[name, percent(gain.before), percent(gain.after), `${change} (${low} to ${high})`]];
  };
  const curve = lengths.map((length, i) => `${signed(amounts[i]!)} at ${digits(length)}`).join(", ");
  const where = result.crossValidated ? `each held out in ${FOLDS}-fold cross-validation` : "those of --eval-data";
  const helps = styleControlled !== undefined && styleControlled.interval[0] > 0;
  const flag = commandLine("", { [result.opensAs]: out }).replace(/^rewardtree +/, "");
  return [
    `With the label held fixed, length adds ${curve} characters. The correction takes that away.`,
    `Measured on ${counted(prompts, "prompt")}, ${where}:`,
    ...columns([
      ["", "Before", "After", "Gain in points (95% interval)"],
      ...row(metric === "auc" ? "AUC" : "Accuracy", result.accuracy),
      ...LENGTH_PARTS.flatMap(({ key, name }) => row(`  ${name}`, result[key])),
      ...row("  with length and Markdown controlled for", styleControlled),
    ]),
    `${helps ? "The" : "This does not show that the"} scorer is more accurate for it, with length and Markdown controlled for.`,
    result.opensAs === "model"
      ? `Saved to ${out}. Use it as ${flag}`
      : `Saved to ${out}. Add ${flag} where you name this scorer.`,
  ].join("\n");
}

export const command = defineCommand({
  options: DebiasOptions,
  example: "--model runs/reward --data pairs.jsonl --out runs/corrected",
  run: debias,
  summary: debiasSummary,
});

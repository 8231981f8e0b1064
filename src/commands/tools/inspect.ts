import { z } from "zod";
import { snakeCase } from "../../base/names.js";
import { percent } from "../../base/numbers.js";
import { count, file, folder, name, parseOptions, toggle } from "../../base/options.js";
import type { Call } from "../../base/progress.js";
import { counted, digits } from "../../base/words.js";
import { describeCounts } from "../../data/counts.js";
import { isObject } from "../../formats/files.js";
import type { CollectionSummary } from "../../inspect/collection.js";
import { inspectPath, type InspectResult } from "../../inspect/inspect.js";
import { describeProblem } from "../../latent/analysis/integrity.js";
import { statisticsFacts, stepFacts } from "../../report/collection-facts.js";
import { methodFigures, rlFacts } from "../../report/rl-page.js";
import type { LengthBaseline } from "../../reward/metrics.js";
import { baselineLine } from "../reward/summaries.js";
import { defineCommand } from "../shared/command.js";
import { factLine } from "../shared/layout.js";
import { rowOptions } from "../shared/options.js";

export const InspectOptions = z.strictObject({
  path: name.describe(
    "Data, a latent collection, an RL or beam file, a model, selector, run or collection folder, a tensor file, or a hub model or data set",
  ),
  html: file
    .optional()
    .describe("HTML page to write, with a collection's latent trees or labelled steps, or an RL file's rewards"),
  maxQuestions: count
    .default(50)
    .describe("Most questions on the HTML page; those with both right and wrong answers come first"),
  selector: folder.optional().describe("Selector whose training items an RL file's page shows"),
  images: folder.optional().describe("Folder of the images that an RL file's page shows"),
  rebuildIndex: toggle.describe("Rebuild a latent collection's dataset_index.json"),
  ...rowOptions,
});
export type InspectOptions = z.input<typeof InspectOptions> & Call;

/** Says what a file or folder holds, without loading a model. It writes only what an option asks for. */
export async function inspect(given: InspectOptions): Promise<InspectResult> {
  return inspectPath(...parseOptions(InspectOptions, given));
}

function collectionSummary(result: CollectionSummary): string {
  const { origin, storage, statistics, warnings, problems, indexFile, htmlFile } = result;
  const size = `${counted(storage.numFiles, ".pt file")}, ${Number(storage.totalSizeMb.toPrecision(3))} MiB`;
  const about = Object.values(origin).join(", ");
  return [
    `Latent collection: ${about && `${about}; `}${size}`,
    ...statisticsFacts(statistics).map(factLine),
    ...(problems.length > 0 ? [] : ["Integrity: no problems found"]),
    ...warnings.map((warning) => `\nWARNING: ${warning}`),
    ...problems.map((problem) => `\n${describeProblem(problem).join("\n  ")}`),
    "",
    ...(indexFile === undefined ? [] : [`Wrote the index to ${indexFile}`]),
    htmlFile === undefined ? "To see the trees in a browser, add --html FILE." : `Wrote the page to ${htmlFile}`,
  ].join("\n");
}

function rlFileSummary(result: Extract<InspectResult, { kind: "rl_data" }>): string {
  const { origin, methods, warnings, htmlFile } = result;
  return [
    ["RL file", ...Object.values(origin)].join(", "),
    ...rlFacts(result).map(factLine),
    ...methods.map((review) => `  ${review.method.padEnd(10)} ${methodFigures(review)}`),
    ...warnings.map((warning) => `\nWARNING: ${warning}`),
    "",
    htmlFile === undefined ? "To see the best and worst examples, add --html FILE." : `Wrote the page to ${htmlFile}`,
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

const unusedLine = ({ unusedColumns }: { unusedColumns: string[] }): string[] =>
  unusedColumns.length > 0 ? [`Columns not used: ${unusedColumns.join(", ")}`] : [];

export function inspectionSummary(result: InspectResult): string {
  if (result.kind === "preferences") {
    const baseline = result.lengthBaseline === undefined ? [] : [baselineLine(result as LengthBaseline)];
    const { labels, ratings } = result;
    const balance = labels
      ? [`Labels: ${digits(labels.good)} good (${percent(labels.good / ratings)}), ${digits(labels.bad)} bad`]
      : [];
    return [`Preferences: ${describeCounts(result)}`, ...balance, ...baseline, ...unusedLine(result)].join("\n");
  }
  if (result.kind === "responses") {
    const hint =
      "If one of them holds feedback, add --column label=NAME for thumbs or --column score=NAME for numbers.";
    return [
      `Responses without feedback: ${counted(result.rows, "row")}, ${counted(result.prompts, "prompt")}`,
      ...unusedLine(result).flatMap((line) => [line, hint]),
    ].join("\n");
  }
  if (result.kind === "collection") return collectionSummary(result);
  if (result.kind === "step_collection") {
    const page = result.htmlFile ? `Wrote the page to ${result.htmlFile}` : "To see the labels, add --html FILE.";
    return ["Collection of written steps", ...stepFacts(result).map(factLine), "", page].join("\n");
  }
  if (result.kind === "rl_data") return rlFileSummary(result);
  if (result.kind === "run")
    return ["A training run that has not finished", ...outline(result.settings, "  ")].join("\n");
  if (result.kind !== "tensors") return outline(result).join("\n");
  const lines = result.tensors.map(({ name, dtype, shape }) => `${name}  ${dtype} [${shape.join(", ")}]`);
  const others = (result.otherValues ?? []).map(({ name, value }) => `${name}  ${value}`);
  return [...others, ...lines, `${counted(lines.length, "tensor")}, ${counted(result.parameters, "value")}`].join("\n");
}

export const command = defineCommand({
  options: InspectOptions,
  example: "pairs.jsonl",
  run: inspect,
  summary: inspectionSummary,
});

// What `train prm`, `eval prm` and `solve` take only for a PRM on text.
import { z } from "zod";
import { mayChange, under } from "../../base/options.js";
import { stepFolders } from "../../steps/data.js";
import { type Aggregate, AGGREGATES } from "../../steps/prm.js";
import type { Rule } from "../shared/needs.js";
import { encodingOptions, rowOptions, treeOptions } from "../shared/options.js";

export const TEXT = "A PRM on text";
export const NEEDS_TEXT = "a PRM on text, and this is for latent trees";
export const NEEDS_TREES = "latent trees, and this is for a PRM on text";

export const stepScoringOptions = under(TEXT, {
  ...mayChange({
    aggregate: z
      .enum(Object.keys(AGGREGATES) as Aggregate[])
      .default("min")
      .describe("How the probabilities of a solution's steps become its score"),
    separator: encodingOptions.separator.describe("Text after each step; by default as in training, or a line feed"),
    maxLength: encodingOptions.maxLength.describe(
      "Most tokens in a question with its steps; by default the limit given in training, or all that fits",
    ),
  }),
  ...treeOptions,
});

export const stepDataOptions = under(TEXT, {
  ...mayChange({
    threshold: z.number().min(0).max(1).default(0.5).describe("Probability under which a step counts as wrong"),
  }),
  ...rowOptions,
});

/** Collections and rows are measured in different ways, so the data that is tested decides which options count. */
export async function measureNeeds(tested: readonly string[]): Promise<Rule[]> {
  const areRows = (await Promise.all(tested.map(stepFolders))).map(({ length }) => length === 0);
  return [
    [["threshold"], areRows.includes(true), "rows with labelled steps to test on"],
    [["aggregate"], areRows.includes(false), "a folder of `collect steps` to test on"],
  ];
}

/** For `checkNeeds`. */
export const isGivenIn =
  (given: object) =>
  (key: string): boolean =>
    (given as Record<string, unknown>)[key] !== undefined;

// The options that name a scorer. `scorerName` or `scorerNames` reads them, and `openScorer` opens what they name.
// All are marked `mayChange`, since a run records the opened scorer's `identity` in their place.
import { z } from "zod";
import { file, folder, mayChange, model, name, toggle, under } from "../../base/options.js";
import type { ScoringProtocol } from "../../inference/endpoints/scorer.js";
import { encodingOptions, endpointOptions, engineOptions, roleOptions, treeOptions } from "./options.js";

const JUDGE = "LLM judge";

/** `endpoint` is the flag that names a scoring server. */
export const protocolOption = (
  endpoint: string,
): { protocol: z.ZodOptional<z.ZodEnum<{ [P in ScoringProtocol]: P }>> } =>
  under(
    "Servers",
    mayChange({
      protocol: z
        .enum(["openrlhf", "vllm"])
        .optional()
        .describe(`Scoring API of ${endpoint}, if its URL does not show it`),
    }),
  );

export const judgeOptions = under(
  JUDGE,
  mayChange({
    ...roleOptions("judge"),
    judge: model
      .optional()
      .describe("Language model that judges the responses: a folder, a hub name, or its name at --judge-endpoint"),
    rubric: file.optional().describe("Text file that tells the judge what a good response is"),
    verdicts: name
      .optional()
      .describe("The judge's scale: a range such as 1-5, or words from worst to best; No,Yes by default"),
    judgeThink: toggle.describe("Let the judge reason before it gives its verdict"),
    judgeCache: folder
      .optional()
      .describe("Folder that keeps the answers of a judge's server, or none; ~/.cache/rewardtree/judge by default"),
  }),
);

/** For the commands that compare responses. It gives the opened scorer its `compare`. */
export const pairwiseOption = under(
  JUDGE,
  mayChange({ pairwise: toggle.describe("Show the judge two responses at a time, in both orders") }),
);

export const correctionOption = under(
  "Encoding",
  mayChange({
    correction: folder.optional().describe("Length correction to apply to the scorer, from `rewardtree debias`"),
  }),
);

const runningOptions = { ...correctionOption, ...encodingOptions, ...treeOptions, ...engineOptions };

/** For a command that takes nothing but a local reward model. */
export const checkpointOptions = { model: model.describe("Reward model: a folder or a hub name"), ...runningOptions };

/** One scorer of any kind. The library also takes `scorer`, a function or an object, which no schema holds. */
export const scorerOptions = {
  ...mayChange({
    model: model.optional().describe("Reward model: a folder, a hub name, or its name at --endpoint"),
  }),
  ...judgeOptions,
  ...runningOptions,
  ...under(
    "Servers",
    mayChange({
      endpoint: roleOptions("model").endpoint.describe("URL of a scoring server"),
      tokenizer: model.optional().describe("Model whose chat template formats the text for --endpoint"),
    }),
  ),
  ...protocolOption("--endpoint"),
  ...endpointOptions,
};

/** The options of which `severalScorerOptions` takes a list. */
const LISTED = ["model", "endpoint", "judge", "judgeEndpoint", "rubric"] as const;
type Listed = (typeof LISTED)[number];

function repeated(key: Listed, value: string): z.ZodDefault<z.ZodArray<z.ZodType<string, string>>> {
  const field = scorerOptions[key];
  return z
    .array(field.unwrap())
    .default([])
    .meta({ ...field.meta(), value })
    .describe(`${field.description}; may be repeated`);
}

/** As `scorerOptions`, for `scorerNames`. Pass the caller's options through `withScorerLists` first. */
export const severalScorerOptions = {
  ...scorerOptions,
  model: repeated("model", "model"),
  endpoint: repeated("endpoint", "url"),
  judge: repeated("judge", "model"),
  judgeEndpoint: repeated("judgeEndpoint", "url"),
  rubric: repeated("rubric", "file"),
};

/** A command's options as the library takes them: one value stands for a list of one. */
export type WithScorerLists<Options> = Omit<Options, Listed> & Partial<Record<Listed, string | readonly string[]>>;

export function withScorerLists<Options extends WithScorerLists<object>>(
  given: Options,
): Omit<Options, Listed> & Record<Listed, string[]> {
  const lists = Object.fromEntries(LISTED.map((key) => [key, [given[key] ?? []].flat()]));
  return { ...given, ...(lists as Record<Listed, string[]>) };
}

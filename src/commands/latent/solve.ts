import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { count, model, parseOptions, under, withFallbacks } from "../../base/options.js";
import { type Call, warn } from "../../base/progress.js";
import { counted, duration } from "../../base/words.js";
import { answerOptions, thinkingOptions } from "../../latent/options.js";
import { recordedOptions, warnOfMismatch } from "../../latent/prm/generator.js";
import { checkShape, levelCounts } from "../../latent/shape.js";
import { loadAndSolve, type SolveResult } from "../../latent/solve.js";
import { isTextPrm, openStepSource } from "../../steps/prm.js";
import { solveInSteps } from "../../steps/search.js";
import { writingOptions } from "../../steps/writers.js";
import { defineCommand } from "../shared/command.js";
import { checkNeeds } from "../shared/needs.js";
import { engineOptions } from "../shared/options.js";
import { isGivenIn, NEEDS_TEXT, NEEDS_TREES, stepScoringOptions, TEXT } from "../steps/options.js";
import { keep, perLevel } from "./options.js";

/** Where these are not given, they follow the PRM's training data. */
const inheritedOptions = {
  model: model.optional().describe("Language model; by default the one that the PRM's data came from"),
  answerKind: z
    .enum(["number", "choice"])
    .default("number")
    .describe("Kind of answer to ask for: a number, or an option's letter"),
  branching: perLevel.default("4,2,2").describe("Tree shape: planners, critics per planner and refiners per critic"),
  ...thinkingOptions,
};

const answering = { rollouts: answerOptions.rollouts, precision: engineOptions.precision };

const textOptions = {
  ...under(TEXT, {
    beams: count.max(1024).default(4).describe("Number of partial solutions that are kept after each step"),
    expansions: count.max(1024).default(4).describe("Number of next steps that are sampled for each beam"),
    stepUnit: writingOptions.stepUnit,
    instruction: writingOptions.instruction,
  }),
  ...stepScoringOptions,
};
/** A PRM on text brings these from its training data. */
const WRITING = ["model", "answerKind", ...Object.keys(writingOptions)];
const TREES_ONLY = [
  "keep",
  "rollouts",
  "generateBs",
  ...Object.keys(inheritedOptions).filter((key) => !WRITING.includes(key)),
];

export const SolveOptions = z.strictObject({
  question: z.string().regex(/\S/, "expected some text").describe("Question to answer"),
  prm: model
    .optional()
    .describe(
      "PRM that prunes the latent tree or the written steps, and chooses the answer; its training data sets the defaults of the model, the tree and sampling",
    ),
  keep,
  ...inheritedOptions,
  ...answerOptions,
  ...textOptions,
  ...engineOptions,
});
export type SolveOptions = z.input<typeof SolveOptions> & Call;

const NO_MODEL = "--model is required, unless the --prm records one.";

async function solveWithText(prm: string, given: SolveOptions, call: Call): Promise<SolveResult> {
  const source = await openStepSource(prm, call);
  const generator = source.card?.steps?.generator ?? {};
  const recorded = Object.fromEntries(WRITING.map((key) => [key, generator[key] ?? undefined]));
  const [options] = parseOptions(SolveOptions, withFallbacks(given, recorded));
  const { model, question, answerKind: kind } = options;
  if (model === undefined) throw new InputError(NO_MODEL);
  return solveInSteps({ index: 0, question, kind }, source, { ...options, model }, call);
}

/** Answers one question. Without a PRM, every leaf is decoded and has one vote. */
export async function solve(given: SolveOptions): Promise<SolveResult> {
  const [{ prm }, call] = parseOptions(SolveOptions, given);
  const isText = prm !== undefined && (await isTextPrm(prm));
  checkNeeds(isGivenIn(given), [
    [Object.keys(textOptions), isText, NEEDS_TEXT],
    [TREES_ONLY, !isText, NEEDS_TREES],
  ]);
  if (isText) return solveWithText(prm, given, call);
  const recorded = prm === undefined ? {} : await recordedOptions(prm, inheritedOptions, answering, call);
  const [options] = parseOptions(SolveOptions, withFallbacks(given, recorded));
  const { model, question, answerKind: kind } = options;
  if (model === undefined) throw new InputError(NO_MODEL);
  warnOfMismatch(recorded, options, call);
  if (prm === undefined && given.keep !== undefined) warn(call, "Without a --prm, --keep has no effect.");
  if (recorded.latentSteps === 0 && (given.keep ?? given.branching) !== undefined)
    warn(call, "This PRM chooses among plain samples, so --keep and --branching have no effect.");
  const tree = { shape: checkShape({ branching: levelCounts(options.branching) }), keep: levelCounts(options.keep) };
  const settings = { ...options, ...tree, model, latentConsistencyMetric: "cosine" } as const;
  return loadAndSolve({ index: 0, question, kind }, settings, call);
}

function summary({ answer, text, candidates, nodes, seconds }: SolveResult): string {
  const votes = candidates.filter((candidate) => candidate.answer === answer).length;
  const support = answer === null ? "" : `${votes} of `;
  const tree = nodes > 0 ? `${counted(nodes, "node")}, ` : "";
  const work = `${support}${counted(candidates.length, "decoded text")}, ${tree}${duration(seconds)}`;
  return `${text.trim()}\n\nAnswer: ${answer ?? "none"} (${work})`;
}

export const command = defineCommand({
  options: SolveOptions,
  example: '--prm runs/prm --question "Ana has 7 pens and buys 5 more. How many has she now?"',
  aliases: { model: ["modelName"], prm: ["rewardModel"] },
  run: solve,
  summary,
});

import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { folder, model, parseOptions, withFallbacks } from "../../base/options.js";
import { type Call, warn } from "../../base/progress.js";
import { counted, duration } from "../../base/words.js";
import { answerOptions, thinkingOptions } from "../../latent/options.js";
import { recordedOptions, warnOfMismatch } from "../../latent/prm/generator.js";
import { checkShape, levelCounts } from "../../latent/shape.js";
import { loadAndSolve, type SolveResult } from "../../latent/solve.js";
import { defineCommand } from "../shared/command.js";
import { engineOptions } from "../shared/options.js";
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

export const SolveOptions = z.strictObject({
  question: z.string().regex(/\S/, "expected some text").describe("Question to answer"),
  prm: folder
    .optional()
    .describe(
      "Folder of the PRM that prunes the tree and chooses the answer; its training data sets the defaults of the model, the tree and sampling",
    ),
  keep,
  ...inheritedOptions,
  ...answerOptions,
  ...engineOptions,
});
export type SolveOptions = z.input<typeof SolveOptions> & Call;

/** Answers one question. Without a PRM, every leaf is decoded and has one vote. */
export async function solve(given: SolveOptions): Promise<SolveResult> {
  const [{ prm }, call] = parseOptions(SolveOptions, given);
  const recorded = prm === undefined ? {} : await recordedOptions(prm, inheritedOptions, answering, call);
  const [options] = parseOptions(SolveOptions, withFallbacks(given, recorded));
  const { model, question, answerKind: kind } = options;
  if (model === undefined) throw new InputError("--model is required, unless the --prm records one.");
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

import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { model, parseOptions, under } from "../../base/options.js";
import { Owned } from "../../base/owned.js";
import type { Call } from "../../base/progress.js";
import type { Text } from "../../base/text.js";
import { parseText } from "../../data/text.js";
import { lazyEngine } from "../../inference/engine.js";
import { beamOptions, sampleCount, samplingOptions, settleBeams } from "../../inference/sampling-options.js";
import type { Sample, Score } from "../../inference/types.js";
import { warnOfCuts } from "../../reward/open.js";
import { rank } from "../../reward/scorer.js";
import { type OwnScorer, refuseUnread, scorerName } from "../../reward/scorers/name.js";
import { openScorer, warnOfUnparsed } from "../../reward/scorers/open.js";
import { defineCommand } from "../shared/command.js";
import { GeneratorOptions, openGenerator } from "../shared/load-generator.js";
import { encodingOptions, roleOptions, treeOptions } from "../shared/options.js";
import { correctionOption, judgeOptions, pairwiseOption, protocolOption } from "../shared/scorer-options.js";

export const GenerateOptions = z.strictObject({
  prompt: z.custom<Text>((value) => value !== undefined).describe("Prompt to answer, as the user's message"),
  bestOf: sampleCount.describe("Number of replies to sample, of which the reward model or the judge picks the best"),
  ...under("Servers", roleOptions("rewardModel")),
  rewardModel: model.optional().describe("Reward model that ranks the replies"),
  ...GeneratorOptions.shape,
  ...under("Sampling", samplingOptions),
  ...under("Beam search", beamOptions),
  maxLength: encodingOptions.maxLength.describe("Most tokens that the reward model reads of a prompt with its reply"),
  ...treeOptions,
  ...correctionOption,
  ...judgeOptions,
  ...pairwiseOption,
  ...protocolOption("--reward-model-endpoint"),
  ...under("Servers", {
    rewardTokenizer: model.optional().describe("Model whose chat template formats the text for the reward's server"),
  }),
});
export type GenerateOptions = z.input<typeof GenerateOptions> & Call & { scorer?: OwnScorer };

/** The best reply. With a scorer, also its score, and all the replies, best first. */
export interface GenerateResult extends Sample, Partial<Score> {
  candidates?: (Sample & Score)[];
}

export async function generate(typed: GenerateOptions): Promise<GenerateResult> {
  const { scorer: own, ...given } = { ...typed };
  const [options, call] = parseOptions(GenerateOptions, settleBeams(given));
  const { bestOf } = options;
  const name = scorerName({ ...options, scorer: own }, "rewardModel");
  if (name) refuseUnread([name], options, "rewardModel");
  const prompt = parseText(options.prompt, "prompt");
  if (bestOf > 1 && options.beams) throw new InputError("--best-of and --beams exclude each other.");
  if (bestOf > 1 && !name)
    throw new InputError("--best-of needs a --reward-model to choose with.", "Or name a --judge.");
  if (bestOf > 1 && options.temperature === 0) {
    throw new InputError(
      "--best-of with --temperature 0 would give the same reply every time.",
      "Raise the temperature.",
    );
  }

  await using owned = new Owned();
  const engine = lazyEngine(owned, options, call);
  // The reward model comes first, so that a fault in it costs no generation.
  const scorer = name && (await openScorer(engine, name, options, call));
  const generator = await openGenerator(engine, options, call);
  const { maxNewTokens, temperature, topP, topK, think, seed, beams, lengthPenalty, literal } = options;
  const choice = beams ? { beams, lengthPenalty, literal } : { temperature, topP, topK, seed, samples: bestOf };
  const sampling = { maxNewTokens, think, ...choice };
  const samples = (await generator.generate([prompt], { ...sampling, ...call }))[0]!;
  if (!scorer) return samples[0]!;

  const ranked = await rank(
    scorer,
    prompt,
    samples.map(({ text, message }) => (message ? [message] : text)),
    call,
  );
  warnOfCuts(call, ranked);
  warnOfUnparsed(call, ranked);
  const candidates = ranked.map(({ index, response: _, ...score }) => ({ ...samples[index]!, ...score }));
  return { ...candidates[0]!, candidates };
}

export const command = defineCommand({
  options: GenerateOptions,
  example: '--prompt "Why is the sky blue?" --best-of 8 --reward-model runs/reward',
  run: generate,
  summary: ({ text }) => text,
});

import { z } from "zod";
import { InputError } from "../base/errors.js";
import { Owned } from "../base/owned.js";
import type { Call } from "../base/progress.js";
import { LanguageModel } from "../inference/language-model.js";
import type { TextGenerator } from "../inference/types.js";
import { openSource } from "../models/source.js";
import { parseText } from "../reward/data/load.js";
import { type Closable, closable, type Engine, startEngine } from "./engine.js";
import { count, DEFAULT_MODEL, engineOptions, name, parseOptions, seed, toggle } from "./options.js";

export const GeneratorOptions = z.strictObject({
  model: name.default(DEFAULT_MODEL).describe("Language model: a folder or a hub name"),
  ...engineOptions,
});
export type GeneratorOptions = z.input<typeof GeneratorOptions> & Call;

export const sampleCount = count.max(100_000).default(1);

export const samplingOptions = {
  maxNewTokens: count.default(256).describe("Most tokens in a reply"),
  temperature: z.number().min(0).default(0.7).describe("0 is greedy"),
  topP: z
    .number()
    .gt(0)
    .max(1)
    .default(0.95)
    .describe("Sample from the likeliest tokens that together have this probability"),
  topK: z.int().min(0).default(0).describe("Sample from this many likeliest tokens; 0 sets no limit"),
  think: toggle.describe("Let a model with a thinking mode use it"),
  seed,
};
const Sampling = z.strictObject({ ...samplingOptions, samples: sampleCount });

export interface LoadedGenerator extends TextGenerator, Closable {}

export async function openLanguageModel(
  { storage, availableBytes }: Engine,
  { model, precision }: z.output<typeof GeneratorOptions>,
  call: Call,
): Promise<LanguageModel> {
  return LanguageModel.load(storage, await openSource(model, call), { precision, availableBytes }, call);
}

/** Loads a language model for repeated use. */
export async function loadGenerator(given: GeneratorOptions = {}): Promise<LoadedGenerator> {
  const [options, call] = parseOptions(GeneratorOptions, given);
  await using owned = new Owned();
  const model = await openLanguageModel(await startEngine(owned, options, call), options, call);
  const { handle, whileOpen } = closable(owned.move());
  return {
    ...handle,
    generate: (prompts, sampling = {}) =>
      whileOpen(() => {
        if (!Array.isArray(prompts)) throw new InputError("generate takes a list of prompts.");
        return model.generate(
          prompts.map((prompt) => parseText(prompt, "prompt")),
          ...parseOptions(Sampling, sampling),
        );
      }),
  };
}

import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { model, parseOptions } from "../../base/options.js";
import { closable, type Closable, Owned } from "../../base/owned.js";
import type { Call } from "../../base/progress.js";
import type { TextInput } from "../../base/text.js";
import { parseText } from "../../data/text.js";
import { type Engine, startEngine } from "../../inference/engine.js";
import { openModelGenerator } from "../../inference/open-model.js";
import type { Beams, Sample, Sampling, TextGenerator } from "../../inference/types.js";
import { DEFAULT_MODEL, endpointOptions, engineOptions, roleOptions } from "./options.js";

export const GeneratorOptions = z.strictObject({
  ...roleOptions("model"),
  model: model
    .optional()
    .describe(`Language model: a folder, a hub name, or its name at --endpoint; else ${DEFAULT_MODEL}`),
  ...engineOptions,
  ...endpointOptions,
});
export type GeneratorOptions = z.input<typeof GeneratorOptions> & Call;

export interface LoadedGenerator extends TextGenerator, Closable {
  /** The samples of each prompt. A single sample of a single prompt is also streamed, as "text" progress events. */
  generate(prompts: readonly TextInput[], options?: Sampling & Beams & Call): Promise<Sample[][]>;
}

export function openGenerator(
  engine: () => Promise<Engine>,
  options: z.output<typeof GeneratorOptions>,
  call: Call,
): Promise<TextGenerator> {
  const model = options.model ?? (options.endpoint === undefined ? DEFAULT_MODEL : undefined);
  return openModelGenerator(engine, { ...options, model }, call);
}

/** Loads a language model, or connects to one, for repeated use. */
export async function loadGenerator(given: GeneratorOptions = {}): Promise<LoadedGenerator> {
  const [options, call] = parseOptions(GeneratorOptions, given);
  await using owned = new Owned();
  const generator = await openGenerator(() => startEngine(owned, options, call), options, call);
  const { handle, whileOpen } = closable(owned.move());
  return {
    ...handle,
    generate: (prompts, sampling) =>
      whileOpen(() => {
        if (!Array.isArray(prompts)) throw new InputError("generate takes a list of prompts.");
        return generator.generate(
          prompts.map((prompt) => parseText(prompt, "prompt")),
          sampling,
        );
      }),
  };
}

import type { z } from "zod";
import { InputError } from "../base/errors.js";
import type { Call } from "../base/progress.js";
import { fileEncoder } from "../shots/embeddings-file.js";
import { hashingEncoder } from "../shots/embeddings.js";
import type { Embeddable, ItemEncoder } from "../shots/types.js";
import type { EngineOptions } from "./engine.js";
import { name } from "./options.js";

export const encoderOptions = {
  encoder: name
    .optional()
    .describe("hashing, or a BERT or CLIP model; by default CLIP ViT-B/32 for image files, else MiniLM"),
  imageEncoder: name.optional().describe("ViT or CLIP model for the images, beside a text --encoder"),
  embeddings: name.optional().describe("File of {question_id, embedding} rows, in place of an encoder"),
};
export type EncoderOptions = z.output<z.ZodObject<typeof encoderOptions>>;

export interface EncoderUse {
  /** What will be embedded, or a part of it. It decides the default encoder. */
  items: readonly Embeddable[];
  /** Where a model's vectors are kept between runs. */
  cacheFolder?: string;
}

/** `encoder` may be the `name` of an encoder that was open before. A model runs on an engine of its own. */
export async function openItemEncoder(
  options: EncoderOptions & EngineOptions,
  _use: EncoderUse,
  call: Call,
): Promise<ItemEncoder & AsyncDisposable> {
  if (options.embeddings === undefined && options.encoder !== "hashing")
    throw new InputError("No model encoder is available.", "Use --encoder hashing, or --embeddings.");
  const encoder = options.embeddings === undefined ? hashingEncoder() : await fileEncoder(options.embeddings, call);
  return { ...encoder, [Symbol.asyncDispose]: () => Promise.resolve() };
}

import type { Call } from "../base/progress.js";
import { LanguageModel } from "../inference/language-model.js";
import { Checkpoint } from "../models/checkpoint.js";
import { FLOAT, requireMemory } from "../models/memory.js";
import { locateOutput, locateTokenTable } from "../models/model.js";
import type { ModelSource } from "../models/source.js";
import { storedValues } from "../models/weights.js";
import type { Precision } from "../tensor/linear.js";
import type { Storage } from "../tensor/storage.js";
import { type Alignment, meanLength, solveRealignment } from "./alignment.js";
import { chooseFeedback } from "./feedback-trial.js";
import type { Reasoner } from "./thinker.js";
import type { Feedback } from "./types.js";

export interface FeedbackOptions {
  latentFeedback: Feedback | "auto";
  /** The `auto` trial takes as many. */
  latentSteps: number;
  latentSpaceRealign: boolean;
}

export interface LatentModel extends Reasoner {
  /** A hash of the weights. */
  fingerprint: string;
}

export async function loadLatentModel(
  storage: Storage,
  source: ModelSource,
  options: FeedbackOptions & { precision: Precision; availableBytes: number },
  call: Call,
): Promise<LatentModel> {
  const { latentFeedback, latentSteps } = options;
  const language = await LanguageModel.load(storage, source, options, call);
  const { hiddenSize: width, vocabulary, embeddingScale = 1 } = source.architecture;
  await using checkpoint = await Checkpoint.open(source, call);
  const [table, outputMatrix] = [locateTokenTable(checkpoint), locateOutput(checkpoint)];
  // Spare rows past the tokenizer's last token were never trained.
  const rows = Math.min(language.tokenizer.size, vocabulary);
  const read = async ({ files, name }: typeof table): Promise<Float32Array> =>
    (await files.floats(name)).subarray(0, rows * width);

  const alignment: Alignment = { radius: (await meanLength(storedValues(table), rows, width)) * embeddingScale };
  // With tied embeddings the solution is the identity.
  if (options.latentSpaceRealign && latentFeedback !== "soft" && outputMatrix.name !== table.name) {
    const bytes = 2 * FLOAT * rows * width + 32 * width ** 2;
    requireMemory(language.spareBytes, [{ what: "realignment", bytes, remedy: "Leave out --latent-space-realign." }]);
    const matrices = { embeddings: await read(table), output: await read(outputMatrix), width };
    alignment.columns = await solveRealignment(storage.device, matrices, call);
  }
  const feedback =
    latentFeedback === "auto" ? await chooseFeedback({ language, alignment }, latentSteps, call) : latentFeedback;
  return { language, feedback, alignment, fingerprint: await checkpoint.fingerprint() };
}

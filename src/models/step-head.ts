// How a PRM on text is told from a language model and from a reward model.
import { InputError } from "../base/errors.js";
import type { Architecture } from "./architectures/architecture.js";
import type { Checkpoint } from "./checkpoint.js";
import { isQwenPrm } from "./own-code.js";

/** The last layer of transformers' token classifier, for a decoder. */
export const tokenHeadModule = ({ family }: Architecture): string => (family === "GPT2" ? "classifier" : "score");

/** As TRL saves a PRM: a decoder's token classifier with two labels. */
export function hasStepHead(checkpoint: Checkpoint): boolean {
  const { architecture } = checkpoint.source;
  const bias = architecture.encoder ? undefined : checkpoint.findExtra(`${tokenHeadModule(architecture)}.bias`);
  return bias?.files.entries.get(bias.name)!.shape[0] === 2;
}

export function refusePrm(checkpoint: Checkpoint): void {
  const { config, folder } = checkpoint.source;
  if (!hasStepHead(checkpoint) && !isQwenPrm(config)) return;
  const cause = "this is a process reward model, which only scores the steps of a solution";
  throw new InputError(cause, "Give it to `eval prm` as --model, or to `solve` as --prm.", { file: folder.name });
}

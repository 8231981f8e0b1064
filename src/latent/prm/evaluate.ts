import { InputError } from "../../base/errors.js";
import type { Call } from "../../base/progress.js";
import type { Storage } from "../../tensor/storage.js";
import { openPrm } from "./checkpoint.js";
import type { PrmArchitecture } from "./config.js";
import { readGenerator } from "./generator.js";
import { evaluateTrees, type PrmEvaluation } from "./metrics.js";
import { scoreTrees } from "./scoring.js";
import { readTrees, type Tree } from "./trees.js";

export interface EvalPrmResult extends PrmEvaluation {
  architecture: PrmArchitecture | "text";
  shuffledLabels: boolean;
  /** Left out, because the PRM was trained or validated on them. */
  seenQuestions: number;
}

/** Reads one question at a time, so a collection of any size fits. */
export async function evaluatePrm(
  storage: Storage,
  options: { model: string; data: string[]; seed: number; keep: readonly number[] },
  call: Call,
): Promise<EvalPrmResult> {
  const { model, config } = await openPrm(storage, options.model, call);
  await readGenerator(options.data, call, config.generator);

  const known = new Set([...config.trainQuestions, ...config.validationQuestions]);
  const seen = new Set<string>();
  async function* unseenTrees(): AsyncGenerator<Tree> {
    for await (const tree of readTrees(options.data, call)) {
      if (known.has(tree.key)) seen.add(tree.key);
      else yield tree;
    }
  }
  const evaluation = evaluateTrees(await scoreTrees(model, unseenTrees(), call), options.seed, options.keep);
  if (!evaluation) {
    const why = seen.size > 0 ? `, apart from the ${seen.size} that this PRM was trained or validated on` : "";
    throw new InputError(`no question has a labelled leaf${why}`, "Collect other questions to evaluate it on.", {
      file: options.data.join(", "),
    });
  }
  const architecture = model.predictors[0]?.network.name ?? "probe";
  return { architecture, shuffledLabels: config.shuffledLabels, seenQuestions: seen.size, ...evaluation };
}

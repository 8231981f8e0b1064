// Both ends of `collect latent --queue`. Workers grow the trees and the coordinator grades them, so no gold is sent.
import { z } from "zod";
import { count } from "../base/options.js";
import type { Call } from "../base/progress.js";
import type { Grader } from "../grading/answers.js";
import type { Problem } from "../grading/tasks.js";
import type { Remote } from "../jobs/queue/coordinator.js";
import { type Offer, received } from "../jobs/queue/protocol.js";
import { chooseModel, type WorkerConfig } from "../jobs/queue/worker-models.js";
import type { Handler } from "../jobs/queue/worker-session.js";
import { openSource } from "../models/source.js";
import { packAttempts, unpackAttempts } from "./attempts-payload.js";
import { attemptQuestion, type Collecting, labelQuestion, METHODS } from "./collect.js";
import { loadLatentModel } from "./latent-model.js";
import { answerOptions, thinkingOptions } from "./options.js";
import { CONSISTENCY_METRICS } from "./path-score.js";
import { PRUNING_STRATEGIES } from "./pruning.js";
import { checkShape } from "./shape.js";
import { FEEDBACKS, type LatentQuestion } from "./types.js";

export const LATENT_JOB = "collect latent";

/** How the coordinator sends a question, and labels the tree that comes back. */
export function questionCodec(
  settings: Collecting,
  hiddenSize: number,
  call: Call & { grader?: Grader },
): Pick<Remote<Problem, LatentQuestion>, "pack" | "unpack"> {
  return {
    pack: ({ question, kind }) => Promise.resolve({ question, kind }),
    unpack: (problem, output) =>
      labelQuestion(problem, unpackAttempts(output, hiddenSize, settings.latentSteps), settings, call),
  };
}

const LatentSettings = z.strictObject({
  ...thinkingOptions,
  ...answerOptions,
  // The coordinator settles it, so that all workers agree.
  latentFeedback: z.enum(FEEDBACKS),
  method: z.enum(METHODS),
  shape: z.union([
    z.object({ branching: z.array(count).length(3) }),
    z.object({ numPaths: count, numParentPaths: count }),
  ]),
  latentConsistencyMetric: z.enum(CONSISTENCY_METRICS),
  pruningStrategy: z.enum(PRUNING_STRATEGIES).nullable(),
  topkK: count,
  mergeThreshold: z.number().min(0).max(1).nullable(),
});
export const QueueItem = z.object({ question: z.string(), kind: z.enum(["number", "choice"]) });

export async function latentHandler(offer: Offer, config: WorkerConfig, call: Call): Promise<Handler> {
  const settings = received(LatentSettings, offer.settings, "a job");
  checkShape(settings.shape);
  const { model: name } = await chooseModel({ ...offer.model, onServer: false }, "model", config, call);
  const { storage, availableBytes } = await config.engine();
  const loading = { ...settings, precision: config.precision, availableBytes };
  const model = await loadLatentModel(storage, await openSource(name!, call), loading, call);
  return {
    lanes: 1,
    run: async ({ index, input }, inner) =>
      packAttempts(await attemptQuestion(model, { index, ...received(QueueItem, input, "an item") }, settings, inner)),
  };
}

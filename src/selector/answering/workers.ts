// What a worker does for `collect shot-beams` and `collect shots`.
import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { count } from "../../base/options.js";
import type { Owned } from "../../base/owned.js";
import type { Call } from "../../base/progress.js";
import { METRICS, POSTPROCESSORS } from "../../grading/vqa/metric.js";
import { type Offer, received } from "../../jobs/queue/protocol.js";
import { checkIdentity, chooseModel, type WorkerConfig } from "../../jobs/queue/worker-models.js";
import type { Handler } from "../../jobs/queue/worker-session.js";
import { BEAM_SCORERS, BEAMS_JOB, searchQuery } from "../beams.js";
import { VALIDATION_JOB } from "../evaluation/trials.js";
import { decodingOptions } from "../options.js";
import { unpackQuery } from "../query-payload.js";
import { askSequences } from "../rl-collect.js";
import { openAnswerer } from "./open.js";

const JobSettings = z.object({
  answering: z.object({ ...decodingOptions, maxNewTokens: count, hasImages: z.boolean(), scoresReplies: z.boolean() }),
  labels: z.array(z.string()).optional(),
  rule: z.object({ metric: z.enum(METRICS), postprocess: z.enum(POSTPROCESSORS) }),
  stage: z.unknown().optional(),
});
const Search = z.object({ shots: count.max(64), beamWidth: count, scorer: z.enum(BEAM_SCORERS) });

export async function shotsHandler(offer: Offer, config: WorkerConfig, call: Call, owned: Owned): Promise<Handler> {
  const { answering, stage, ...shared } = received(JobSettings, offer.settings, "a job");
  const search = offer.kind === BEAMS_JOB ? received(Search, stage, "a job") : undefined;
  const { hasImages, scoresReplies, ...decoding } = answering;
  const options = { ...config, ...decoding, ...(await chooseModel(offer.model, "model", config, call)) };
  const use = { hasLabels: shared.labels !== undefined, hasImages, wantsScores: scoresReplies, engine: config.engine };
  const { model } = await openAnswerer(owned, options, use, call);
  checkIdentity(offer.model, model.identity, "model");
  if (scoresReplies && !model.scoresReplies) {
    const cause = "The job needs the log-probabilities of a given reply, and this worker's server gives none.";
    throw new InputError(cause, "Serve the model as the coordinator's server does.");
  }
  return {
    lanes: model.concurrency,
    run(item, inner) {
      const { sequences, asking } = unpackQuery(item, shared);
      const scoresReplies = model.scoresReplies && offer.kind !== VALIDATION_JOB;
      if (!search) return askSequences(item.index, sequences, asking, model, inner, scoresReplies);
      return searchQuery({ index: item.index, pool: sequences[0]! }, asking, search, model, inner);
    },
  };
}

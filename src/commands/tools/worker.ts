import { z } from "zod";
import type { Call } from "../../base/progress.js";
import { RESPONSES_JOB } from "../../critic/collection-files.js";
import { QueueAddress } from "../../jobs/queue/address.js";
import type { OpenHandler } from "../../jobs/queue/open-handler.js";
import type { WorkCounts } from "../../jobs/queue/worker-session.js";
import { BEAMS_JOB } from "../../selector/beams.js";
import { VALIDATION_JOB } from "../../selector/evaluation/trials.js";
import { RL_JOB } from "../../selector/rl-collect.js";
import { LATENT_JOB, latentHandler } from "../../latent/queue-job.js";
import { responsesHandler } from "../../critic/collect-work.js";
import { shotsHandler } from "../../selector/answering/workers.js";
import { stepsHandler } from "../../steps/collect.js";
import { STEPS_JOB } from "../../steps/files.js";
import { engineOptions, endpointOptions, roleOptions } from "../shared/options.js";
import { model, parseOptions, under } from "../../base/options.js";
import { defineCommand } from "../shared/command.js";

export const WorkerOptions = z.strictObject({
  // Checked on opening instead, because a schema's refusal would quote its password.
  queue: z
    .custom<string>((value) => value !== undefined)
    .meta({ value: "url" })
    .describe("Redis server (redis://HOST:PORT) that the collect command was given"),
  ...roleOptions("model"),
  model: model
    .optional()
    .describe("Model to run: a folder, a hub name, or its name at --endpoint; by default the job's hub model"),
  ...roleOptions("teacher"),
  maxIdle: z.number().min(0).optional().describe("Seconds without a job after which the worker ends; never by default"),
  lease: z
    .number()
    .min(1)
    .max(3600)
    .default(30)
    .describe("Seconds without a heartbeat after which this worker's items go to others"),
  ...engineOptions,
  ...under("Device and memory", {
    precision: engineOptions.precision
      .unwrap()
      .optional()
      .describe("Only precision that the worker takes jobs in; any by default"),
  }),
  ...endpointOptions,
});
export type WorkerOptions = z.input<typeof WorkerOptions> & Call;

export type WorkerResult = WorkCounts;

/** A job picks one of these and gives it settings. It can make a worker do nothing else. */
const HANDLERS = new Map<string, OpenHandler>([
  [LATENT_JOB, latentHandler],
  [RESPONSES_JOB, responsesHandler],
  [STEPS_JOB, stepsHandler],
  [BEAMS_JOB, shotsHandler],
  [RL_JOB, shotsHandler],
  [VALIDATION_JOB, shotsHandler],
]);

/** Does the items of `collect` commands, until it is aborted or has had no job for `maxIdle` seconds. */
export async function worker(given: WorkerOptions): Promise<WorkerResult> {
  const [{ queue: url, lease, maxIdle = Infinity, ...own }, call] = parseOptions(WorkerOptions, given);
  const queue = new QueueAddress(url);
  const { workOnQueue } = await import("../../jobs/queue/worker.js");
  return workOnQueue(
    { queue, leaseMs: Math.round(1000 * lease), maxIdleMs: 1000 * maxIdle, handlers: HANDLERS, own },
    call,
  );
}

export const command = defineCommand({
  options: WorkerOptions,
  example: "--queue redis://localhost:6379 --model models/student",
  aliases: { model: ["student", "modelName", "vqaModel"], endpoint: ["studentEndpoint"] },
  run: worker,
  summary: ({ items, failed }) => `Items finished: ${items}. Failed: ${failed}.`,
});

// The job of `collect steps`, and both ends of its queue. Workers only write, so no gold is sent.
import { z } from "zod";
import { InputError } from "../base/errors.js";
import { percent } from "../base/numbers.js";
import { count } from "../base/options.js";
import { Owned } from "../base/owned.js";
import { type Call, warn } from "../base/progress.js";
import type { Problem } from "../grading/tasks.js";
import { failsEveryRequest } from "../inference/endpoints/errors.js";
import { conditionsOf, type Engine, type EngineOptions, noEngine, startEngine } from "../inference/engine.js";
import { type EndpointOptions, refuseAddress } from "../inference/open-model.js";
import { MANY_CUT } from "../inference/sample-responses.js";
import { JobFolder } from "../jobs/job-folder.js";
import { QueueAddress } from "../jobs/queue/address.js";
import { type Offer, received } from "../jobs/queue/protocol.js";
import { checkIdentity, chooseModel, offerModel, type WorkerConfig } from "../jobs/queue/worker-models.js";
import type { Handler } from "../jobs/queue/worker-session.js";
import { inShard, type JobOutcome, type Maker, ON_WORKERS, runJob } from "../jobs/runner.js";
import { QueueItem } from "../latent/queue-job.js";
import type { Question } from "../latent/thinker.js";
import { openSource } from "../models/source.js";
import { OutputFolder } from "../runs/output-folder.js";
import type { Settings } from "../runs/settings.js";
import { Attempts, attemptSteps } from "./attempts.js";
import { countSteps, readQuestions, STEP_FILES, STEP_SHARDS, type StepCounts, STEPS_JOB } from "./files.js";
import { writeQuestion, writeRows } from "./files.js";
import { openWriter, type Writer, Writing } from "./writers.js";

export const attemptOptions = {
  samples: count.max(4096).default(8).describe("Number of solutions to each question"),
  rollouts: z.int().min(0).max(4096).default(4).describe("Number of rollouts from each step; test questions need none"),
};
const JobSettings = Writing.extend(attemptOptions);
type JobSettings = z.output<typeof JobSettings>;

interface CollectionOptions extends JobSettings, EngineOptions, EndpointOptions {
  model?: string;
  endpoint?: string;
  data?: string;
  out: string;
  overwrite: boolean;
  shard?: string;
  queue?: string;
}

/** The counts describe all that the folder holds, also from earlier runs. */
export interface CollectStepsResult extends StepCounts, JobOutcome {
  out: string;
  /** Of this run, once the model was loaded. */
  seconds: number;
}

interface Work {
  maker: Maker<Problem, Attempts>;
  identity: string;
  conditions: Settings;
}

/** `shared` holds the options that a rerun must share. */
export async function runStepCollection(
  problems: readonly Problem[],
  options: CollectionOptions,
  { precision, ...shared }: Settings,
  call: Call,
): Promise<CollectStepsResult> {
  const queue = QueueAddress.optional(options.queue);
  const items = inShard(problems, options.shard);
  const isLocal = options.endpoint === undefined;
  const model = isLocal ? options.model : undefined;
  await using owned = new Owned();
  const { maker, identity, conditions } = await (queue
    ? queuedWork(queue, options, call)
    : workHere(owned, options, call));
  const home = owned.add(await OutputFolder.open(options.out, [options.data, model]));
  await home.refuseToReplaceInputs(STEP_FILES, [options.data]);
  const record = {
    kind: STEPS_JOB,
    settings: { model: identity, ...shared, ...(isLocal && { precision }) },
    conditions,
  };
  const asked = items.map(({ index, question, gold }) => [index, question, gold]);
  const claimed = owned.add(
    await JobFolder.claim(home, record, { ...options, results: STEP_FILES, items: asked }, call),
  );
  const out = claimed.folder;

  const started = performance.now();
  const save = async (problem: Problem, attempts: Attempts): Promise<void> => {
    await out.keepHold();
    await writeQuestion(out.path, { ...problem, model, stepUnit: options.stepUnit, ...attempts });
  };
  const finished = await readFinished(out.path, problems, call);
  const outcome = await runJob({ unit: "question", items, finished, maker, save }, call);
  await out.keepHold();
  await writeRows(out.path, call);
  const counts = await countSteps(out.path, call);
  await claimed.finish(() => STEP_SHARDS.guard(home.path, true, call));
  review(counts, options, call);
  return { out: options.out, ...counts, seconds: (performance.now() - started) / 1000, ...outcome };
}

/** Also checks that they are the same questions. That allows a rerun with more of them, which a hash would not. */
async function readFinished(folder: string, problems: readonly Problem[], call: Call): Promise<Set<number>> {
  const finished = new Set<number>();
  for await (const { index, question, gold } of readQuestions(folder, call)) {
    const problem = problems[index];
    if (problem && (problem.question !== question || problem.gold !== gold)) {
      const remedy = "Give the same data as before, choose another --out, or replace the results with --overwrite.";
      throw new InputError(`question ${index} was another one, or had another gold`, remedy, { file: folder });
    }
    finished.add(index);
  }
  return finished;
}

function review(counts: StepCounts, { shard, stepUnit }: CollectionOptions, call: Call): void {
  const { questions, mixedQuestions, solutions, truncatedSolutions, steps } = counts;
  if (questions === 0) return warn(call, `Shard ${shard} has none of the questions.`);
  if (mixedQuestions === 0)
    warn(call, "No question has both right and wrong solutions, so a PRM cannot learn to choose among them.");
  if (steps === solutions) warn(call, `Every solution is one ${stepUnit}. Change --step-unit or --instruction.`);
  if (truncatedSolutions > MANY_CUT * solutions)
    warn(call, `${percent(truncatedSolutions / solutions)} of the solutions were cut off. Raise --max-new-tokens.`);
}

async function attempt(writer: Writer, question: Question, settings: JobSettings, call: Call): Promise<Attempts> {
  await using session = writer.open(question, settings, call);
  return await attemptSteps(session, settings);
}

async function workHere(owned: Owned, options: CollectionOptions, call: Call): Promise<Work> {
  let engine: Engine | undefined;
  const writer = await openWriter(async () => (engine = await startEngine(owned, options, call)), options, call);
  return {
    identity: writer.identity,
    conditions: engine ? conditionsOf(engine) : {},
    maker: {
      concurrency: engine ? 1 : options.concurrency,
      isFatal: failsEveryRequest,
      run: (problem, inner) => attempt(writer, problem, options, inner),
    },
  };
}

async function queuedWork(queue: QueueAddress, options: CollectionOptions, call: Call): Promise<Work> {
  refuseAddress(options.model, "model");
  const model =
    options.model !== undefined && options.endpoint === undefined
      ? await offerModel(await openSource(options.model, call), call)
      : { identity: (await openWriter(noEngine, { ...options, rollouts: 0 }, call)).identity, onServer: true };
  return {
    identity: model.identity,
    conditions: model.onServer ? {} : ON_WORKERS,
    maker: {
      queue,
      folder: options.out,
      // Parsing leaves out every other option, and with those the addresses.
      offer: { kind: STEPS_JOB, model, precision: options.precision, settings: JobSettings.parse(options) },
      pack: ({ question, kind }) => Promise.resolve({ question, kind }),
      unpack: (_problem, output) => Promise.resolve(received(Attempts, output, "a result")),
    },
  };
}

export async function stepsHandler(offer: Offer, config: WorkerConfig, call: Call): Promise<Handler> {
  const settings = received(JobSettings, offer.settings, "a job");
  const { model, endpoint } = await chooseModel(offer.model, "model", config, call);
  const writer = await openWriter(config.engine, { ...config, model, endpoint, rollouts: settings.rollouts }, call);
  checkIdentity(offer.model, writer.identity, "model");
  return {
    lanes: offer.model.onServer ? config.concurrency : 1,
    run: ({ index, input }, inner) =>
      attempt(writer, { index, ...received(QueueItem, input, "an item") }, settings, inner),
  };
}

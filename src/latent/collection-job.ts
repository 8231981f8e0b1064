// Fills a folder with labelled trees, or goes on where an earlier run stopped.
import { join } from "node:path";
import { type InputError, RunError, withRemedy } from "../base/errors.js";
import { snakeKeys } from "../base/names.js";
import { Owned } from "../base/owned.js";
import { type Call, note, warn } from "../base/progress.js";
import { counted } from "../base/words.js";
import type { Grader } from "../grading/answers.js";
import type { Problem } from "../grading/tasks.js";
import { conditionsOf, type EngineOptions, startEngine } from "../inference/engine.js";
import { JobFolder } from "../jobs/job-folder.js";
import type { QueueAddress } from "../jobs/queue/address.js";
import { offerModel } from "../jobs/queue/worker-models.js";
import { inShard, type JobOutcome, type Maker, ON_WORKERS, runJob } from "../jobs/runner.js";
import { type ModelSource, openSource } from "../models/source.js";
import { OutputFolder } from "../runs/output-folder.js";
import { readJob } from "../runs/record.js";
import { firstChange, type Settings } from "../runs/settings.js";
import { attemptQuestion, type Collecting, labelQuestion } from "./collect.js";
import { writeIndex } from "./files/dataset-index.js";
import { COLLECTION_FILES, questionIndex, questionStamp } from "./files/names.js";
import { readCollection } from "./files/read.js";
import { finishedIndices, keepEditedBatches, writeBatch, writeQuestion } from "./files/write.js";
import { rolloutsOf } from "./labels.js";
import { type FeedbackOptions, type LatentModel, loadLatentModel } from "./latent-model.js";
import { promptModeFor } from "./prompts.js";
import { LATENT_JOB, questionCodec } from "./queue-job.js";
import { checkSameProblem, regradeQuestion } from "./regrade.js";
import {
  type CollectionStatistics,
  CollectionTally,
  statisticsWarnings,
  varianceRemark,
} from "./analysis/statistics.js";
import { type Feedback, FEEDBACKS, type LatentQuestion } from "./types.js";

interface CollectionOptions extends EngineOptions, FeedbackOptions {
  model: string;
  task: string;
  split: string;
  data?: string;
  out: string;
  overwrite: boolean;
  shard?: string;
}

interface CollectionJob {
  /** The batch's metadata records them all, so they must hold no secret. */
  options: CollectionOptions;
  settings: Collecting;
  /** The options that a rerun must share. */
  shared: Settings;
  problems: readonly Problem[];
  queue?: QueueAddress;
  grader?: Grader;
}

/** The figures describe all that the folder holds, also from earlier runs. */
export interface CollectLatentResult extends JobOutcome {
  out: string;
  questions: number;
  /** Nodes, over all the questions. */
  paths: number;
  /** The share of questions with both right and wrong leaves. */
  mixedLabelShare: number;
  /** Of this run, once the model was loaded. */
  seconds: number;
  statistics: CollectionStatistics;
}

/** A run with a lower token limit only tries the pipeline out, so it is not stopped for giving no answers. */
const ROOM_FOR_AN_ANSWER = 16;

export async function runCollection(job: CollectionJob, call: Call): Promise<CollectLatentResult> {
  const { options, problems, grader } = job;
  const items = inShard(problems, options.shard);
  const source = await openSource(options.model, call);

  await using owned = new Owned();
  const home = owned.add(await OutputFolder.open(options.out, [source.folder.path, source.base.path]));
  await home.refuseToReplaceInputs(COLLECTION_FILES, [options.data]);

  const { generateBs, shape, ...resolved } = job.settings;
  // Resolved values replace the given ones, so that options which mean the same can resume each other.
  const settings = {
    ...job.shared,
    grader: grader ? "own" : "built-in",
    ...{ branching: null, numPaths: null, numParentPaths: null, ...shape },
    ...resolved,
  };
  const wanted = { ...options, latentFeedback: await feedbackToAskFor(home, job, settings) };
  const { maker, fingerprint, latentFeedback, conditions } = await openMaker(
    owned,
    source,
    { ...job, options: wanted },
    call,
  );
  const chosen = { latentFeedback, promptMode: promptModeFor(latentFeedback, resolved.promptMode) };
  const record = {
    kind: LATENT_JOB,
    settings: { ...settings, model: fingerprint, ...chosen },
    conditions: { ...conditions, generateBs },
  };
  const asked = items.map(({ index, question, gold }) => [index, question, gold]);
  const claimed = owned.add(
    await JobFolder.claim(home, record, { ...options, results: COLLECTION_FILES, items: asked }, call),
  );
  const out = claimed.folder;

  const started = performance.now();
  const tally = await tallyFinished(out, problems, grader, call);
  const finished = await finishedIndices(out.path);
  let left = items.filter(({ index }) => !finished.has(index)).length;
  const outcome = await runJob(
    {
      unit: "question",
      items,
      finished,
      maker,
      async save({ index }, question) {
        await out.keepHold();
        await writeQuestion(out.path, index, question);
        // It stops only once, so that a rerun can go on.
        const wasFruitless = tally.isFruitless;
        tally.add(question);
        const mayStop = --left > 0 && !wasFruitless && resolved.maxNewTokens >= ROOM_FOR_AN_ANSWER;
        if (mayStop && tally.isFruitless) throw noAnswers(tally.result(), job.settings, latentFeedback);
      },
      detail() {
        const { mixedLabelShare, leafAccuracy } = tally.result();
        const [share, word] = mixedLabelShare === null ? [leafAccuracy ?? 0, "right"] : [mixedLabelShare, "mixed"];
        return `${Math.round(100 * share)}% ${word}`;
      },
    },
    call,
  );

  const statistics = tally.result();
  if (statistics.totalQuestions === 0)
    warn(call, `Shard ${options.shard} has none of the ${problems.length} questions.`);
  else {
    const { task, split, model } = options;
    // A threshold that was not used stays as it was given.
    const { mergeThreshold: _, ...used } = resolved;
    const config = snakeKeys({ ...options, ...used, ...shape, ...chosen }) as Settings;
    await writeBatch(out.path, { task, split, method: resolved.method, model, config }, call);
    await claimed.finish(() => keepEditedBatches(home.path, call));
    await writeIndex(home.path, call);
    for (const message of statisticsWarnings(statistics)) warn(call, message);
    const remark = varianceRemark(statistics, resolved.temperature);
    if (remark) note(call, remark);
  }
  return {
    out: options.out,
    questions: statistics.totalQuestions,
    paths: statistics.totalPaths,
    mixedLabelShare: statistics.mixedLabelShare ?? 0,
    seconds: (performance.now() - started) / 1000,
    ...outcome,
    statistics,
  };
}

function noAnswers(statistics: CollectionStatistics, settings: Collecting, feedback: Feedback): RunError {
  const hasThoughts = settings.method !== "baseline" && settings.latentSteps > 0;
  const changes = [
    ...(hasThoughts ? [feedback === "hidden" ? "--latent-feedback soft" : "a lower --noise-scale"] : []),
    ...(statistics.truncatedShare! > 0 ? ["more --max-new-tokens"] : []),
    "another --model",
  ];
  return new RunError(
    `No text of the first ${statistics.totalQuestions} questions holds an answer, so the collection has stopped.\n` +
      `  Start again with --overwrite and ${changes.join(" or ")}. To go on as it is, rerun without --overwrite.`,
  );
}

/** `auto` keeps to the feedback of the questions that it adds to, and needs no trial where there are no thoughts. */
async function feedbackToAskFor(
  home: OutputFolder,
  { options, settings: { method, latentSteps, promptMode } }: CollectionJob,
  asked: Settings,
): Promise<Feedback | "auto"> {
  if (method === "baseline" || latentSteps === 0) return "hidden";
  if (options.latentFeedback !== "auto" || options.overwrite) return options.latentFeedback;
  for (const folder of [home.next, home]) {
    const job = (await folder.list(COLLECTION_FILES)).length > 0 ? await readJob(folder.path) : undefined;
    const latentFeedback = FEEDBACKS.find((one) => one === job?.settings.latentFeedback);
    if (!job || !latentFeedback) continue;
    // An unfinished replacement is resumed only by its own options.
    const same = { model: job.settings.model, latentFeedback, promptMode: promptModeFor(latentFeedback, promptMode) };
    if (folder === home || !firstChange(job.settings, { ...asked, ...same })) return latentFeedback;
  }
  return "auto";
}

async function loadHere(
  owned: Owned,
  source: ModelSource,
  options: CollectionOptions,
  call: Call,
): Promise<{ model: LatentModel; conditions: Settings }> {
  const engine = await startEngine(owned, options, call);
  const { storage, availableBytes } = engine;
  const model = await loadLatentModel(storage, source, { ...options, availableBytes }, call);
  return { model, conditions: conditionsOf(engine) };
}

/** For a coordinator, which holds the model only as long as the trial takes. */
async function tryFeedback(source: ModelSource, options: CollectionOptions, call: Call): Promise<Feedback> {
  note(
    call,
    "Loading the model here to choose the feedback. With --latent-feedback hidden or soft, only workers load it.",
  );
  await using owned = new Owned();
  return (await loadHere(owned, source, options, call)).model.feedback;
}

/** Who grows the trees: the workers of a queue, or else this process. */
async function openMaker(
  owned: Owned,
  source: ModelSource,
  { options, settings, queue, grader }: CollectionJob,
  call: Call,
): Promise<{
  maker: Maker<Problem, LatentQuestion>;
  fingerprint: string;
  latentFeedback: Feedback;
  conditions: Settings;
}> {
  const grading = { ...call, grader };
  if (queue) {
    const { precision, latentSpaceRealign, out: folder } = options;
    const model = await offerModel(source, call);
    const latentFeedback =
      options.latentFeedback === "auto" ? await tryFeedback(source, options, call) : options.latentFeedback;
    const offer = { kind: LATENT_JOB, model, precision, settings: { ...settings, latentSpaceRealign, latentFeedback } };
    const maker = { queue, folder, offer, ...questionCodec(settings, source.architecture.hiddenSize, grading) };
    return { maker, fingerprint: model.identity, latentFeedback, conditions: ON_WORKERS };
  }
  const { model, conditions } = await loadHere(owned, source, options, call);
  const run = async (problem: Problem): Promise<LatentQuestion> =>
    labelQuestion(problem, await attemptQuestion(model, problem, settings, call), settings, grading);
  return { maker: { run }, fingerprint: model.fingerprint, latentFeedback: model.feedback, conditions };
}

/**
 * Also checks that they answer the same questions, which allows a rerun with more of them, as a hash would not.
 * Their texts are graded again, so that the folder's labels all follow one set of rules.
 */
async function tallyFinished(
  out: OutputFolder,
  problems: readonly Problem[],
  grader: Grader | undefined,
  call: Call,
): Promise<CollectionTally> {
  const tally = new CollectionTally();
  const names = await out.list(/^question_.*\.pt$/);
  const files = names.map((name) => join(out.path, name));
  const saved = new Map(names.map((name) => [`q_${questionIndex(name)}`, name]));
  const asked = new Map(problems.map((problem) => [`q_${problem.index}`, problem]));
  const onError = (_file: string, error: InputError): never => {
    throw withRemedy(error, "Remove this file, and the same command makes it again.");
  };
  let [changed, stateless] = [0, 0];
  for await (const stored of readCollection(files, { ...call, onError })) {
    const [problem, name] = [asked.get(stored.id), saved.get(stored.id)];
    if (problem) checkSameProblem(stored, problem, out.path);
    const fresh =
      name && (await regradeQuestion(stored, questionIndex(name)!, { ...call, gold: problem?.gold, grader }));
    if (fresh) {
      await out.keepHold();
      await writeQuestion(out.path, questionIndex(name)!, fresh, questionStamp(name));
      changed++;
    }
    if (rolloutsOf(stored).some(({ state }) => !state)) stateless++;
    tally.add(fresh || stored);
  }
  if (changed > 0) note(call, `Grading the stored answers again changed ${counted(changed, "question")}.`);
  if (stateless > 0) {
    const lacking = `The answers of ${counted(stateless, "stored question")} lack the states that a PRM ranks them by.`;
    note(call, `${lacking} To add them, collect again with --overwrite and --latent-feedback hidden.`);
  }
  return tally;
}

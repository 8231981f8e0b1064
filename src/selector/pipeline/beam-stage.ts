// The first stage: samples the queries, builds their pools, and searches each pool for its best example sequences.
import type { z } from "zod";
import { InputError } from "../../base/errors.js";
import { snakeKeys } from "../../base/names.js";
import { sum } from "../../base/numbers.js";
import { sharedSettings } from "../../base/options.js";
import { type Call, note, warn } from "../../base/progress.js";
import { inShard, type JobOutcome } from "../../jobs/runner.js";
import { refuseToReplaceInputs } from "../../runs/output-folder.js";
import type { Settings } from "../../runs/settings.js";
import { beamJob, type BeamQuery, type BeamScorer } from "../beams.js";
import { recordAnswering } from "../answering/record.js";
import { type BeamMeta, writeBeamFile } from "../files/beam-file.js";
import { beamFileIn, defaultSampler } from "../layout.js";
import { Selector } from "../model/selector.js";
import { bestExamples } from "../picks.js";
import { BeamStageOptions, withStageSizes } from "../options.js";
import { buildPool, sampleQueries, validationQueries } from "../pools.js";
import { type JobProgress, progressOf } from "../query-progress.js";
import { loadTask } from "../task/task.js";
import { learnAgreement } from "../training/first-stages.js";
import { RERANKER_DEFAULTS } from "../training/supervised.js";
import { untrainedConfig } from "../training/train.js";
import { type BeamRecord, type Embedding, PoolRule, RETRIEVED, type Sampler } from "../types.js";
import { Session, type SessionOptions } from "./session.js";

export type GivenBeamOptions = SessionOptions & z.output<typeof BeamStageOptions>;
export type BeamOptions = GivenBeamOptions & { sampleNum: number; beamWidth: number };

export interface CollectShotBeamsResult extends JobOutcome {
  /** Null after a dry run, and while other shards have work left. */
  file: string | null;
  queries: number;
  /** Those that this run had to make. */
  modelCalls: number;
  seconds: number;
}

export async function runBeamStage(
  parsed: GivenBeamOptions,
  given: { sampler?: Sampler },
  call: Call,
): Promise<CollectShotBeamsResult> {
  const options = withStageSizes({ ...parsed, sampler: given.sampler ?? (await defaultSampler(parsed, call)) });
  await using session = new Session(options, await loadTask(options, call), call);
  const plan = await planBeams(session, options);
  if (!options.dryRun) return await searchBeams(session, options, plan);
  return { file: null, queries: plan.drafts.length, modelCalls: plan.calls, seconds: 0, skipped: 0, failures: [] };
}

interface BeamPlan {
  file: string;
  settings: Settings;
  progress: JobProgress<BeamRecord>;
  /** With random pools. Every sampler's have the same size, and these need no encoder. */
  drafts: BeamQuery[];
  /** The items that the stages will be compared on. */
  validation: number[];
  calls: number;
}

const NO_EMBEDDING: Embedding = { joint: new Float32Array(0) };

/** Checks what can be checked without a model, and states the cost. */
export async function planBeams(session: Session, options: BeamOptions): Promise<BeamPlan> {
  const { task, call } = session;
  if (options.sampler === "ImgSimSampler" && task.textOnly) {
    throw new InputError("ImgSimSampler needs images.", "Give --images or --captions, or choose another --sampler.");
  }
  // Lever-Plus's samplers draw their queries from all of train, and validation gets what is left.
  const { sampler, shots, seed } = options;
  const reserved = new Set(sampler === RETRIEVED ? validationQueries(task.train, options.validationQueries, seed) : []);
  const sampled = sampleQueries(
    task.train.filter(({ index }) => !reserved.has(index)),
    options.sampleNum,
    seed,
  );
  const queries = sampled.filter(({ shownAnswer }) => shownAnswer.trim() !== "");
  if (queries.length === 0) {
    throw new InputError("No query has an answer.", "Give --train-ann-path, or --data with a column of answers.");
  }
  if (queries.length < sampled.length)
    warn(call, `Left out the ${sampled.length - queries.length} queries with no answer.`);
  const random = { ...PoolRule.parse(options), sampler: "RandSampler" as const };
  const drafts = queries.map((query): BeamQuery => {
    const pool = buildPool(query, NO_EMBEDDING, task.train, [], random, shots);
    const shortlist = sampler === RETRIEVED ? pool.slice(0, Math.max(shots, options.shortlist)) : undefined;
    return { index: query.index, pool, shortlist };
  });
  const used = queries.map(({ index }) => index);
  const validation = validationQueries(task.train, options.validationQueries, seed, used);
  const file = beamFileIn(session.out, options.sampler);
  await refuseToReplaceInputs([file], [options.data, options.trainQuesPath, options.trainAnnPath]);
  const progress = await progressOf<BeamRecord>(file, options);
  const settings = { data: task.contentSha256, ...sharedSettings(BeamStageOptions, options) };
  await progress.check(settings);
  await session.keepEncodingOf(progress);
  const { calls, indices } = await progress.waiting(beamJob(drafts, task, { ...options, scorer: "accuracy" }, {}));
  if (sampler === RETRIEVED) {
    const singles = sum(drafts.map(({ index, shortlist }) => (indices.has(index) ? 1 + shortlist!.length : 0)));
    note(call, "Answer agreement: no model calls.");
    session.noteCalls("Likelihood of single examples", singles, indices.size);
    session.noteCalls("Beam data", calls - singles, indices.size);
  } else session.noteCalls("Beam data", calls, indices.size);
  return { file, settings, progress, drafts, validation, calls };
}

export async function searchBeams(
  session: Session,
  options: BeamOptions,
  plan: BeamPlan,
): Promise<CollectShotBeamsResult> {
  const { task, call } = session;
  const { file, progress } = plan;
  const open = await session.model({ wantsScores: options.scorer !== "accuracy" });
  const scorer = chooseScorer(options.scorer, open.model.scoresReplies, call);
  const withAnswers = options.sampler === RETRIEVED;
  const embedded = options.sampler === "RandSampler" ? undefined : await session.embed({ withAnswers });
  const items = embedded ? await withPools(session, options, plan) : plan.drafts;
  const settings = {
    ...plan.settings,
    scorer,
    ...(scorer === "accuracy" && task.rule),
    ...(embedded && { encoder: embedded.encoder.identity }),
  };

  const started = performance.now();
  const outcome = await progress.run(beamJob(items, task, { ...options, scorer }, settings), open, call);
  const records: BeamRecord[] = [];
  for (const { index } of items) if (progress.has(index)) records.push((await progress.read(index))!);
  const { shots, beamWidth } = options;
  const origin = {
    ...PoolRule.parse(options),
    ...{ shots, beamWidth, scorer, validationQueries: options.validationQueries },
    ...(withAnswers && { shortlist: options.shortlist }),
    answering: await recordAnswering(session.options, open.model),
  };
  const names = { vqa_model: open.model.name, encoder: embedded?.encoder.name, train_sha256: task.trainSha256 };
  const meta = { ...(snakeKeys(origin) as BeamMeta), ...names };
  if (options.shard !== undefined) {
    const own = new Set(inShard(items, options.shard).map(({ index }) => index));
    await writeBeamFile(
      progress.shardFile,
      records.filter(({ queryId }) => own.has(queryId)),
      meta,
    );
  }
  const isDue = session.writesResult(file, items.length - records.length, items.length);
  if (isDue) await progress.writeResult(file, (path) => writeBeamFile(path, records, meta), call);
  const seconds = (performance.now() - started) / 1000;
  return { file: isDue ? file : null, queries: records.length, modelCalls: plan.calls, seconds, ...outcome };
}

/** The drafts with their sampler's pools. A retrieved pool's shortlist is what answer agreement ranks highest. */
async function withPools(
  session: Session,
  options: BeamOptions,
  { drafts, validation }: BeamPlan,
): Promise<BeamQuery[]> {
  const { task, call } = session;
  const { shots, seed } = options;
  const rule = PoolRule.parse(options);
  const { corpus, encoder } = await session.embed({ withAnswers: rule.sampler === RETRIEVED });
  const queries = drafts.map(({ index }) => corpus.query(index));
  const pools = await corpus.pools(queries, rule, shots, call);
  if (rule.sampler !== RETRIEVED) return drafts.map(({ index }, at) => ({ index, pool: pools[at]! }));

  const config = await untrainedConfig({ task, encoder, pool: rule, inputs: options }, shots, RERANKER_DEFAULTS.width);
  const selector = Selector.create((await session.engine()).storage, config, seed);
  await learnAgreement(selector, { corpus, asking: task, validation }, seed, call);
  const ranked = await bestExamples(
    selector,
    corpus,
    queries,
    { shots, count: Math.max(shots, options.shortlist) },
    call,
  );
  return drafts.map(({ index }, at) => ({ index, pool: pools[at]!, shortlist: ranked[at]!.map((pick) => pick.index) }));
}

function chooseScorer(given: BeamScorer | undefined, scoresReplies: boolean, call: Call): BeamScorer {
  if (scoresReplies || given === "accuracy") return given ?? "infoscore";
  const cause = "The model gives no log-probabilities of a given reply";
  if (given) throw new InputError(`${cause}, which infoscore needs.`, "Use --scorer accuracy, or serve it with vLLM.");
  warn(call, `${cause}, so the search ranks examples by accuracy.`);
  return "accuracy";
}

// Runs the stages in order, and skips those whose results are there.
import { errorMessage, InputError } from "../../base/errors.js";
import { flagName } from "../../base/names.js";
import { type Call, note, warn } from "../../base/progress.js";
import { exists } from "../../formats/files.js";
import { inShard, type JobOutcome } from "../../jobs/runner.js";
import { type Verdict, verdictLines } from "../evaluation/validation.js";
import { type BeamFile, beamSettings, largestPool, readBeamFile } from "../files/beam-file.js";
import { beamFileIn, defaultSampler, resultsFolder } from "../layout.js";
import { networkFor } from "../model/networks.js";
import { checkEncoder } from "../model/selector.js";
import { BeamStageOptions, withStageSizes } from "../options.js";
import { sampleQueries, validationQueries } from "../pools.js";
import { progressOf } from "../query-progress.js";
import { checkHoldOut, recallInputs, withBeamEncoder } from "../task/recorded-inputs.js";
import { loadTask, requireEvaluationFiles, type Task } from "../task/task.js";
import { checkBeams } from "../training/read-groups.js";
import { type BeamRecord, PoolRule, RETRIEVED } from "../types.js";
import { type BeamOptions, type GivenBeamOptions, planBeams, searchBeams } from "./beam-stage.js";
import { closingLines, type CollectedRl, RunLog } from "./log.js";
import { findProposer, mostProposals, proposalSettings, proposeAll, type Proposer } from "./proposal-stage.js";
import { collectRewards, planRewards, type RewardOptions } from "./reward-stage.js";
import { Session } from "./session.js";

interface PipelineOptions extends GivenBeamOptions, RewardOptions {
  beamData?: string;
  selector?: string;
}

/** The options that the caller gave, without defaults. */
type Given = Partial<Omit<PipelineOptions, "temperatures">>;

export interface CollectShotsResult extends JobOutcome {
  /** Null, as `rl` is, after a dry run and while other shards have work left. */
  file: string | null;
  log: string;
  beamFile: string;
  /** The folder of the selector that proposed. */
  selector: string;
  /** How its stages did. Null if they were not compared. */
  validation: Verdict | null;
  rl: CollectedRl | null;
  /** Those that this run had to make, with the beam data's and validation's. After a dry run it is an upper bound. */
  modelCalls: number;
  seconds: number;
}

interface EarlierWork {
  options: PipelineOptions & BeamOptions;
  beamFile: string;
  /** Whether the beam file that is there is to be made again. */
  isStale: boolean;
  /** Absent while the beam file has yet to be made. */
  found?: BeamFile;
  proposer: Proposer;
  pool: PoolRule;
}

export async function runPipeline(parsed: PipelineOptions, given: Given, outer: Call): Promise<CollectShotsResult> {
  const started = performance.now();
  const log = new RunLog(outer);
  const { call } = log;
  const task = await loadTask(parsed, call);
  if (parsed.strictEval) requireEvaluationFiles(task);
  const { options, beamFile, isStale, found, proposer, pool } = await findEarlierWork(parsed, given, task, call);
  const settings = proposalSettings(options);
  await using session = new Session(options, task, call);
  const rewardPlan = await planRewards(session, options, beamFile);
  const { file, progress } = rewardPlan;
  const names = { log: file.replace(/json$/, "log"), beamFile, selector: proposer.folder };

  const beamOptions = { ...options, overwrite: isStale };
  const beamPlan = found ? undefined : await planBeams(session, beamOptions);
  const earlier = found && chooseRecords(found.records, given.sampleNum, task, options, call);
  const drafts = earlier?.map(({ queryId }) => ({ index: queryId })) ?? beamPlan!.drafts;
  const fresh = inShard(drafts, options.shard).filter(({ index }) => !progress.has(index));
  const bound = fresh.length * mostProposals(settings);
  const comparisons = proposer.config ? 0 : mostComparisons(pool, options.shots);
  const used = found?.records.map(({ queryId }) => queryId);
  const { length } = beamPlan?.validation ?? validationQueries(task.train, options.validationQueries, pool.seed, used);
  if (comparisons > 0) session.noteCalls("Validation", comparisons * length, length, "at most ");
  if (options.dryRun || beamPlan) session.noteCalls("RL data", bound, fresh.length, "at most ");
  const beamCalls = beamPlan?.calls ?? 0;
  if (options.dryRun) {
    const modelCalls = beamCalls + comparisons * length + bound;
    return { file: null, ...names, validation: null, rl: null, skipped: 0, failures: [], modelCalls, seconds: 0 };
  }

  const open = await session.model({ wantsScores: true });
  if (!open.model.scoresReplies) {
    warn(call, "The model gives no log-probabilities of a given reply, so vqa_gt_prob will be null.");
  }
  // Before the beam search, so that an encoder that cannot be opened costs no model calls.
  await session.embed({
    withAnswers: [networkFor(pool), proposer.config?.network].includes("reranker"),
    check: (encoder) => proposer.config && checkEncoder(proposer.config, encoder, proposer.folder),
  });
  await log.start(names.log);
  try {
    if (beamPlan) await searchBeams(session, beamOptions, beamPlan);
    const { records } = found ?? (await readBeamFile(beamFile, call));
    const plan = { proposer, records, chosen: earlier ?? records, pool, settings };
    const proposals = await proposeAll(session, options, plan);
    const { rl, modelCalls, ...outcome } = await collectRewards(session, options, rewardPlan, proposals);
    const { validation } = proposals;
    await log.write(...verdictLines(validation), ...(rl ? closingLines(rl) : []));
    const seconds = (performance.now() - started) / 1000;
    const total = beamCalls + session.validationCalls + modelCalls;
    return { file: rl && file, ...names, validation, rl, modelCalls: total, seconds, ...outcome };
  } catch (error) {
    await log.write(`stopped: ${errorMessage(error)}`).catch(() => {}); // The first failure is the one to report.
    throw error;
  }
}

/** The prompts of a validation query: retrieval's, each stage's, and the best stage's in the other order. */
const mostComparisons = (pool: PoolRule, shots: number): number =>
  1 + (networkFor(pool) === "reranker" ? 3 : 1) + Number(shots > 1);

/** What the beam file and the selector were made with takes the place of the defaults. */
async function findEarlierWork(parsed: PipelineOptions, given: Given, task: Task, call: Call): Promise<EarlierWork> {
  const out = resultsFolder(parsed);
  // A beam file that does not name its sampler is Lever-Plus's.
  const sampler = given.sampler ?? (parsed.beamData === undefined ? await defaultSampler(parsed, call) : "RandSampler");
  const beamFile = parsed.beamData ?? beamFileIn(out, sampler);
  const isThere = parsed.beamData !== undefined || (await exists(beamFile));
  const stored = isThere ? await readBeamFile(beamFile, call) : undefined;
  if (stored) checkBeams(stored, task, beamFile);
  const origin = stored && beamOrigin(stored, given);
  const begun = origin ?? (await (await progressOf(beamFile, { dryRun: true })).storedSettings());
  const changes = Object.entries(begun ?? {}).flatMap(([key, value]: [string, unknown]) => {
    const wanted = key in BeamStageOptions.shape ? given[key as keyof Given] : undefined;
    return wanted === undefined || wanted === value ? [] : [{ key, value, wanted }];
  });
  // --overwrite is for the RL data, and for the earlier stages only if the caller asks for other ones.
  const isStale = parsed.overwrite && parsed.beamData === undefined && changes.length > 0;
  // Without it, another seed gives other proposals from the same pools.
  const conflict = isStale ? undefined : changes.find(({ key }) => key !== "seed");
  if (conflict) {
    const { key, value, wanted } = conflict;
    const cause = `it was made with another ${flagName(key)} (${JSON.stringify(value)}, now ${JSON.stringify(wanted)})`;
    const remedy =
      parsed.beamData === undefined
        ? "choose another --out, or make it again with --overwrite"
        : "or give other --beam-data";
    throw new InputError(cause, `Leave that option out, ${remedy}.`, { file: beamFile });
  }
  const found = isStale ? undefined : stored;
  if (found) note(call, `The queries and their pools come from ${beamFile}.`);
  const sampleNum = parsed.sampleNum ?? stored?.records.length;
  const asked = Object.fromEntries(changes.map(({ key, wanted }) => [key, wanted]));
  const inherited = withStageSizes({ ...parsed, sampler, sampleNum, ...origin, ...asked });
  const pool = PoolRule.parse({ ...inherited, ...(found && origin) });
  const earlier = await findProposer(out, inherited);
  const isOwn = parsed.overwrite && parsed.selector === undefined && parsed.beamData === undefined;
  const replaces = isOwn && (isStale || (!!earlier.config && earlier.config.pool.seed !== pool.seed));
  const proposer = replaces ? { folder: earlier.folder, replaces } : earlier;
  if (parsed.shard !== undefined && !(found && proposer.config)) {
    const remedy = "Run `collect shot-beams`, which takes --shard too, and then `train selector --beam-data`.";
    throw new InputError(
      `Shards share the beam data and the selector in ${proposer.folder}, which must be there first.`,
      remedy,
    );
  }
  if (proposer.config) checkHoldOut(proposer.folder, proposer.config, task.train, parsed);
  const { encoder, imageEncoder, embeddings } = earlier.config
    ? await recallInputs(earlier.folder, earlier.config, given)
    : withBeamEncoder(parsed, stored?.meta ?? {}, call);
  const options = { ...inherited, encoder, imageEncoder, embeddings };
  return { options, beamFile, isStale, found, proposer, pool };
}

function chooseRecords(
  records: BeamRecord[],
  sampleNum: number | undefined,
  task: Task,
  { seed, sampler, validationQueries: count }: PipelineOptions,
  call: Call,
): BeamRecord[] {
  if (sampleNum === undefined) return records;
  const reserved = sampler === RETRIEVED ? validationQueries(task.train, count, seed).length : 0;
  if (sampleNum > records.length && records.length < task.train.filter(({ heldOut }) => !heldOut).length - reserved) {
    warn(
      call,
      `The beam data has only ${records.length} queries. \`collect shot-beams --sample-num ${sampleNum}\` adds the rest.`,
    );
  }
  const items = records.map(({ queryId }) => task.train[queryId]!);
  const sampled = new Set(sampleQueries(items, sampleNum, seed).map(({ index }) => index));
  return records.filter(({ queryId }) => sampled.has(queryId));
}

/** The options that the beam file was made with, so that they need not be repeated. */
function beamOrigin({ meta, records }: BeamFile, given: Given): Partial<PipelineOptions> {
  return {
    ...(records[0]!.pool && !given.poolSize && { poolSize: largestPool(records) }),
    ...beamSettings(meta),
    shots: records[0]!.rows[0]!.length,
  };
}

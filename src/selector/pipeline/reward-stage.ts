// The third stage: the answering model answers with each candidate sequence, and the graded answers make the RL file.
import { RunError } from "../../base/errors.js";
import { snakeKeys } from "../../base/names.js";
import { percent, sum } from "../../base/numbers.js";
import { sharedSettings } from "../../base/options.js";
import { type Call, warn } from "../../base/progress.js";
import { inShard, type JobOutcome } from "../../jobs/runner.js";
import { refuseToReplaceInputs } from "../../runs/output-folder.js";
import type { Settings } from "../../runs/settings.js";
import type { AnsweringModel } from "../answering/answerer.js";
import { type RlMeta, type RlQuery, type RlSummary, summariseRl, timestamp, writeRlFile } from "../files/rl-file.js";
import { rlFileIn } from "../layout.js";
import { RewardStageOptions } from "../options.js";
import { type JobProgress, progressOf } from "../query-progress.js";
import { type AnsweredQuery, isGradable, type ProposedQuery, rlJob, toRlQuery, unanswered } from "../rl-collect.js";
import type { Task } from "../task/task.js";
import type { CollectedRl } from "./log.js";
import type { ProposalOptions, Proposals } from "./proposal-stage.js";
import type { Session, SessionOptions } from "./session.js";

export type RewardOptions = SessionOptions & ProposalOptions;

interface RewardPlan {
  file: string;
  settings: Settings;
  progress: JobProgress<AnsweredQuery>;
}

const MUCH_FALLBACK = 0.1;

/** Checks what can be checked without a model. */
export async function planRewards(session: Session, options: RewardOptions, beamFile: string): Promise<RewardPlan> {
  const { out, task } = session;
  const file = rlFileIn(out, options.sampler, options.suffix);
  await refuseToReplaceInputs([file], [beamFile, options.data, options.trainQuesPath, options.trainAnnPath]);
  const progress = await progressOf<AnsweredQuery>(file, options);
  const settings = {
    data: task.contentSha256,
    ...task.rule,
    ...sharedSettings(RewardStageOptions, options),
    temperatures: options.sampleProposals > 0 ? options.temperatures : [],
  };
  await progress.check(settings);
  await session.keepEncodingOf(progress);
  return { file, settings, progress };
}

/** `rl` is null while other shards have work left. */
export async function collectRewards(
  session: Session,
  options: RewardOptions,
  { file, settings, progress }: RewardPlan,
  { queries, selectorSha256, encoder }: Proposals,
): Promise<JobOutcome & { rl: CollectedRl | null; modelCalls: number }> {
  const { task, call } = session;
  const open = await session.model({ wantsScores: true });
  const gradable = queries.filter(({ index }) => isGradable(task, index, options.strictEval));
  const job = rlJob(gradable, task, { ...settings, selector: selectorSha256 });
  const { calls, indices } = await progress.waiting(job);
  session.noteCalls("RL data", calls, indices.size);
  const outcome = await progress.run(job, open, call);

  const missing = gradable.filter(({ index }) => !progress.has(index)).length;
  const isDue = session.writesResult(file, missing, gradable.length);
  const meta = { ...metaOf(options, task, open.model), encoder, selector_sha256: selectorSha256 };
  const gather = (own: ProposedQuery[]): Promise<GatheredRl> =>
    gatherRl(meta, own, progress, session, { ...options, encoding: open.model.generation?.encoding });
  if (options.shard !== undefined) {
    const own = await gather(inShard(queries, options.shard));
    await writeRlFile(progress.shardFile, own.meta, own.entries());
  }
  const rl = isDue ? await writeCollected(file, progress, await gather(queries), call) : null;
  return { rl, modelCalls: calls, ...outcome };
}

function metaOf(
  options: RewardOptions,
  task: Task,
  { name, generation }: Pick<AnsweringModel, "name" | "generation">,
): RlMeta {
  const used = generation && { ...generation, minNewTokens: 0, doSample: false };
  return {
    created_at: timestamp(),
    vqa_model: name,
    task_gen_args: snakeKeys(used ?? {}) as RlMeta["task_gen_args"],
    eval: task.evalFiles,
    strict_eval: options.strictEval,
    save_prompts: options.savePrompts,
    notes: options.notes,
    sampler: options.sampler,
    seed: options.seed,
    shots: options.shots,
    ...task.rule,
    train_sha256: task.trainSha256,
  };
}

interface GatheredRl {
  /** With the counts. */
  meta: RlMeta;
  summary: RlSummary;
  skipped: Pick<CollectedRl, "skippedQueries" | "skippedCandidates">;
  entries: () => AsyncIterable<RlQuery>;
}

/** Goes over the stored answers twice, since the counts come first in the file. */
async function gatherRl(
  meta: RlMeta,
  queries: ProposedQuery[],
  progress: JobProgress<AnsweredQuery>,
  { task, call }: Session,
  options: RewardOptions,
): Promise<GatheredRl> {
  async function* entries(): AsyncIterable<RlQuery> {
    for (const query of queries) {
      call.signal?.throwIfAborted();
      const entry = toRlQuery(query.index, (await progress.read(query.index)) ?? unanswered(query), task, options);
      if (entry.pointer_candidates.length > 0) yield entry;
    }
  }
  const summary = await summariseRl(entries());
  const { candidates, fallback } = summary;
  const skippedQueries = queries.length - summary.queries;
  const skippedCandidates = sum(queries.map(({ proposals }) => proposals.length)) - candidates;
  const counts = { queries: summary.queries, candidates, skippedQueries, skippedCandidates, fallback };
  const skipped = { skippedQueries, skippedCandidates };
  return { meta: { ...meta, counts: snakeKeys(counts) as RlMeta["counts"] }, summary, skipped, entries };
}

async function writeCollected(
  file: string,
  progress: JobProgress<AnsweredQuery>,
  { meta, summary, skipped, entries }: GatheredRl,
  call: Call,
): Promise<CollectedRl> {
  if (summary.accuracy === null) {
    throw new RunError(
      `No candidate could be graded, so ${file} was not written.\n  Check that the evaluation files hold the queries.`,
    );
  }
  await progress.writeResult(file, (path) => writeRlFile(path, meta, entries()), call);
  const { candidates, fallback } = summary;
  if (fallback > MUCH_FALLBACK * candidates) {
    warn(
      call,
      `${percent(fallback / candidates)} of the candidates were graded by the fallback rule, not by the metric.`,
    );
  }
  return { ...summary, ...skipped };
}

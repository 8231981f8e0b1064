// Compares selectors with the baselines, by the answering model's accuracy on held-out queries.
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { InputError } from "../../base/errors.js";
import { snakeKeys } from "../../base/names.js";
import { percent } from "../../base/numbers.js";
import { type Call, note, warn } from "../../base/progress.js";
import { exists, readJsonObject, writeJson } from "../../formats/files.js";
import { inShard } from "../../jobs/runner.js";
import { copyWhole } from "../../jobs/shards.js";
import type { Interval } from "../../stats/intervals.js";
import { missingModel, recallAnswering } from "../answering/record.js";
import { collectionFolder } from "../layout.js";
import { readSelectorConfig, type SelectorConfig } from "../model/config.js";
import { firstOrder } from "../model/networks.js";
import { checkEncoder, Selector } from "../model/selector.js";
import type { AnswererOptions } from "../options.js";
import { fallsBack } from "../picks.js";
import { Session, type SessionOptions } from "../pipeline/session.js";
import { sampleQueries, withoutCopies } from "../pools.js";
import { JobProgress } from "../query-progress.js";
import { checkHoldOut, recallInputs, type SelectorInputs, warnOfOtherItems } from "../task/recorded-inputs.js";
import { loadTask, refuseUnseenImages, type Task } from "../task/task.js";
import type { Item } from "../types.js";
import { copyOf, FEWEST_PAIRS, type MethodScore, scoreMethods } from "./scores.js";
import {
  evaluationJob,
  type Generations,
  mostTrials,
  planTrials,
  TRAIN_RETRIEVAL,
  type TrialQuery,
  UNTRAINED,
} from "./trials.js";
import { FALLBACK_NOTE } from "./validation.js";

const REPORT_VERSION = 2;

interface Options extends SessionOptions {
  /** Folders. */
  selector: string[];
  /** Without 0, since zero-shot is always there. By default those that the last selector was trained for. */
  shots?: number[];
  queries: number;
  baselineQueries: number;
}

export interface EvalSelectorResult {
  /** Holds this result. Null, with no `methods`, after a dry run and while other shards have work left. */
  file: string | null;
  metric: string;
  queries: number;
  methods: MethodScore[];
  /** Of the last selector at the first of `shots`, paired with retrieval over all of train. */
  leadOverRetrieval: { value: number; interval: Interval } | null;
  /** Those that this run had to make. After a dry run it is an upper bound. */
  modelCalls: number;
  failedCalls: number;
  seconds: number;
}

/** `given` are the options without defaults. The others come from the first selector. */
export async function evaluateSelectors(
  parsed: Options,
  given: Partial<SelectorInputs & AnswererOptions>,
  call: Call,
): Promise<EvalSelectorResult> {
  const folders = parsed.selector;
  const configs = await Promise.all(folders.map(readSelectorConfig));
  const recalled = await recallInputs(folders[0]!, configs[0]!, given, true);
  // By default the results go where `collect shots` put its own.
  const out = parsed.out ?? (await collectionFolder(configs[0]!.inputs.paths));
  const answering = configs.findLast((config) => config.answering)?.answering;
  const options = { ...parsed, ...recalled, ...recallAnswering(answering, given), out };
  const remedy = options.dryRun ? undefined : missingModel(answering, given);
  if (remedy) throw new InputError("The model that the selector learnt from is not at hand.", remedy);
  const asked = options.shots ?? [configs.at(-1)!.shots];
  const shots = asked.toSorted((a, b) => a - b);
  const small = configs.find(({ pool }) => pool.poolSize < (shots.at(-1) ?? 0));
  if (small)
    throw new InputError(
      `A selector's pool of ${small.pool.poolSize} cannot give ${shots.at(-1)} examples.`,
      "Lower --shots.",
    );
  const task = await loadTask(options, call);
  for (const [at, config] of configs.entries()) {
    checkHoldOut(folders[at]!, config, task.train, options);
    warnOfOtherItems(config, task.train, call);
  }
  const queries = heldOutQueries(task, options, call);
  refuseUnseenImages(queries);
  const withBaselines = sampleQueries(queries, options.baselineQueries, options.seed);
  await using session = new Session(options, task, call);
  const progress = await JobProgress.open<Generations>(join(session.out, "evaluation", "answers.progress"), options);
  // The stored generations are raw, so the metric may change. So may the selectors, the shots and the queries.
  const settings = { data: task.contentSha256 };
  await progress.check(settings);
  await session.keepEncodingOf(progress);
  const blank = {
    file: null,
    metric: task.rule.metric,
    queries: queries.length,
    methods: [],
    leadOverRetrieval: null,
    failedCalls: 0,
    seconds: 0,
  };
  if (options.dryRun) {
    const [own, others] = [inShard(queries, options.shard), new Set(withBaselines)];
    const modelCalls = mostTrials(
      own.length,
      own.filter((item) => others.has(item)).length,
      folders.length + 1,
      shots.length,
    );
    session.noteCalls("Evaluation", modelCalls, own.length, "at most ");
    return { ...blank, modelCalls };
  }

  const names = methodNames(folders, configs);
  const plan = { folders, configs, names, shots, withBaselines: new Set(withBaselines.map(({ index }) => index)) };
  const job = evaluationJob(await planQueries(session, plan, queries), task, settings);
  const { calls: modelCalls, indices } = await progress.waiting(job);
  session.noteCalls("Evaluation", modelCalls, indices.size);
  const open = await session.model({ wantsScores: false });
  const started = performance.now();
  await progress.run(job, open, call);
  const answered = [];
  for (const item of job.items) answered.push({ item, stored: await progress.read(item.index) });
  const missing = answered.filter(({ item, stored }) => job.callsLeft(item, stored) > 0).length;
  if (options.shard !== undefined && missing > 0) {
    note(call, `${missing} of ${queries.length} queries are not done. The shard that ends last gives the scores.`);
    return { ...blank, modelCalls, seconds: (performance.now() - started) / 1000 };
  }

  const scores = scoreMethods(answered, task, options.seed);
  if (queries.length < FEWEST_PAIRS) warn(call, `Fewer than ${FEWEST_PAIRS} queries cannot show a gain.`);
  const file = join(session.out, "evaluation", "scores.json");
  const last = scores.methods.find(({ method, shots }) => method === names.at(-1) && shots === asked[0]);
  const lead = last?.differences.find(({ baseline }) => baseline === TRAIN_RETRIEVAL);
  const leadOverRetrieval = lead ? { value: lead.difference, interval: lead.interval } : null;
  if (last) warnIfCopyingWins(scores.methods, last, call);
  const result = {
    ...blank,
    file,
    ...scores,
    leadOverRetrieval,
    modelCalls,
    seconds: (performance.now() - started) / 1000,
  };
  const about = { model: open.model.name, ...open.model.generation, postprocess: task.rule.postprocess };
  const report = { formatVersion: REPORT_VERSION, ...about, selectors: folders, seed: options.seed, ...result };
  if (!options.overwrite) await keepOtherScores(file, result.methods, call);
  await writeJson(file, snakeKeys(report));
  return result;
}

function warnIfCopyingWins(methods: readonly MethodScore[], { method, accuracy }: MethodScore, call: Call): void {
  const copies = methods.filter((row) => [TRAIN_RETRIEVAL, method].map(copyOf).includes(row.method));
  const best = copies.reduce((a, b) => (b.accuracy! > a.accuracy! ? b : a));
  if (accuracy === null || best.accuracy! <= accuracy) return;
  const scores = `scores ${percent(best.accuracy!)} (${best.method}), and the model with the selector ${percent(accuracy)}`;
  warn(call, `The best example's own answer, with no model, ${scores}. You may not need this model.`);
}

/** A rerun may well have other selectors, shots or queries. It is not refused, but the earlier scores are kept. */
async function keepOtherScores(file: string, methods: MethodScore[], call: Call): Promise<void> {
  if (!(await exists(file))) return;
  const earlier = await readJsonObject(file).catch(() => undefined);
  if (isDeepStrictEqual(earlier?.methods, JSON.parse(JSON.stringify(snakeKeys(methods))))) return;
  for (let number = 1; ; number++) {
    const copy = file.replace(/json$/, `${number}.json`);
    if (await exists(copy)) continue;
    await copyWhole(file, copy);
    return note(call, `The earlier scores are now in ${copy}.`);
  }
}

function heldOutQueries({ train, val = [] }: Task, { queries, seed }: Options, call: Call): Item[] {
  const answered = val.filter(({ answers }) => answers.length > 0);
  const unseen = withoutCopies(answered, train);
  const copies = `${answered.length - unseen.length} of the ${answered.length} held-out items are training items too`;
  if (unseen.length > 0) {
    if (unseen.length < answered.length)
      note(call, `${copies}. A selector may have learnt from them, so they are left out.`);
    return sampleQueries(unseen, queries, seed);
  }
  const remedy = "Give --val-ques-path with --val-ann-path, or --eval-data. With one split, collect with --hold-out.";
  throw new InputError(answered.length > 0 ? `${copies}.` : "There are no held-out items with answers.", remedy);
}

/** A selector goes by its stage, and by its folder too where that is not enough. */
function methodNames(folders: readonly string[], configs: readonly SelectorConfig[]): string[] {
  return configs.map(({ stage }, at) => {
    const isOnly = stage !== UNTRAINED && configs.filter((config) => config.stage === stage).length === 1;
    return isOnly ? stage : `${stage} (${folders[at]})`;
  });
}

interface QueryPlan {
  folders: readonly string[];
  configs: readonly SelectorConfig[];
  names: readonly string[];
  shots: readonly number[];
  withBaselines: ReadonlySet<number>;
}

async function planQueries(
  session: Session,
  { folders, configs, names, ...plan }: QueryPlan,
  others: readonly Item[],
): Promise<TrialQuery[]> {
  const { call, options } = session;
  const { corpus, queries } = await session.embed({
    others,
    withAnswers: configs.some(({ network }) => network === "reranker"),
    check: (encoder) => configs.forEach((config, at) => checkEncoder(config, encoder, folders[at]!)),
  });
  const { storage } = await session.engine();
  const first = configs[0]!;
  const untrained = { ...first, order: firstOrder(first.network), validation: undefined };
  const selectors = [{ method: UNTRAINED, selector: Selector.create(storage, untrained, options.seed) }];
  for (const [at, folder] of folders.entries()) {
    if (fallsBack(configs[at]!)) note(call, `${folder}: ${FALLBACK_NOTE}`);
    selectors.push({ method: names[at]!, selector: await Selector.load(storage, folder) });
  }
  return await planTrials(queries, corpus, { ...plan, selectors, seed: options.seed }, call);
}

// From a beam file or an RL file to a saved selector: opens the data, claims the folder, and runs the trainers.
import { createHash } from "node:crypto";
import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { largest } from "../../base/numbers.js";
import { Owned } from "../../base/owned.js";
import { type Call, note, warn } from "../../base/progress.js";
import { METRICS } from "../../grading/vqa/metric.js";
import { type Engine, type EngineOptions, smallModelEngine, startEngine } from "../../inference/engine.js";
import { requireMemory } from "../../models/memory.js";
import { checkPhases } from "../../runs/earlier-results.js";
import { OutputFolder } from "../../runs/output-folder.js";
import { RL_FOLDERS, SELECTOR_FILES } from "../../runs/stored-names.js";
import { claimRun } from "../../training/claim-run.js";
import type { RunFolder, RunSettings } from "../../training/run-folder.js";
import type { Permission } from "../../runs/claim.js";
import { type Answering, missingModel, namesModel, recallAnswering } from "../answering/record.js";
import { openItemEncoder } from "../embeddings/open.js";
import { keepBestStage, type Verdict, verdictOf } from "../evaluation/validation.js";
import { beamAnswering, beamSettings, largestPool, readBeamFile } from "../files/beam-file.js";
import { readRlFile, type RlMeta } from "../files/rl-file.js";
import { cacheFolderFor, proposerOf } from "../layout.js";
import { readSelectorConfig, type SelectorConfig } from "../model/config.js";
import { describeChange, fingerprintItems } from "../model/fingerprint.js";
import { firstOrder, networkFor, trainingNeeds } from "../model/networks.js";
import { Selector } from "../model/selector.js";
import { type AnswererOptions, VALIDATION_QUERIES } from "../options.js";
import { Session } from "../pipeline/session.js";
import { validationQueries, withBeamMembers } from "../pools.js";
import { Corpus } from "../retrieval/corpus.js";
import {
  checkHoldOut,
  recallInputs,
  recordInputs,
  type SelectorInputs,
  warnOfOtherItems,
  withBeamEncoder,
} from "../task/recorded-inputs.js";
import { checkSameTrain, loadTask, type Task } from "../task/task.js";
import { type BeamRecord, type ItemEncoder, type PoolRule, SAMPLERS } from "../types.js";
import { holdOutQueries } from "./groups.js";
import { type RlResult, trainRl } from "./phases.js";
import { checkBeams, type GroupRule, readGroups, type Skipped } from "./read-groups.js";
import { RERANKER_RL_DEFAULTS, RL_DEFAULTS, type RlSettings } from "./reinforce.js";
import { learnAgreement, learnLikelihood } from "./first-stages.js";
import {
  labelBeams,
  supervisedDefaults,
  type SupervisedResult,
  type SupervisedSettings,
  trainSupervised,
} from "./supervised.js";

const RESULTS = new RegExp(`${SELECTOR_FILES.source}|${RL_FOLDERS.source}|\\.safetensors$`);

export type TrainSelectorResult = {
  out: string;
  /** How the stages did with the answering model, and which was kept. Null if they were not compared. */
  validation: Verdict | null;
} & (({ stage: "supervised" } & SupervisedResult) | ({ stage: "rl"; skipped: Skipped } & RlResult));

/** Where and on what a run trains. None of it decides the result. */
interface RunOptions extends Omit<EngineOptions, "precision">, Permission {
  out: string;
  saveEvery?: number;
  /** The files that the run reads, and must not replace. */
  beamData?: string;
  rlData?: string;
  data?: string;
  embeddings?: string;
}

/** Claims --out for `work`, unless the same run has finished there. */
async function inRun(
  { storage: { device } }: Engine,
  options: RunOptions,
  settings: RunSettings,
  reads: string[],
  call: Call,
  work: (run: RunFolder) => Promise<TrainSelectorResult>,
): Promise<TrainSelectorResult> {
  await using out = await OutputFolder.open(options.out, reads);
  const conditions = { device: device.name, threads: device.threads };
  const inputs = [...reads, options.beamData, options.rlData, options.data, options.embeddings];
  const run = await claimRun(out, { record: { settings, conditions }, results: RESULTS, inputs }, options, call);
  const finished = run.finishedResult<TrainSelectorResult>(options.out, call);
  if (finished) return { ...finished, validation: finished.validation ?? null };
  if (!run.earlier) {
    await checkPhases(out);
    await run.start();
  }
  const result = await work(run);
  await run.finish(result);
  return result;
}

/** The options of `train selector`, and those of them that the caller gave, without defaults. */
type TrainOptions = RunOptions & SelectorInputs & AnswererOptions & { seed: number; validationQueries?: number };
type Given = Partial<SelectorInputs & AnswererOptions & PoolRule>;

/** All that supervised training reads. `inputs` are the options that opened the items and the encoder. */
interface BeamDataset {
  records: readonly BeamRecord[];
  task: Task;
  corpus: Corpus;
  encoder: ItemEncoder;
  pool: PoolRule;
  inputs: SelectorInputs;
  answering?: Answering;
  validationQueries: number;
  /** With the answering model. Without it the stages are not compared. */
  session?: Session;
}

/** The model that the caller names, or else the recorded one. Undefined if there is none, or it is out of reach. */
function validatingSession(
  owned: Owned,
  record: Answering | undefined,
  { options, given, task }: { options: TrainOptions; given: Given; task: Task },
  call: Call,
): Session | undefined {
  if (options.validationQueries === 0 || !(record ?? namesModel(given))) return undefined;
  const remedy = missingModel(record, given);
  if (remedy) return void warn(call, `Without the answering model, no new stage is compared with retrieval. ${remedy}`);
  const recalled = { ...options, ...recallAnswering(record, given), overwrite: false, dryRun: false };
  return owned.add(new Session(recalled, task, call));
}

/** The pool rule is what the caller gave, or else the beam file's. `chosen` are the settings that the caller gave. */
export async function trainFromBeamFile(
  file: string,
  chosen: Partial<SupervisedSettings>,
  options: TrainOptions & Omit<PoolRule, "sampler">,
  given: Given,
  call: Call,
): Promise<TrainSelectorResult> {
  const { meta, records } = await readBeamFile(file, call);
  const task = await loadTask(options, call);
  checkBeams({ meta, records }, task, file);

  const origin = beamSettings(meta);
  const pool = {
    // A beam file that does not name its sampler is Lever-Plus's.
    sampler: given.sampler ?? origin.sampler ?? "RandSampler",
    poolSize: given.poolSize ?? origin.poolSize ?? largestPool(records) ?? options.poolSize,
    allowSameImage: given.allowSameImage ?? origin.allowSameImage ?? options.allowSameImage,
    seed: origin.seed ?? options.seed,
  };
  const inputs = { ...withBeamEncoder(options, meta, call), cacheFolder: cacheFolderFor(file, options.out) };
  await using owned = new Owned();
  const encoder = owned.add(await openItemEncoder(inputs, { ...inputs, items: task.train }, call));
  const { storage } = await startEngine(owned, smallModelEngine(options), {});
  const withAnswers = networkFor(pool) === "reranker";
  const corpus = await Corpus.open(storage, { train: task.train, encoder, withAnswers }, call);
  const answering = beamAnswering(meta);
  const validationQueries = options.validationQueries ?? origin.validationQueries ?? VALIDATION_QUERIES;
  const session = validatingSession(owned, answering, { options: { ...inputs, validationQueries }, given, task }, call);
  const dataset = { records, task, corpus, encoder, pool, inputs, answering, validationQueries, session };
  return await trainOnBeams(dataset, { ...supervisedDefaults(pool), ...chosen }, options, call);
}

/** The pool of a record that has none is built anew, and the beams' members take the places of its last others. */
export async function withPools(
  records: readonly BeamRecord[],
  corpus: Corpus,
  rule: PoolRule,
  call: Call,
): Promise<(BeamRecord & { pool: number[] })[]> {
  const bare = records.filter(({ pool }) => !pool);
  const queries = bare.map(({ queryId }) => corpus.query(queryId));
  const built = await corpus.pools(queries, rule, bare[0]?.rows[0]!.length ?? 1, call);
  const pools = new Map(bare.map((record, at) => [record, withBeamMembers(built[at]!, record)]));
  return records.map((record) => ({ ...record, pool: record.pool ?? pools.get(record)! }));
}

export async function untrainedConfig(
  { task, encoder, pool, inputs }: Pick<BeamDataset, "task" | "encoder" | "pool" | "inputs">,
  shots: number,
  width: number,
): Promise<Omit<SelectorConfig, "stage">> {
  const network = networkFor(pool);
  return {
    network,
    order: firstOrder(network),
    embeddingWidth: encoder.width,
    width,
    encoder: { name: encoder.name, identity: encoder.identity },
    pool,
    shots,
    items: fingerprintItems(task.train),
    inputs: await recordInputs(inputs, encoder),
  };
}

export async function trainOnBeams(
  dataset: BeamDataset,
  settings: SupervisedSettings,
  options: RunOptions,
  call: Call,
): Promise<TrainSelectorResult> {
  const { task, corpus, encoder, pool, answering, session } = dataset;
  const records = await withPools(dataset.records, corpus, pool, call);
  const config = { ...(await untrainedConfig(dataset, records[0]!.rows[0]!.length, settings.width)), answering };
  const queries = records.map((record) => labelBeams(record, config.order));
  const used = records.map(({ queryId }) => queryId);
  const validation = validationQueries(task.train, dataset.validationQueries, pool.seed, used);
  await using owned = new Owned();
  const engine = await startEngine(owned, smallModelEngine(options), call, true);
  const { storage } = engine;
  const members = settings.batchSize * largest(queries.map((query) => query.pool.length));
  requireMemory(engine.availableBytes, trainingNeeds(config, members, "Lower --batch-size."));

  // Stored runs hold the hash of these keys.
  const stored = queries.map(({ queryId, pool, sequences }) => ({ queryId, pool, pointers: sequences }));
  const beamData = createHash("sha256").update(JSON.stringify(stored)).digest("hex");
  const { seed } = settings;
  const data = {
    beamData,
    data: config.items,
    encoder: encoder.identity,
    validationQueries: dataset.validationQueries,
  };
  return await inRun(engine, options, { ...settings, ...pool, seed, ...data }, [], call, async (run) => {
    const selector = Selector.create(storage, config, seed);
    const stages: Selector[] = [];
    if (config.network === "reranker") {
      await learnAgreement(selector, { corpus, asking: task, validation }, seed, call);
      stages.push(selector.copy(storage));
      await learnLikelihood(selector, { corpus, records }, seed, call);
      stages.push(selector.copy(storage));
    }
    const training = { ...settings, saveEvery: options.saveEvery };
    const result = await trainSupervised(storage, selector, { queries, corpus }, training, run, call);
    if (session && validation.length === 0 && dataset.validationQueries > 0)
      warn(call, "No training item is left for validation, so the selector is not compared with retrieval.");
    const trial = { stages: [...stages, selector], queries: validation, triesOrder: true, afresh: options.overwrite };
    const kept = session && validation.length > 0 ? await keepBestStage(session, corpus, trial) : selector;
    await kept.publish(run.folder);
    return { out: options.out, stage: "supervised", ...result, validation: verdictOf(kept.config) };
  });
}

export type RewardTrainingSettings = Partial<RlSettings> & GroupRule & { maxPool: number };

/** `given` are the options without defaults. The others that name the items come from the starting selector. */
export async function trainFromRlFile(
  file: string,
  chosen: RewardTrainingSettings,
  options: TrainOptions & { selector?: string },
  given: Given,
  call: Call,
): Promise<TrainSelectorResult> {
  const rl = await readRlFile(file, call);
  const folder = options.selector ?? (await defaultStart(file, rl.meta, call));
  const config = await readSelectorConfig(folder);
  const settings = { ...RL_DEFAULTS, ...(config.network === "reranker" && RERANKER_RL_DEFAULTS), ...chosen };
  if (options.selector === undefined && (rl.meta.selector_sha256 ?? config.weightsSha256) !== config.weightsSha256)
    warn(call, `Another selector proposed the candidates in ${file}. Name it with --selector to start from it.`);
  const recalled = await recallInputs(folder, config, given, true);
  const inputs = { ...recalled, cacheFolder: recalled.cacheFolder ?? cacheFolderFor(file, options.out) };
  const task = await loadTask(inputs, call);
  checkSameTrain(rl.meta, task, file);
  checkHoldOut(folder, config, task.train, inputs);
  warnOfOtherItems(config, task.train, call);
  const { groups, skipped, sha256 } = await readGroups(file, rl, task.train, settings, call);

  await using owned = new Owned();
  const engine = await startEngine(owned, smallModelEngine(options), call, true);
  const wholePool = Math.min(settings.maxPool, task.train.length - 1);
  if (wholePool < task.train.length - 1 && groups.some(({ pool }) => !pool))
    note(call, `${file} has no pools. Each query is set against ${wholePool} of the training items (--max-pool).`);
  const members = largest(groups.map(({ pool }) => pool?.length ?? wholePool));
  requireMemory(engine.availableBytes, trainingNeeds(config, members, "Lower --max-pool."));

  const encoder = owned.add(await openItemEncoder({ ...options, ...inputs }, { ...inputs, items: task.train }, call));
  const start = await Selector.load(engine.storage, folder, encoder);
  const withAnswers = config.network === "reranker";
  const corpus = await Corpus.open(engine.storage, { train: task.train, encoder, withAnswers }, call);
  const items = fingerprintItems(task.train);
  const sampler = SAMPLERS.find((known) => known === rl.meta.sampler) ?? config.pool.sampler;
  const shots = z.int().positive().catch(config.shots).parse(rl.meta.shots);
  // `eval selector` then grades as the rewards were graded.
  const rule = {
    metric: given.metric ?? METRICS.find((known) => known === rl.meta.metric) ?? inputs.metric,
    postprocess: given.postprocess ?? rl.meta.postprocess ?? inputs.postprocess,
  };
  const recorded = await recordInputs({ ...inputs, ...rule }, encoder);
  start.config = { ...start.config, items, shots, inputs: recorded, pool: { ...config.pool, sampler } };

  // The start was compared on these, and a query that RL learns from is of no more use for that.
  const learnt = new Set(groups.map(({ queryId }) => queryId));
  const reserved = describeChange(config.items, task.train) ? [] : (config.validation?.queries ?? []);
  const unused = reserved.filter((index) => !learnt.has(index) && task.train[index]?.answers.length);
  const wanted = options.validationQueries ?? config.validation?.queries.length ?? 0;
  // Where none of them is left, others take their place, or RL would undo the fallback to retrieval unseen.
  const mustCompare = config.validation !== undefined && wanted > 0;
  const validation =
    mustCompare && unused.length === 0
      ? validationQueries(task.train, wanted, config.pool.seed, [...learnt])
      : unused.slice(0, wanted);
  if (mustCompare && validation.length === 0)
    warn(
      call,
      "No training item is left for validation, so the starting selector is kept. Give --validation-queries 0 to keep the last stage.",
    );
  const validating = {
    options: { ...options, ...inputs },
    given,
    task: { ...task, rule: { metric: rule.metric ?? task.rule.metric, postprocess: rule.postprocess } },
  };
  const session = validation.length > 0 ? validatingSession(owned, config.answering, validating, call) : undefined;

  const record = { ...settings, selector: start.sha256, rlData: sha256, data: items };
  return await inRun(engine, options, record, [folder], call, async (run) => {
    const { validationShare, maxPool, seed } = settings;
    const data = { ...holdOutQueries(groups, validationShare, seed), corpus, order: config.order, maxPool, seed };
    const training = { ...settings, saveEvery: options.saveEvery };
    const { stages, ...result } = await trainRl(engine.storage, start, data, training, run, call);
    const trial = { stages: [start, ...stages], queries: validation, triesOrder: false, afresh: options.overwrite };
    // A stage that could not be compared does not take the place of one that was.
    const unchecked = mustCompare ? start : stages.at(-1)!;
    const kept = session ? await keepBestStage(session, corpus, trial) : unchecked;
    await kept.publish(run.folder);
    return { out: options.out, stage: "rl", ...result, skipped, validation: verdictOf(kept.config) };
  });
}

async function defaultStart(rlFile: string, meta: RlMeta, call: Call): Promise<string> {
  const folder = await proposerOf(rlFile, meta);
  if (folder === undefined) {
    const remedy = "Give the folder that `train selector --beam-data` or `collect shots` wrote.";
    throw new InputError("--rl-data needs a --selector to start from.", remedy);
  }
  note(call, `Starting from the selector in ${folder}.`);
  return folder;
}

// A PRM's training run, from the collections to the checkpoint and its test.
import { Owned } from "../../base/owned.js";
import { type Call, note } from "../../base/progress.js";
import { conditionsOf, type EngineOptions, smallModelEngine, startEngine } from "../../inference/engine.js";
import { OutputFolder } from "../../runs/output-folder.js";
import type { Settings } from "../../runs/settings.js";
import type { Labelled } from "../../stats/auc.js";
import type { Storage } from "../../tensor/storage.js";
import type { RunFolder } from "../../training/run-folder.js";
import { claimRun } from "../../training/claim-run.js";
import { type LoopSettings, train } from "../../training/loop.js";
import type { Permission } from "../../runs/claim.js";
import { initialValues } from "../../training/weights.js";
import { savePrm } from "./checkpoint.js";
import type { PrmArchitecture } from "./config.js";
import { fitStateProbes } from "./fit-probes.js";
import { readGenerator } from "./generator.js";
import { type Reading, standardisation } from "./inputs.js";
import { evaluateTrees, type PrmEvaluation } from "./metrics.js";
import { buildModel, type PrmModel, type Stage, stagesOf } from "./model.js";
import { type BackboneTuning, newBackbone } from "./new-backbone.js";
import { scoreTrees } from "./scoring.js";
import { fingerprint, mixedKeys, type Split } from "./split.js";
import { FIT_STEPS, scoreState } from "./state-probe.js";
import { PrmTrainer, type PrmTraining, rankingScore } from "./trainer.js";
import { type DataSettings, prepareData } from "./training-data.js";
import { keysOf, leavesOf, nodesOf, type Tree } from "./trees.js";

export const HEADS = 4;
/** By default an evaluation comes once an epoch, but within these numbers of steps. */
const [LEAST_EVAL_STEPS, MOST_EVAL_STEPS] = [20, 200];
const RESULTS = /^(prm|adapter)_config\.json$|\.safetensors$/;

interface PrmRun extends DataSettings, PrmTraining, BackboneTuning, LoopSettings, Permission, EngineOptions {
  out: string;
  architecture: PrmArchitecture;
  input: Reading["input"];
  width: number;
  layers: number;
}

/** The keys of `PrmEvaluation` describe the test questions. With none, they are absent and the two main ones null. */
export interface TrainPrmResult extends Partial<Omit<PrmEvaluation, "accuracy" | "interval">> {
  accuracy: number | null;
  interval: [number, number] | null;
  out: string;
  architecture: PrmArchitecture | "text";
  /** Those that were trained. `stages` has those that the test could use. */
  trainedStages: Stage[];
  shuffledLabels: boolean;
  steps: number;
  /** The step whose weights were kept. */
  bestStep: number;
  /** What chose that step, so it flatters the PRM. */
  validationAuc: number | null;
  trainQuestions: number;
  mixedTrainQuestions: number;
  validationQuestions: number;
  trainSeconds: number;
}

type Figures = Pick<TrainPrmResult, "steps" | "bestStep" | "validationAuc"> & { seconds: number; leaves: Labelled[][] };

async function trainNetworks(
  { storage, model, data }: { storage: Storage; model: PrmModel; data: Split },
  options: PrmRun,
  run: RunFolder,
  call: Call,
): Promise<Figures> {
  if (model.predictors.length === 0) {
    await run.start();
    return { steps: FIT_STEPS, bestStep: FIT_STEPS, validationAuc: null, seconds: 0, leaves: [] };
  }
  const trainer = new PrmTrainer(storage, model, data, options);
  const evalEvery = options.evalEvery ?? Math.min(Math.max(trainer.stepsPerEpoch, LEAST_EVAL_STEPS), MOST_EVAL_STEPS);
  const { step, seconds } = await train(trainer, { ...options, evalEvery }, run, call);
  return { steps: step, ...(await trainer.finish()), seconds };
}

/** Drops the judger probe unless it ranks the validation leaves better than the backbone, whose logits are `leaves`. */
function chooseLeafRanker({ stateProbes }: PrmModel, validation: Tree[], leaves: Labelled[][], call: Call): void {
  const { judger } = stateProbes;
  if (!judger) return;
  const comparable = [...validation.keys()].filter((i) => leavesOf(validation[i]!).every(({ state }) => state));
  const probed = comparable.map((i) =>
    leavesOf(validation[i]!).map(({ state, label }) => ({ score: scoreState(judger, state!), target: label })),
  );
  const [own = 0.5, rival = 0.5] = [rankingScore([comparable.map((i) => leaves[i]!)]), rankingScore([probed])];
  if (own >= rival) delete stateProbes.judger;
  const aucs = `validation AUC ${Math.max(own, rival).toFixed(3)} against ${Math.min(own, rival).toFixed(3)}`;
  const [winner, loser] = own >= rival ? ["backbone", "judger probe"] : ["judger probe", "backbone"];
  note(call, `The ${winner} ranks the leaves, and not the ${loser}: ${aucs}.`);
}

/** A stored result that names no stages is that of a first stage alone. */
function withStages(stored: Omit<TrainPrmResult, "trainedStages">): TrainPrmResult {
  const trainedStages: Stage[] = ["first"];
  if (stored.accuracy === null || stored.stages) return { trainedStages, ...stored };
  const absent = { pruned: null, randomPruning: null, logProbability: null };
  return { trainedStages, stages: trainedStages, firstStage: stored as PrmEvaluation, ...absent, ...stored };
}

/** `shared` has the options that a resumed run must share. */
export async function runPrmTraining(options: PrmRun, shared: Settings, call: Call): Promise<TrainPrmResult> {
  await using owned = new Owned();
  const { architecture, width, layers } = options;
  const isBackbone = architecture === "backbone";
  const engine = await startEngine(owned, isBackbone ? options : smallModelEngine(options), call, true);
  const { storage, availableBytes } = engine;
  const encoder = architecture === "transformer" ? { width, layers, heads: HEADS, feedForward: 2 * width } : undefined;
  const prepared = await prepareData(options, encoder, availableBytes, call);
  const { data, shape } = prepared;
  let generator = await readGenerator(options.data, call);
  const backbone = isBackbone ? await newBackbone(storage, prepared, generator, options, call) : undefined;
  const host = backbone?.host;
  if (host) generator = { ...generator, model: options.model ?? generator?.model, fingerprint: host.fingerprint };
  if (options.evalData) await readGenerator(options.evalData, call, generator);

  const inputs = [...options.data, ...(options.evalData ?? []), host?.source.folder.path, host?.source.base.path];
  const out = owned.add(await OutputFolder.open(options.out, inputs));
  const hashes = { data: fingerprint([...data.train, ...data.validation]), evalData: fingerprint(data.test) };
  const conditions = { device: storage.device.name, threads: storage.device.threads };
  const record = backbone
    ? { settings: { ...shared, ...hashes, model: backbone.host.fingerprint }, conditions: conditionsOf(engine) }
    : { settings: { ...shared, ...hashes }, conditions };
  const run = await claimRun(out, { record, results: RESULTS, inputs }, options, call);
  const finished = run.finishedResult<TrainPrmResult>(options.out, call);
  if (finished) return withStages(finished);

  const isPlain = shape.latentSteps.length === 0;
  const reading = { input: options.input, ...standardisation(nodesOf(data.train).flat()) };
  const model = buildModel(storage, shape, reading, (spec) => initialValues(spec, options.seed), backbone);
  const { seconds, leaves, ...figures } = await trainNetworks({ storage, model, data }, options, run, call);
  const started = performance.now();
  model.stateProbes = await fitStateProbes(storage.device, data, call);
  if (backbone) chooseLeafRanker(model, data.validation, leaves, call);
  const fitSeconds = (performance.now() - started) / 1000;
  const [trainQuestions, validationQuestions] = [keysOf(data.train), keysOf(data.validation)];
  const [loss, shuffledLabels] = [isPlain ? "pairwise" : options.loss, options.shuffleLabels];
  const choices = data.train.filter(({ asked }) => asked.kind === "choice");
  const answerKind = 2 * choices.length > data.train.length ? "choice" : undefined;
  await savePrm(run.folder, model, {
    loss,
    shuffledLabels,
    generator,
    answerKind,
    trainQuestions,
    validationQuestions,
  });

  const evaluation = evaluateTrees(await scoreTrees(model, data.test, call), options.seed);
  const result: TrainPrmResult = {
    out: options.out,
    architecture: isPlain ? "probe" : architecture,
    trainedStages: stagesOf(!isPlain, model.stateProbes.answer !== undefined),
    shuffledLabels,
    ...figures,
    trainQuestions: trainQuestions.length,
    mixedTrainQuestions: mixedKeys(data.train).length,
    validationQuestions: validationQuestions.length,
    trainSeconds: seconds + fitSeconds,
    ...(evaluation ?? { accuracy: null, interval: null }),
  };
  await run.finish(result);
  return result;
}

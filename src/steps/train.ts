// A PRM on text trains as a reward model on ratings does: each step is a response, and its label the rating.
import { digest } from "../base/digest.js";
import { InputError } from "../base/errors.js";
import { mean, sum } from "../base/numbers.js";
import { Owned } from "../base/owned.js";
import { type Call, warn } from "../base/progress.js";
import { holdOut, lotsBy } from "../data/hold-out.js";
import type { TrainPrmResult as TreesResult } from "../latent/prm/train.js";
import { requireMemory } from "../models/memory.js";
import { isQwenPrm } from "../models/own-code.js";
import type { Tokenizer } from "../models/tokenizer/tokenizer.js";
import { type EncodedGroup, judgementCount, tokeniseEach } from "../reward/encoded-groups.js";
import type { EncodingSettings } from "../reward/encoding.js";
import { readAnyHead } from "../reward/head.js";
import { trainingNeeds } from "../reward/memory.js";
import { chooseRecipe, type Recipe } from "../reward/recipe/defaults.js";
import { completeSettings, RewardRun, type RewardRunHooks, type RewardRunOptions } from "../reward/run.js";
import { saveRewardModel } from "../reward/save.js";
import { RewardTrainer } from "../reward/trainer.js";
import { dataFingerprints, withValidation } from "../reward/training-data.js";
import { MODEL_FILES } from "../runs/stored-names.js";
import { reportDropped } from "../training/dropped-rows.js";
import { train } from "../training/loop.js";
import { isMixed } from "./attempts.js";
import { readStepData, type StepQuestion } from "./data.js";
import { evaluateQuestions, type StepEvaluating } from "./evaluate.js";
import type { FirstErrorFigures } from "./first-error.js";
import { markSteps, openStepSource, stepExamples, stepScorer } from "./prm.js";

type Fixed = "centreWeight" | "truncate" | "keepMarkers";

interface StepTraining extends Omit<RewardRunOptions, keyof Recipe | Fixed>, Partial<Recipe>, StepEvaluating {
  data: string[];
  evalData?: string[];
  column: string[];
  hardLabels: boolean;
  balance: boolean;
}

export interface TrainPrmResult extends TreesResult {
  /** Of test rows with labelled steps. */
  firstError?: FirstErrorFigures;
}

function splitQuestions(
  all: StepQuestion[],
  given: StepQuestion[] | undefined,
  { holdOut: share, seed }: StepTraining,
  call: Call,
): { train: StepQuestion[]; heldOut: StepQuestion[] } {
  const keys = all.map(({ key }) => key);
  if (!given) return holdOut(all, keys, { share, order: lotsBy(seed), rounding: "at-least-one" });
  const tested = new Set(given.map(({ key }) => key));
  const train = all.filter(({ key }) => !tested.has(key));
  if (train.length === 0) {
    const remedy = "Leave --eval-data out, and a share of --data is held out for the test.";
    throw new InputError("Every question of --data is also in --eval-data, so none is left to train on.", remedy);
  }
  if (train.length < all.length)
    warn(call, `Questions left out of training, as --eval-data has them too: ${all.length - train.length}.`);
  return { train, heldOut: given };
}

/** Each step that fits gets a rating. Equal prefixes are one node of the tree. */
async function encodeQuestion(
  tokenizer: Tokenizer,
  encoding: EncodingSettings,
  { question, solutions }: StepQuestion,
  hardLabels: boolean,
): Promise<EncodedGroup> {
  const group: EncodedGroup = { prompt: question, joined: false, responses: [], pairs: [], ratings: [], examples: [] };
  for (const { steps, labels } of solutions) {
    const marked = await markSteps(tokenizer, encoding.separator, question, steps.slice(0, labels.length));
    for (const [i, example] of stepExamples(marked, encoding).entries()) {
      group.ratings.push({ response: group.examples.length, target: hardLabels ? Math.ceil(labels[i]!) : labels[i]! });
      group.responses.push(steps[i]!);
      group.examples.push(example);
    }
  }
  return group;
}

async function encodeQuestions(
  tokenizer: Tokenizer,
  encoding: EncodingSettings,
  questions: readonly StepQuestion[],
  { hardLabels, isResumed, threads }: { hardLabels: boolean; isResumed: boolean; threads: number },
  call: Call,
): Promise<EncodedGroup[]> {
  const groups = await tokeniseEach(questions, { threads, unit: "questions" }, call, (question) =>
    encodeQuestion(tokenizer, encoding, question, hardLabels),
  );
  const total = sum(questions.flatMap(({ solutions }) => solutions.map(({ labels }) => labels.length)));
  const what = `training steps that end after --max-length ${encoding.maxLength}`;
  const remedy = "Raise --max-length if the model's context and the memory allow.";
  reportDropped({ dropped: total - sum(groups.map(judgementCount)), total, what, remedy, isSettled: isResumed }, call);
  if (new Set(targetsOf(groups)).size > 1) return groups.filter((group) => judgementCount(group) > 0);
  throw new InputError(
    "There is nothing to learn from: every training step has the same label.",
    "Give more questions.",
  );
}

const targetsOf = (groups: readonly EncodedGroup[]): number[] =>
  groups.flatMap(({ ratings }) => ratings.map(({ target }) => target));

const OTHER_START = "Start from a language model, or from a PRM of ours or TRL's.";

export async function trainOnSteps(
  options: StepTraining,
  shared: RewardRunHooks["shared"],
  call: Call,
): Promise<TrainPrmResult> {
  const source = await openStepSource(options.model, call);
  if (isQwenPrm(source.config)) {
    const cause = "this PRM's head has two layers, so it can score here but not be trained";
    throw new InputError(cause, OTHER_START, { file: options.model });
  }
  const fixed = { centreWeight: 0, truncate: false, keepMarkers: false, maxGradNorm: 1 };
  const settings = completeSettings({ ...options, ...fixed }, source);
  const { questions, generator } = await readStepData(options.data, { ...options, defaultSplit: "train" }, call);
  const given = options.evalData && (await readStepData(options.evalData, { ...options, defaultSplit: "test" }, call));
  const split = splitQuestions(questions, given?.questions, options, call);

  await using owned = new Owned();
  const run = await RewardRun.open(owned, source, settings, { shared, readHead: readAnyHead }, call);
  if (run.storedHead && !run.storedHead.isStepwise) {
    const cause = "this is a reward model, whose scores are not the log-odds of a good step";
    throw new InputError(cause, OTHER_START, { file: options.model });
  }
  const encoding = run.chooseEncoding("plain");
  const reading = { ...options, isResumed: run.resumed !== undefined, threads: run.engine.storage.device.threads };
  const groups = await encodeQuestions(source.tokenizer, encoding, split.train, reading, call);
  // The learner trains no bias, so that is fixed beforehand: a new head's is the log-odds of a good step.
  const share = options.balance ? 0.5 : mean(targetsOf(groups));
  const bias = run.storedHead?.bias ?? Math.log(share / (1 - share));
  for (const { ratings } of groups) for (const rating of ratings) rating.offset = bias;

  const recipe = chooseRecipe({ ...options, debias: [] }, run, groups, call);
  const data = withValidation({ train: groups, heldOut: [] }, recipe.validationShare, options.seed);
  const hashes = { ...dataFingerprints(data), evalData: digest(split.heldOut.map(({ key }) => key)) };
  const inputs = [...options.data, ...(options.evalData ?? [])];
  const folder = await run.claim({ ...recipe, maxLength: encoding.maxLength, ...hashes }, MODEL_FILES, inputs);
  const finished = folder.finishedResult<TrainPrmResult>(options.out, call);
  if (finished) return finished;
  requireMemory(run.engine.availableBytes, trainingNeeds(source, settings, data));

  const classWeights = options.balance ? undefined : { good: 1, bad: 1 };
  const scheduled = { ...settings, ...recipe, classWeights, fitsHead: !run.storedHead };
  const trainer = await RewardTrainer.load(run.engine.storage, run.start(encoding), data, scheduled, call);
  const position = await train(trainer, scheduled, folder, call);
  trainer.reward.bias = bias;
  const earlier = source.card?.steps;
  const seen = [...new Set([...(earlier?.questions ?? []), ...split.train.map(({ key }) => key)])];
  const steps = { questions: seen, generator: generator ?? earlier?.generator };
  await saveRewardModel(folder.folder, { ...(await trainer.toSave()), keepMarkers: false, steps }, call);

  const { choice, firstError } = await evaluateQuestions(stepScorer(trainer.reward), split.heldOut, options, call);
  const taught = new Set(data.train.map(({ prompt }) => prompt));
  const result: TrainPrmResult = {
    out: options.out,
    architecture: "text",
    trainedStages: ["second"],
    shuffledLabels: false,
    steps: position.step,
    bestStep: trainer.validation?.best.memo.step ?? position.step,
    validationAuc: null,
    trainQuestions: data.train.length,
    mixedTrainQuestions: split.train.filter((one) => taught.has(one.question) && isMixed(one.solutions)).length,
    validationQuestions: data.validation?.length ?? 0,
    trainSeconds: position.seconds,
    ...(choice ?? { accuracy: null, interval: null }),
    firstError,
  };
  await folder.finish(result);
  return result;
}

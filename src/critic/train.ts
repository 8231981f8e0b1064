import { join } from "node:path";
import { InputError } from "../base/errors.js";
import { sum } from "../base/numbers.js";
import { Owned } from "../base/owned.js";
import { type Call, warn } from "../base/progress.js";
import { counted } from "../base/words.js";
import { writeAtomically } from "../formats/files.js";
import { columnMap } from "../formats/rows/field-names.js";
import { MANY_CUT } from "../inference/sample-responses.js";
import type { ReportWriter } from "../policy/run.js";
import { readingFor } from "../reward/feedback.js";
import { RewardLearner } from "../reward/learner.js";
import { openRewardModelSource } from "../reward/load.js";
import { completeSettings, RewardRun, type RewardRunHooks, type RewardRunResult } from "../reward/run.js";
import { lengthBaselineOf } from "../reward/metrics.js";
import { saveRewardModel } from "../reward/save.js";
import { trainingPromptHashes, writeSavedPairs, writeTrainingPrompts } from "../reward/saved-pairs.js";
import { refuseOwnInputs } from "../runs/output-folder.js";
import {
  CRITIC_RECORDS,
  FIXED_TEST_FILE,
  modelFilesWith,
  REPORT_FILE,
  SAVED_PAIRS_FILE,
  STUDENT_FOLDER,
} from "../runs/stored-names.js";
import { train } from "../training/loop.js";
import type { RunSettings } from "../training/run-folder.js";
import { fixTestSet, readCriticData, rowsFingerprint } from "./data.js";
import { accuracyByTemperature, type TemperatureAccuracy } from "./fixed-test.js";
import { jointPaths, type JointReport, type JointResult, JointRun } from "./joint-run.js";
import { groupByPrompt, hasPairs, hasSamples } from "./prompts.js";
import { type CriticOptions, liveSamples, type SampleSource, type Setup, storedSamples } from "./sample-sources.js";
import { Student } from "./student.js";
import { type TeacherRow, teacherRowLines } from "./teacher-rows.js";
import { CriticTrainer, type WarmUp } from "./trainer.js";

const RESULTS = modelFilesWith(...CRITIC_RECORDS);
const JOINT_RESULTS = modelFilesWith(...CRITIC_RECORDS, STUDENT_FOLDER, REPORT_FILE);

/** The keys of `Evaluation` describe the saved weights on the fixed test set. */
export interface TrainCriticResult extends RewardRunResult {
  /** Strict accuracy on the last step's batch, before that step. Null if no step was taken. */
  dAcc: number | null;
  dAccSmoothed: number | null;
  /**
   * The step whose weights were saved because they did best on the fixed test set, which makes `accuracy` optimistic.
   * Null if there was no such choice, and the last weights were saved.
   */
  bestStep: number | null;
  accuracyByTemperature: TemperatureAccuracy[];
  /** Of the training samples, the share that the token limit cut off. Null if their rows do not say. */
  truncatedShare: number | null;
  /** With `joint`. */
  joint?: JointResult;
}

/** Trains a reward model to put a teacher's responses above a student's, and with `joint` trains the student too. */
export async function runCriticTraining(
  options: CriticOptions & { hasTestTemperatures: boolean },
  hooks: RewardRunHooks & { report: ReportWriter<JointReport> },
  call: Call,
): Promise<TrainCriticResult> {
  const source = await openRewardModelSource(options.model, call);
  const { tokenizer } = source;
  const settings = completeSettings(options, source);
  const cleaning = readingFor(source, options);
  const data = await readCriticData({ ...cleaning, columns: columnMap(options.column) }, call);
  if (options.isLive && options.hasTestTemperatures && data.test.every(hasSamples))
    warn(call, "No test prompt is left to sample, so --test-temperatures has no effect.");
  const inherited = await trainingPromptHashes(source.folder.path);

  await using owned = new Owned();
  const run = await RewardRun.open(owned, source, settings, hooks, call);
  if (options.studentEndpoint === undefined) await refuseOwnInputs(settings.out, [options.student]);
  if (options.freezeHead && !run.storedHead) {
    const remedy = "Start from a reward model, or leave --freeze-head out.";
    throw new InputError("this is a language model, with no head to freeze", remedy, { file: options.model });
  }
  const encoding = run.chooseEncoding();
  const { threads } = run.engine.storage.device;
  const reading = { ...cleaning, tokenizer, encoding, isResumed: run.resumed !== undefined, threads };
  const setup = { engine: run.engine, source, settings, reading, data };
  const joint = options.joint ? await JointRun.open(owned, setup, options.precision, hooks.report, call) : undefined;
  const sampleSource =
    joint?.sampleSource ??
    (await (options.isLive ? liveSamples(setup, options.precision, call) : storedSamples(setup, call)));
  const inputs = [...settings.data, ...(settings.evalData ?? [])];
  const folder = await run.claim(sharedInputs(setup, sampleSource), joint ? JOINT_RESULTS : RESULTS, inputs);
  const { path } = folder.folder;
  if (sampleSource.student) sampleSource.student.out = path;
  // A stored run may lack the `joint` key, which means that it had no --joint.
  if (joint && folder.earlier && !folder.earlier.settings.joint) {
    const remedy = "Resume without it, or name that critic as --model and choose another --out.";
    throw new InputError("this run was started without --joint", remedy, { file: options.out });
  }
  const finished = run.finishedResult<TrainCriticResult>(folder);
  if (finished) {
    await Student.discardSamples(options.out);
    return finished.joint ? { ...finished, joint: { ...finished.joint, ...jointPaths(options.out) } } : finished;
  }

  const learner = await RewardLearner.load(run.engine.storage, run.start(encoding), settings, call);
  // The record comes before any sample, so that a resumed run finds both.
  if (!folder.earlier) await folder.start();
  const test = await fixTestSet(data.test, sampleSource.student, reading, call);
  if (test.rows.length > 0) await writeAtomically(join(path, FIXED_TEST_FILE), teacherRowLines(test.rows));
  const trainer = new CriticTrainer(run.engine.storage, learner, sampleSource.batches, test.prompts, settings);
  const position = await (joint ? joint.train(trainer, learner, folder) : train(trainer, settings, folder, call));

  const warmUp = await trainer.finish(call);
  const { dAcc, dAccSmoothed, savedPairs, testScores, truncatedShare } = warmUp;
  const writeRecords = async (staging: string): Promise<void> => {
    if (savedPairs.length > 0) await writeSavedPairs(join(staging, SAVED_PAIRS_FILE), savedPairs);
    const prompts = sampleSource.batches.promptsOf(warmUp.savedStep).map(({ prompt }) => prompt);
    await writeTrainingPrompts(staging, prompts, inherited);
  };
  await saveRewardModel(
    folder.folder,
    { ...(await learner.toSave()), keepMarkers: reading.keepMarkers, writeRecords },
    call,
  );
  const samples = await sampleSource.student?.saveSamples(position.step);
  review(warmUp, position.step, samples, call);

  const trained = samples ? groupByPrompt(samples, reading).filter(hasPairs) : sampleSource.prompts;
  const outcome = { train: trained, heldOut: test.prompts, scores: testScores };
  const result: TrainCriticResult = {
    ...(await run.result(folder, position, outcome)),
    ...(samples && { trainPairs: warmUp.pairs }),
    dAcc,
    dAccSmoothed,
    bestStep: test.prompts.length > 0 && options.keep === "best" ? warmUp.savedStep : null,
    accuracyByTemperature: accuracyByTemperature(test.prompts, testScores, lengthBaselineOf(trained)?.lengthRule),
    truncatedShare,
    ...(joint && { joint: await joint.finish(path) }),
  };
  await folder.finish(result);
  await Student.discardSamples(options.out);
  return result;
}

/** What a resumed run must share besides its options. */
function sharedInputs({ reading, data }: Setup, sampleSource: SampleSource): RunSettings {
  const { format: encoding, separator, ending, maxLength, pooling } = reading.encoding;
  return {
    ...sampleSource.shared,
    ...{ encoding, separator, ending, maxLength, pooling, keepMarkers: reading.keepMarkers },
    data: rowsFingerprint(data.train),
    evalData: rowsFingerprint(data.test),
  };
}

function review(
  { savedStep, pairs, truncatedShare }: WarmUp,
  steps: number,
  live: TeacherRow[] | undefined,
  call: Call,
): void {
  const unused = live ? sum(live.map(({ students }) => students.length)) - pairs : 0;
  if (unused > 0)
    warn(
      call,
      `${counted(unused, "sample")} gave no pair, being equal to the teacher's response or over --max-length.`,
    );
  if ((truncatedShare ?? 0) > MANY_CUT) {
    const share = `${Math.round(100 * truncatedShare!)}% of the student's samples were cut off`;
    warn(
      call,
      `${share}, so the critic can tell them by their unfinished ends. Sample with a higher --max-new-tokens.`,
    );
  }
  if (steps > 0 && savedStep === 0) {
    const cause = "No step did as well on the fixed test set as the starting weights, so those were saved";
    warn(call, `${cause}. --keep last saves the trained ones.`);
  }
}

import { join } from "node:path";
import { largest } from "../base/numbers.js";
import type { Owned } from "../base/owned.js";
import type { Call } from "../base/progress.js";
import { localGenerator, refuseAddress } from "../inference/open-model.js";
import { Checkpoint } from "../models/checkpoint.js";
import { requireMemory } from "../models/memory.js";
import { encodePrompt, encodeReply } from "../inference/reply-format.js";
import { keepFitting } from "../policy/encoding.js";
import { GRPO_RATES } from "../policy/grpo.js";
import { policyNeeds } from "../policy/memory.js";
import { openPolicySource, Policy, type PolicySource } from "../policy/policy.js";
import { scorerRewards } from "../policy/reward-source.js";
import type { ReportWriter } from "../policy/run.js";
import { savePolicy, trainedBody } from "../policy/save.js";
import { lastTurn } from "../policy/scored-rows.js";
import type { RewardLearner } from "../reward/learner.js";
import { textScorer } from "../reward/scorer.js";
import { OutputFolder, refuseOwnInputs } from "../runs/output-folder.js";
import { REPORT_FILE, STUDENT_FOLDER } from "../runs/stored-names.js";
import { AdamW } from "../tensor/adamw.js";
import type { Precision } from "../tensor/linear.js";
import { train } from "../training/loop.js";
import { type Entry, readMetrics } from "../training/metrics-log.js";
import type { Position, RunFolder } from "../training/run-folder.js";
import { JointTrainer, type StudentPrompt } from "./joint.js";
import { type CriticPrompt, teachersOf } from "./prompts.js";
import { livePrompts, samplesFrom, type SampleSource, type Setup } from "./sample-sources.js";
import type { TeacherRow } from "./teacher-rows.js";
import type { CriticTrainer } from "./trainer.js";

export interface JointResult {
  warmupSteps: number;
  /** The folder of the trained student. */
  student: string;
  report: string;
  // Of the last step.
  reward: number;
  kl: number;
  /** The mean, in tokens. */
  length: number;
  /** Signs that the student is gaming the critic. */
  warnings: string[];
}

export interface JointReport {
  student: string;
  warmupSteps: number;
  metrics: Entry[];
  warnings: string[];
  lastRows: readonly TeacherRow[];
}

export const jointPaths = (out: string): Pick<JointResult, "student" | "report"> => ({
  student: join(out, STUDENT_FOLDER),
  report: join(out, REPORT_FILE),
});

/** The student's half of `train critic --joint`. */
export class JointRun {
  private warnings: string[] = [];

  private constructor(
    readonly sampleSource: Required<SampleSource>,
    private readonly policy: Policy,
    private readonly studentPrompts: ReadonlyMap<string, StudentPrompt>,
    private readonly warmupSteps: number,
    private readonly setup: Setup,
    private readonly page: ReportWriter<JointReport>,
    private readonly call: Call,
  ) {}

  /** `precision` is that of the student's frozen weights. */
  static async open(
    owned: Owned,
    given: Setup,
    precision: Precision,
    page: ReportWriter<JointReport>,
    call: Call,
  ): Promise<JointRun> {
    const { engine, settings } = given;
    const { student, studentTune: tune, batchSize, samples, maxNewTokens } = settings;
    refuseAddress(student, "student");
    const source = await openPolicySource(student!, undefined, call);
    await refuseOwnStudent(settings.out, [source, given.source]);
    await page.check(join(settings.out, REPORT_FILE));
    const { prompts, studentPrompts } = await prepare(source, await livePrompts(given, call), given, call);

    const longest = largest(Array.from(studentPrompts.values(), ({ ids }) => ids.length));
    const taught = largest(
      [...studentPrompts.values()].flatMap(({ teachers }) => teachers.map(({ ids }) => ids.length)),
    );
    const depth = Math.min(source.architecture.maxPositions, Math.max(taught, longest + maxNewTokens));
    const tuning = { ...settings, tune, precision, loraRank: source.adapter?.rank ?? settings.loraRank };
    const sizes = { depth, tokens: batchSize * (depth + samples * maxNewTokens), hasReference: true };
    engine.availableBytes = requireMemory(engine.availableBytes, policyNeeds(source, tuning, sizes));
    const checkpoint = owned.add(await Checkpoint.open(source, call));
    const policy = await Policy.load(
      engine.storage,
      source,
      checkpoint,
      { ...tuning, spareBytes: engine.availableBytes },
      call,
    );

    const { jointSteps = Math.ceil(prompts.length / batchSize), studentLearningRate = GRPO_RATES[tune] } = settings;
    const setup = { ...given, settings: { ...settings, jointSteps, studentLearningRate } };
    const generator = localGenerator(engine, policy.language, {
      name: student!,
      identity: await checkpoint.fingerprint(),
    });
    const sampleSource = samplesFrom(generator, prompts, setup);
    Object.assign(sampleSource.shared, { jointSteps, studentLearningRate });
    // The run records the critic's precision, which --tune full makes f32 whatever the student's is.
    if (tune === "lora") sampleSource.shared.precision = precision;
    return new JointRun(
      sampleSource,
      policy,
      studentPrompts,
      sampleSource.batches.steps - jointSteps,
      setup,
      page,
      call,
    );
  }

  async train(critic: CriticTrainer, { reward }: RewardLearner, folder: RunFolder): Promise<Position> {
    const { policy, studentPrompts, warmupSteps, sampleSource, call } = this;
    const { engine, settings } = this.setup;
    const temperature = settings.temperatures[0]!;
    const loop = { ...settings, schedule: "constant" } as const;
    await using optimiser = await AdamW.create(engine.storage.device, policy.parameters);
    const parts = {
      ...{
        critic,
        rewardSource: scorerRewards(textScorer(reward)),
        batches: sampleSource.batches,
        samples: sampleSource.student,
      },
      ...{ policy, reference: policy.freeze(engine.storage, temperature), optimiser, studentPrompts },
    };
    const studentLoop = { ...loop, learningRate: settings.studentLearningRate!, rateFlag: "--student-learning-rate" };
    const trainer = new JointTrainer(parts, { ...settings, warmupSteps, temperature, loop: studentLoop });
    const position = await train(trainer, loop, folder, call);
    this.warnings = Object.values(trainer.memo.watch.warnings);
    return position;
  }

  /** Saves the student and the report in the run's folder, `path`. */
  async finish(path: string): Promise<JointResult> {
    const { policy, warmupSteps, warnings, sampleSource, call } = this;
    const { out, student: name } = this.setup.settings;
    const { student, report } = jointPaths(path);
    await using folder = await OutputFolder.open(student);
    await savePolicy(folder, policy.source, trainedBody(policy), call);

    const metrics = await readMetrics(path);
    const { rows: lastRows } = await sampleSource.batches.at(sampleSource.batches.steps - 1, call);
    await this.page.write(report, { student: name!, warmupSteps, metrics, warnings, lastRows });
    const { reward, kl, length } = metrics.findLast(({ split }) => split === "train") as unknown as JointResult;
    return { warmupSteps, ...jointPaths(out), reward, kl, length, warnings };
  }
}

async function refuseOwnStudent(out: string, sources: Pick<PolicySource, "folder" | "base">[]): Promise<void> {
  const inputs = sources.flatMap(({ folder, base }) => [folder.path, base.path]);
  await refuseOwnInputs(out, inputs);
  await refuseOwnInputs(join(out, STUDENT_FOLDER), inputs);
}

async function prepare(
  source: PolicySource,
  all: readonly CriticPrompt[],
  { settings: { think, studentWarmup }, reading }: Setup,
  call: Call,
): Promise<{ prompts: CriticPrompt[]; studentPrompts: Map<string, StudentPrompt> }> {
  const studentPrompts = new Map<string, StudentPrompt>();
  for (const prompt of all) {
    call.signal?.throwIfAborted();
    const turns = (studentWarmup ? teachersOf(prompt) : []).map((row) =>
      lastTurn(row.prompt, row.teacher, source.tokenizer.eosToken),
    );
    const teachers = await Promise.all(turns.map((turn) => encodeReply(source, turn.prompt, turn.response, think)));
    studentPrompts.set(prompt.id, { ids: await encodePrompt(source, prompt.prompt, think), teachers });
  }
  const limit = source.architecture.maxPositions;
  const fits = ({ id }: CriticPrompt): boolean =>
    [studentPrompts.get(id)!, ...studentPrompts.get(id)!.teachers].every(({ ids }) => ids.length < limit);
  const why = {
    what: `prompts over the student's limit of ${limit} tokens`,
    remedy: "Shorten them, or name another --student.",
  };
  const prompts = keepFitting(all, fits, { ...why, isSettled: reading.isResumed }, call);
  return { prompts, studentPrompts: new Map(prompts.map(({ id }) => [id, studentPrompts.get(id)!])) };
}

import { chunks } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { keepsThought } from "../inference/sample-responses.js";
import { splitThought } from "../inference/thinking.js";
import { repliesOf } from "../policy/grpo-trainer.js";
import { accumulateGrpo } from "../policy/grpo.js";
import type { Policy, Reference } from "../policy/policy.js";
import type { RewardSource } from "../policy/reward-source.js";
import { newWatch, watchStep } from "../policy/reward-watch.js";
import { rollOut } from "../policy/rollouts.js";
import type { Sequence } from "../inference/sequences.js";
import { accumulateWeighted } from "../policy/weighted-trainer.js";
import type { AdamW } from "../tensor/adamw.js";
import type { Device } from "../tensor/device.js";
import type { Tensor } from "../tensor/tensor.js";
import { applyGradient, type LoopSettings, type StepMetrics, type Trainer } from "../training/loop.js";
import type { CriticBatches } from "./batches.js";
import type { CriticPrompt } from "./prompts.js";
import type { Student } from "./student.js";
import type { CriticTrainer } from "./trainer.js";

/** A prompt in the student's tokens. */
export interface StudentPrompt {
  ids: Int32Array;
  /** The teacher's responses, for the student's warm-up. */
  teachers: Sequence[];
}

export interface JointParts {
  critic: CriticTrainer;
  /** Scores with the critic's present weights. */
  rewardSource: RewardSource;
  batches: CriticBatches;
  samples: Student;
  policy: Policy;
  reference: Reference;
  optimiser: AdamW;
  /** By prompt id. */
  studentPrompts: ReadonlyMap<string, StudentPrompt>;
}

export interface JointSettings {
  warmupSteps: number;
  studentWarmup: boolean;
  samples: number;
  temperature: number;
  maxNewTokens: number;
  klWeight: number;
  seed: number;
  /** The student's. */
  loop: LoopSettings;
}

const prefixed = (prefix: string, tensors: ReadonlyMap<string, Tensor>): [string, Tensor][] =>
  Array.from(tensors, ([name, tensor]) => [prefix + name, tensor]);

/**
 * GAD: the student learns by GRPO to please the critic, and the critic to tell the same samples from the teacher's
 * responses. The loop's optimiser is the critic's; the student's is stepped here.
 */
export class JointTrainer implements Trainer<object> {
  readonly device: Device;
  readonly parameters: ReadonlyMap<string, Tensor>;
  readonly state: ReadonlyMap<string, Tensor>;
  readonly steps: number;
  readonly evaluate?: Trainer<object>["evaluate"];
  readonly memo: CriticTrainer["memo"] & { watch: ReturnType<typeof newWatch> };
  lacksGradient = false;

  constructor(
    private readonly parts: JointParts,
    private readonly settings: JointSettings,
  ) {
    const { critic, optimiser, reference } = parts;
    ({ device: this.device, parameters: this.parameters, steps: this.steps, evaluate: this.evaluate } = critic);
    // Without a warm-up of its own, the reference is the starting student, which a resumed run loads again.
    const frozen = settings.studentWarmup ? prefixed("reference/", reference.parameters) : [];
    this.state = new Map([...(critic.state ?? []), ...prefixed("student/", optimiser.state), ...frozen]);
    this.memo = Object.assign(critic.memo, { watch: newWatch() });
  }

  get evaluatedStep(): number {
    return this.memo.evaluatedStep;
  }

  async accumulate(step: number, call: Call): Promise<StepMetrics> {
    const { critic, batches, samples, policy, reference, optimiser, rewardSource } = this.parts;
    const { warmupSteps, studentWarmup, temperature, klWeight, loop } = this.settings;
    const prompts = batches.dealt(step);
    const ids = prompts.map((prompt) => this.encoded(prompt).ids);
    const rollouts = await rollOut(policy.language, ids, { ...this.settings, occasion: step }, { signal: call.signal });
    // The student learns from all its tokens, and the critic scores what `sampleResponses` would show it.
    const groups = rollouts.map((own, index) =>
      keepsThought(...prompts[index]!.rows.map(({ teacher }) => teacher))
        ? own
        : own.map((rollout) => ({ ...rollout, text: splitThought(rollout.text).answer })),
    );
    await samples.record(
      step,
      prompts,
      groups.map((own) => own.map(({ text, truncated }) => ({ text, truncated, temperature }))),
    );

    const isJoint = step >= warmupSteps;
    if (step === warmupSteps) reference.catchUp();
    const predictors = { policy: policy.at(temperature), reference: reference.predictor, klWeight };
    const grpo = isJoint
      ? await accumulateGrpo(
          predictors,
          groups,
          chunks(await rewardSource(repliesOf(prompts, groups), call), this.settings.samples),
          call,
        )
      : undefined;
    const own = grpo ?? (studentWarmup ? await this.imitate(prompts, call) : undefined);
    const metrics = await critic.accumulate(step, call);

    // Nothing below can be interrupted, so a saved state never holds one model's step without the other's.
    this.lacksGradient = metrics.tokens === 0;
    if (!own) return metrics;
    const skipped = studentWarmup ? 0 : warmupSteps;
    const { gradientNorm } = await applyGradient(optimiser, own.loss, step - skipped, this.steps - skipped, loop);
    if (grpo) watchStep(this.memo.watch, grpo, call);
    return {
      ...grpo,
      ...metrics,
      tokens: metrics.tokens + own.tokens,
      studentLoss: own.loss,
      studentGradientNorm: gradientNorm,
    };
  }

  private encoded({ id }: CriticPrompt): StudentPrompt {
    return this.parts.studentPrompts.get(id)!;
  }

  private imitate(prompts: readonly CriticPrompt[], call: Call): Promise<StepMetrics> {
    const rows = prompts
      .flatMap((prompt) => this.encoded(prompt).teachers)
      .map((sequence) => ({ sequence, score: 1, weight: 1 }));
    return accumulateWeighted(this.parts.policy.at(1), rows, { weighting: "uniform" }, call);
  }
}

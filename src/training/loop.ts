import { RunError } from "../base/errors.js";
import { type Call, note } from "../base/progress.js";
import { AdamW } from "../tensor/adamw.js";
import type { Device } from "../tensor/device.js";
import type { Tensor } from "../tensor/tensor.js";
import type { BestWeights } from "./best-weights.js";
import { type Metrics, MetricsLog } from "./metrics-log.js";
import type { Position, RunFolder } from "./run-folder.js";
import { rateFactor, type Schedule } from "./schedule.js";

export type StepMetrics = Metrics & { loss: number; tokens: number };

/** All that a kind of training supplies. */
export interface Trainer<Evaluation extends object> {
  device: Device;
  parameters: ReadonlyMap<string, Tensor>;
  steps: number;
  /**
   * Adds the gradient of one step's batch to the parameters. The batch must follow from `step` alone, counted from 0.
   * A step of no tokens leaves the weights alone, and is not logged.
   */
  accumulate(step: number, call: Call): Promise<StepMetrics>;
  /** Sets the weights that the run starts from. A resumed run has its own. */
  prepare?: (call: Call) => Promise<void>;
  /** The last step trained another model only. It is logged, but leaves these weights and their moments alone. */
  lacksGradient?: boolean;
  evaluate?: (call: Call, step: number) => Promise<Evaluation>;
  /** Saved and restored together with the optimiser's state. */
  state?: ReadonlyMap<string, Tensor>;
  /** Plain JSON values that are saved with `state`, and assigned back to this object. */
  memo?: object;
  /**
   * The step last evaluated, or -1. It must follow from `memo`. A trainer that has this is also evaluated before its
   * first step, and makes up for an evaluation that a stop cut short.
   */
  evaluatedStep?: number;
  /** Ends the run before `steps`. It must follow from `state` alone, and change only in an evaluation. */
  hasStopped?: boolean;
  /** Chooses the weights that the run ends with, and when it ends. `best` must be part of `state` and `memo`. */
  validation?: { best: BestWeights; run(call: Call): Promise<{ losses: number[]; metrics: Metrics }> };
}

export interface LoopSettings {
  learningRate: number;
  /** For messages, where it is not --learning-rate. */
  rateFlag?: string;
  warmupRatio: number;
  schedule?: Schedule;
  weightDecay: number;
  /** 0 turns clipping off. */
  maxGradNorm: number;
  /** Steps between evaluations. The last step always has one. */
  evalEvery?: number;
  /** Steps between saves. By default a save is due after a minute, or longer if saving is slow. */
  saveEvery?: number;
}

const SAVE_INTERVAL_MS = 60_000;
/** Saving takes at most about one part in this many of the run's time. */
const WORK_PER_SAVE = 20;

/** The one training loop. When it returns, the parameters hold the final weights. */
export async function train<Evaluation extends object>(
  trainer: Trainer<Evaluation>,
  settings: LoopSettings,
  run: RunFolder,
  call: Call,
): Promise<Position & { evaluation?: Evaluation }> {
  const { steps } = trainer;
  await using optimiser = await AdamW.create(trainer.device, trainer.parameters);
  const state = new Map([...optimiser.state, ...(trainer.state ?? [])]);
  const position = await run.begin(state, trainer.memo);
  const isEvaluationDue = (): boolean =>
    position.step < steps && position.step % (settings.evalEvery ?? Infinity) === 0;
  const owesEvaluation = isEvaluationDue() && (trainer.evaluatedStep ?? Infinity) < position.step;
  const log = await MetricsLog.open(run.folder.path, position.step, position.step === steps || owesEvaluation);
  if (position.step > 0) note(call, `Resuming after step ${position.step} of ${steps}.`);

  let [savedStep, saveDue] = [position.step, performance.now() + SAVE_INTERVAL_MS];
  const save = async (): Promise<void> => {
    if (savedStep === position.step) return;
    const started = performance.now();
    await run.saveState(state, position, trainer.memo);
    savedStep = position.step;
    saveDue = performance.now() + Math.max(SAVE_INTERVAL_MS, WORK_PER_SAVE * (performance.now() - started));
  };
  const evaluate = async (): Promise<Evaluation | undefined> => {
    const evaluation = await trainer.evaluate?.(call, position.step);
    const numbers = Object.entries(evaluation ?? {}).filter(([, value]) => typeof value === "number");
    if (evaluation) await log.add(position.step, "eval", Object.fromEntries(numbers) as Metrics);
    return evaluation;
  };
  // It follows its step's save, so a resumed run does it again. Returns whether the run is past its best.
  const validate = async (): Promise<boolean> => {
    const [{ validation }, { step }] = [trainer, position];
    if (!validation || (step < steps && step % validation.best.every !== 0)) return false;
    const { losses, metrics } = await validation.run(call);
    validation.best.consider(step, losses);
    await log.add(step, "validation", metrics);
    return validation.best.isPast(step);
  };
  const report = (detail?: string, total = steps): void =>
    call.onProgress?.({ kind: "advance", task: "Training", done: position.step, total, unit: "steps", detail });

  try {
    if (position.step === 0 && trainer.prepare) {
      // For a head alone, this is nearly all of the training.
      const started = performance.now();
      await trainer.prepare(call);
      position.seconds += (performance.now() - started) / 1000;
    }
    if (owesEvaluation) await evaluate();
    report();
    while (!(await validate()) && position.step < steps && !trainer.hasStopped) {
      call.signal?.throwIfAborted();
      const started = performance.now();
      const metrics = await takeStep(trainer, optimiser, position.step, settings, call);
      position.step++;
      position.seconds += (performance.now() - started) / 1000;
      position.tokens += metrics.tokens;
      if (metrics.tokens > 0) await log.add(position.step, "train", metrics);
      report(metrics.tokens > 0 ? `loss ${metrics.loss.toFixed(3)}` : undefined);
      if (isEvaluationDue()) await evaluate();
      if (settings.saveEvery ? position.step % settings.saveEvery === 0 : performance.now() > saveDue) await save();
    }
    await save();
    if (position.step < steps) report("stopped early", position.step);
    if (position.step < steps && !trainer.validation) return position;
    trainer.validation?.best.restore();
    return { ...position, evaluation: await evaluate() };
  } catch (error) {
    // A signal is only heeded between optimiser steps, so the weights are those of `position`.
    if (call.signal?.aborted) await save();
    throw error;
  }
}

/** `done` steps came before this one. */
export async function takeStep(
  trainer: Pick<Trainer<object>, "steps" | "accumulate" | "lacksGradient">,
  optimiser: AdamW,
  done: number,
  settings: LoopSettings,
  call: Call = {},
): Promise<StepMetrics> {
  const metrics = await trainer.accumulate(done, call);
  if (metrics.tokens === 0 || trainer.lacksGradient) return metrics;
  return { ...metrics, ...(await applyGradient(optimiser, metrics.loss, done, trainer.steps, settings)) };
}

/** Clips the gradient that has been accumulated, and takes the optimiser's step. */
export async function applyGradient(
  optimiser: AdamW,
  loss: number,
  done: number,
  steps: number,
  settings: LoopSettings,
): Promise<{ gradientNorm: number; learningRate: number }> {
  const gradientNorm = await optimiser.gradientNorm();
  if (!Number.isFinite(loss + gradientNorm)) {
    throw new RunError(
      `The loss or its gradient is not finite at step ${done + 1}.\n  Start again with a lower ${settings.rateFlag ?? "--learning-rate"} and --overwrite.`,
    );
  }
  const learningRate = settings.learningRate * rateFactor(done, steps, settings.warmupRatio, settings.schedule);
  const clip = settings.maxGradNorm > 0 ? Math.min(1, settings.maxGradNorm / (gradientNorm + 1e-6)) : 1;
  await optimiser.step(done + 1, learningRate, settings.weightDecay, clip);
  return { gradientNorm, learningRate };
}

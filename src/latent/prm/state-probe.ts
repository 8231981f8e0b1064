// A linear probe on hidden states that the language model computes anyway.
// They come from two thirds of its depth, where they say more of a right answer than at the last layer.
// Pooling over the digits or by the maximum as well gained nothing in cross-validation.
import { InputError } from "../../base/errors.js";
import { joinRows } from "../../base/matrix.js";
import type { Call } from "../../base/progress.js";
import { dot, meanVector } from "../../base/vectors.js";
import { calibrated, type Calibration } from "../../stats/calibration.js";
import { AdamW } from "../../tensor/adamw.js";
import type { Device } from "../../tensor/device.js";
import { backpropagate } from "../../tensor/run.js";
import { Storage } from "../../tensor/storage.js";
import { type StepMetrics, takeStep } from "../../training/loop.js";
import { standardisation } from "./inputs.js";
import { lossOf } from "./loss.js";

/** `judger` is the first stage's last word on a leaf, and `answer` is the second stage. */
export const STATE_PROBES = ["judger", "answer"] as const;
export type StateProbeName = (typeof STATE_PROBES)[number];

/** Chosen by cross-validation, on two tasks and models. */
export const L2_WEIGHT = 0.3;
export const FIT_STEPS = 200;
/** Adam moves every weight by about the rate, so the rate falls with the root of their number. */
const STEP_LENGTH = 0.5;

export interface StateProbe {
  /** For states as the model gives them. */
  weight: Float32Array;
  calibration: Calibration;
}

export interface LabelledState {
  state: Float32Array;
  label: number;
}

/** The probability that the answer is right. */
export function scoreState({ weight, calibration }: StateProbe, state: Float32Array): number {
  if (state.length !== weight.length) {
    throw new InputError(
      `This PRM reads states of size ${weight.length}, and these have size ${state.length}.`,
      "Use the language model that its training data came from, or train a PRM for this one.",
    );
  }
  return calibrated(calibration, dot(weight, state));
}

/**
 * Minimises the pairwise loss + l2 ‖w‖² / 2, on states that are centred within their group and scaled to unit variance.
 * Each group's labels must differ. The problem is convex and takes seconds, so every step sees all groups, and a resumed
 * run fits again.
 */
export async function fitWeight(
  device: Device,
  groups: readonly (readonly LabelledState[])[],
  l2: number,
  call: Call,
): Promise<Float32Array> {
  const rows = groups.flatMap((group) => {
    const centre = meanVector(group.map(({ state }) => state));
    return group.map(({ state }) => state.map((value, i) => value - centre[i]!));
  });
  const { std } = standardisation(rows);
  for (const row of rows) for (let i = 0; i < row.length; i++) row[i]! /= std[i]!;
  const labels = groups.map((group) => group.map(({ label }) => label));

  await using storage = new Storage(device);
  const states = storage.hold("f32", [std.length, rows.length], joinRows(rows));
  const weight = storage.zeros("f32", [std.length, 1]);
  await using optimiser = await AdamW.create(device, new Map([["weight", weight]]));
  const accumulate = async (): Promise<StepMetrics> => {
    weight.gradient!.write(weight.read().map((value) => l2 * value));
    let loss = 0;
    await backpropagate(
      device,
      (g) => g.matmul(states, weight),
      (logits) => {
        const found = lossOf({ loss: "pairwise" }, logits, labels);
        loss = found.loss;
        return Float32Array.from(found.gradients);
      },
    );
    return { loss, tokens: rows.length };
  };
  const fit = { learningRate: STEP_LENGTH / Math.sqrt(std.length), warmupRatio: 0.05, weightDecay: 0, maxGradNorm: 0 };
  for (let step = 0; step < FIT_STEPS; step++) {
    call.signal?.throwIfAborted();
    await takeStep({ steps: FIT_STEPS, accumulate }, optimiser, step, fit);
    call.onProgress?.({ kind: "advance", task: "Fitting a probe", done: step + 1, total: FIT_STEPS, unit: "steps" });
  }
  return weight.read().map((value, i) => value / std[i]!);
}

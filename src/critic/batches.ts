import { range } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import type { Tokenizer } from "../models/tokenizer/tokenizer.js";
import { Batches } from "../reward/batches.js";
import { encodeGroups, keepTrainable } from "../reward/encoded-groups.js";
import type { EncodingSettings } from "../reward/encoding.js";
import { type Cleaning, type CriticPrompt, type EncodedPrompt, groupByPrompt } from "./prompts.js";
import type { Student } from "./student.js";
import type { TeacherRow } from "./teacher-rows.js";

/** How text reaches the critic, whoever wrote it. */
export interface Reading extends Cleaning {
  tokenizer: Tokenizer;
  encoding: EncodingSettings;
  truncate: boolean;
  isResumed: boolean;
  threads: number;
}

export interface CriticBatch {
  /** Every sample that was generated. */
  rows: TeacherRow[];
  /** What is left to learn from, which may be nothing. */
  prompts: EncodedPrompt[];
}

export interface CriticBatches {
  steps: number;
  /** Gives the same batch whenever it is asked. `step` counts from 0. */
  at(step: number, call: Call): Promise<CriticBatch>;
  /** The prompts of one step. */
  dealt(step: number): CriticPrompt[];
  /** The prompts that the first `steps` steps take. */
  promptsOf(steps: number): CriticPrompt[];
}

export interface Schedule {
  /** In prompts. */
  batchSize: number;
  epochs: number;
  /** Replaces `epochs`. */
  warmupSteps?: number;
  /** Follow the warm-up. */
  jointSteps?: number;
  seed: number;
}

function deal<Prompt extends CriticPrompt>(
  prompts: readonly Prompt[],
  schedule: Schedule,
  toBatch: (dealt: Prompt[], step: number, call: Call) => Promise<CriticBatch>,
): CriticBatches {
  const stepsPerEpoch = Math.ceil(prompts.length / schedule.batchSize);
  const steps = (schedule.warmupSteps ?? schedule.epochs * stepsPerEpoch) + (schedule.jointSteps ?? 0);
  const batches = new Batches(prompts, { ...schedule, epochs: Math.ceil(steps / stepsPerEpoch) }, () => 1);
  return {
    steps,
    at: (step, call) => toBatch(batches.at(step), step, call),
    dealt: (step) => batches.at(step),
    promptsOf: (taken) => range(Math.min(taken, stepsPerEpoch)).flatMap((step) => batches.at(step)),
  };
}

export function storedBatches(prompts: readonly EncodedPrompt[], schedule: Schedule): CriticBatches {
  return deal(prompts, schedule, (dealt) =>
    Promise.resolve({ rows: dealt.flatMap(({ rows }) => rows), prompts: dealt }),
  );
}

export function liveBatches(
  prompts: readonly CriticPrompt[],
  student: Student,
  reading: Reading,
  schedule: Schedule,
): CriticBatches {
  return deal(prompts, schedule, async (dealt, step, call) => {
    const rows = await student.forStep(dealt, step, call);
    const encoded = await encodeGroups(
      reading.tokenizer,
      reading.encoding,
      groupByPrompt(rows, reading),
      {},
      reading.threads,
    );
    return { rows, prompts: keepTrainable(encoded, reading.truncate).groups };
  });
}

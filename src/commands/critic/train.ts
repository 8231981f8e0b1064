import { z } from "zod";
import { quickChecks } from "../../audit/quick.js";
import { InputError } from "../../base/errors.js";
import { flagName } from "../../base/names.js";
import { percent } from "../../base/numbers.js";
import { count, mayChange, name, parseOptions, toggle, under, withFallbacks } from "../../base/options.js";
import { type Call, warn } from "../../base/progress.js";
import { counted } from "../../base/words.js";
import type { CriticOptions } from "../../critic/sample-sources.js";
import { runCriticTraining, type TrainCriticResult } from "../../critic/train.js";
import { sampleCount, samplingOptions } from "../../inference/sampling-options.js";
import { GROUP_DEFAULTS } from "../../policy/grpo.js";
import { jointReport } from "../../report/policy-page.js";
import { closingLines, trainingLines } from "../reward/summaries.js";
import { defineCommand } from "../shared/command.js";
import { checkNeeds } from "../shared/needs.js";
import { endpointOptions, roleOptions, rowOptions } from "../shared/options.js";
import { parseTemperatures, temperatureList, type Temperatures } from "../shared/temperatures.js";
import {
  epochs,
  klWeight,
  learningRate,
  rewardRunOptions,
  sharedWithout,
  startingModel,
} from "../shared/training-options.js";
import { afterCriticTraining } from "../shared/typed-options.js";

const files = z.array(name).min(1).meta({ value: "file" });

const liveOptions = under("Sampling", {
  samples: sampleCount.unwrap().default(4).describe("Number of student responses for each prompt and temperature"),
  temperatures: temperatureList
    .default([0.6])
    .describe("The student's sampling temperatures, such as 0.3,0.6,0.9; 0.6 by default"),
  testTemperatures: temperatureList
    .optional()
    .describe("Sampling temperatures of the fixed test set; the training ones by default"),
  topP: samplingOptions.topP,
  maxNewTokens: samplingOptions.maxNewTokens,
  think: samplingOptions.think,
});

const jointOptions = under("Joint training", {
  jointSteps: count
    .max(1_000_000)
    .optional()
    .describe("Number of joint steps after the warm-up; one pass over the prompts by default"),
  studentWarmup: toggle.describe("In the warm-up, also fine-tune the student on the teacher's responses"),
  studentTune: z
    .enum(["lora", "full"])
    .default("lora")
    .describe("Weights of the student to train: a LoRA adapter or all of them"),
  studentLearningRate: learningRate.describe("The student's learning rate; by default 1e-4 (lora) or 1e-6 (full)"),
  klWeight,
});

const JOINT_DEFAULTS = {
  samples: GROUP_DEFAULTS.samples,
  temperatures: [GROUP_DEFAULTS.temperature],
  topP: 1,
  keep: "last",
  warmupRatio: 0,
};

export const TrainCriticOptions = z.strictObject({
  // A run records fingerprints of these, and never an address.
  ...mayChange({
    model: startingModel,
    data: files.describe("Teacher rows: a file or a hub data set; may be repeated"),
    evalData: files
      .optional()
      .describe("Teacher rows for the fixed test set, in place of held-out prompts; may be repeated"),
    ...roleOptions("student"),
  }),
  ...under("Data", rowOptions),
  ...liveOptions,
  ...under("Training", {
    epochs: epochs.default(1).describe("Number of passes over the prompts"),
    warmupSteps: z
      .int()
      .min(0)
      .max(1_000_000)
      .optional()
      .describe("Number of steps that train the critic alone, in place of --epochs; 0 only evaluates and saves"),
    batchSize: count.default(8).describe("Number of prompts in a step"),
    learningRate: learningRate.describe("Peak learning rate; by default 1e-4 (lora), 1e-5 (full) or 1e-3 (head)"),
    freezeHead: toggle.describe("Leave the score head of a pretrained reward model as it is"),
  }),
  ...under("Joint training", {
    joint: toggle.describe(
      "After the warm-up, train student and critic in turn; defaults become 8 samples at 0.8, and --keep last",
    ),
  }),
  ...jointOptions,
  ...rewardRunOptions,
  // Evaluations choose the weights that are kept, so a resumed run must share their interval.
  ...under("Checkpoints and evaluation", {
    evalEvery: count.default(10).describe("Steps between evaluations on the fixed test set"),
    keep: z
      .enum(["best", "last"])
      .default("best")
      .describe("Weights to save: the best on the fixed test set, or the last"),
  }),
  ...endpointOptions,
});

/** The library also takes a lone value for each list. */
interface Lists {
  data: string | readonly string[];
  evalData?: string | readonly string[];
  temperatures?: Temperatures;
  testTemperatures?: Temperatures;
}
export type TrainCriticOptions = Omit<z.input<typeof TrainCriticOptions>, keyof Lists> & Lists & Call;

/** Trains a reward model to put a teacher's responses above a student's, and with `joint` trains the student too. */
export async function trainCritic(typed: TrainCriticOptions): Promise<TrainCriticResult> {
  const given = { ...typed };
  const lists = (["data", "evalData", "temperatures", "testTemperatures"] as const).map(
    (key) => [key, given[key] === undefined ? undefined : [given[key]].flat()] as const,
  );
  const listed = { ...given, ...Object.fromEntries(lists) } as z.input<typeof TrainCriticOptions>;
  const [options, call] = parseOptions(TrainCriticOptions, withFallbacks(listed, given.joint ? JOINT_DEFAULTS : {}));
  const temperatures = parseTemperatures("temperatures", options.temperatures);
  const testTemperatures = parseTemperatures("testTemperatures", options.testTemperatures ?? temperatures);
  const isLive = options.student !== undefined || options.studentEndpoint !== undefined;
  if (given.epochs !== undefined && options.warmupSteps !== undefined)
    throw new InputError("--epochs and --warmup-steps exclude each other.", "Each sets the length of the run.");
  if (options.freezeHead && options.tune === "head")
    throw new InputError("--freeze-head leaves --tune head nothing to train.", "Use --tune lora or --tune full.");
  const hasTestTemperatures = options.testTemperatures !== undefined;
  const settings = { ...options, temperatures, testTemperatures, hasTestTemperatures, isLive };
  if (options.joint) checkJoint(settings);
  const has = (key: string): boolean => ((given as Record<string, unknown>)[key] ?? false) !== false;
  checkNeeds(has, [[Object.keys(jointOptions), options.joint, "--joint"]]);
  const unsampled = isLive ? [] : Object.keys(liveOptions);
  const ignored = unsampled.filter((key) => given[key as keyof typeof liveOptions] !== undefined).map(flagName);
  if (ignored.length > 0)
    warn(call, `Without --student or --student-endpoint, nothing is sampled: ignoring ${ignored.join(", ")}.`);

  const shared = sharedWithout(TrainCriticOptions, [...unsampled, ...(options.joint ? [] : Object.keys(jointOptions))]);
  const result = await runCriticTraining(settings, { shared, check: quickChecks, report: jointReport }, call);
  return { ...result, findings: await afterCriticTraining(result, listed) };
}

function checkJoint(options: CriticOptions): void {
  const { student, studentEndpoint, temperatures, samples, topP, studentWarmup, warmupSteps } = options;
  if (student === undefined || studentEndpoint !== undefined)
    throw new InputError("--joint trains the student, so it needs a local --student and no --student-endpoint.");
  if (temperatures.length > 1 || temperatures[0]! < 0.01 || samples < 2 || topP < 1) {
    const remedy = "Give --samples of 2 or more and one temperature above 0, and leave --top-p out.";
    throw new InputError("--joint compares replies that are sampled from the student's whole distribution.", remedy);
  }
  if (studentWarmup && warmupSteps === 0)
    throw new InputError("--student-warmup takes place in the warm-up, and --warmup-steps is 0.");
}

export function criticSummary(result: TrainCriticResult): string {
  const { dAcc, dAccSmoothed, truncatedShare, bestStep, steps, accuracyByTemperature } = result;
  const lines = trainingLines(result);
  if (accuracyByTemperature.length > 1) {
    for (const { temperature, accuracy, interval, pairs, lengthBaseline } of accuracyByTemperature) {
      const figure = `${percent(accuracy)} (${percent(interval[0])} to ${percent(interval[1])})`;
      lines.push(
        `  At temperature ${temperature}: ${figure} on ${counted(pairs, "pair")}; length baseline ${percent(lengthBaseline)}`,
      );
    }
  }
  if (bestStep !== null && steps > 0)
    lines.push(`Kept step ${bestStep}, the best on this test set. That choice makes its accuracy optimistic.`);
  if (dAcc !== null) lines.push(`d_acc on the last batch: ${percent(dAcc)} (smoothed ${percent(dAccSmoothed!)})`);
  if (truncatedShare !== null)
    lines.push(`The token limit cut off ${percent(truncatedShare)} of the training samples.`);
  if (result.joint) {
    const { warmupSteps, student, report, kl, length, warnings } = result.joint;
    lines.push(
      `${counted(warmupSteps, "warm-up step")}, then ${counted(steps - warmupSteps, "joint step")}. The last had a KL of ${kl.toFixed(4)} and replies of ${length.toFixed(1)} tokens.`,
      ...warnings.map((warning) => `Warning: ${warning}`),
      `The student is in ${student}. Report: ${report}`,
    );
  }
  return [...lines, ...closingLines(result, "")].join("\n");
}

export const command = defineCommand({
  options: TrainCriticOptions,
  example: "--data teacher.jsonl --student HuggingFaceTB/SmolLM2-135M-Instruct --out runs/critic",
  aliases: { temperatures: ["temperature"], testTemperatures: ["testTemperature"] },
  run: trainCritic,
  summary: criticSummary,
});

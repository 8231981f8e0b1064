import type { z } from "zod";
import { demo, DemoOptions } from "../commands/demo.js";
import { evalReward, EvalRewardOptions } from "../commands/eval-reward.js";
import { generate, GenerateOptions } from "../commands/generate.js";
import { inspect, InspectOptions } from "../commands/inspect.js";
import { merge, MergeOptions } from "../commands/merge.js";
import { score, ScoreOptions } from "../commands/score.js";
import { trainReward, TrainRewardOptions } from "../commands/train-reward.js";
import { demoSummary, evaluationSummary, inspectionSummary, trainingSummary } from "./summaries.js";

export interface CommandSpec<Result = unknown> {
  /** One word, or a group's name and one more. */
  name: string;
  summary: string;
  example: string;
  schema: z.ZodObject;
  /** The option that is given without a flag. */
  argument?: string;
  run(options: never): Promise<Result>;
  print(result: Result): string;
}

export const GROUPS: Record<string, string> = { train: "Train a model", eval: "Measure a model on labelled data" };

const command = <Result>(spec: CommandSpec<Result>): CommandSpec => spec;

export const COMMANDS = [
  command({
    name: "demo",
    summary: "Train a reward model on bundled examples, and rank answers with it",
    example: "",
    schema: DemoOptions,
    run: demo,
    print: demoSummary,
  }),
  command({
    name: "train reward",
    summary: "Train a reward model on preferences or ratings",
    example: "--data pairs.jsonl --out runs/reward",
    schema: TrainRewardOptions,
    run: trainReward,
    print: trainingSummary,
  }),
  command({
    name: "eval reward",
    summary: "Measure a reward model's accuracy, beside the length baseline",
    example: "--model runs/reward --data test.jsonl",
    schema: EvalRewardOptions,
    run: evalReward,
    print: evaluationSummary,
  }),
  command({
    name: "score",
    summary: "Print a reward model's score for each row",
    example: "--model runs/reward --data responses.jsonl",
    schema: ScoreOptions,
    run: score,
    print: ({ scores }) => scores.map((value) => value.toFixed(6)).join("\n"),
  }),
  command({
    name: "generate",
    summary: "Write a reply, or the best of several by a reward model",
    example: '--prompt "Why is the sky blue?" --best-of 8 --reward-model runs/reward',
    schema: GenerateOptions,
    run: generate,
    print: ({ text }) => text,
  }),
  command({
    name: "merge",
    summary: "Turn a reward model's adapter into a whole model",
    example: "--model runs/reward --out runs/merged",
    schema: MergeOptions,
    run: merge,
    print: ({ out }) => `Saved to ${out}`,
  }),
  command({
    name: "inspect",
    summary: "Say what a data file, a model or a run holds",
    example: "pairs.jsonl",
    schema: InspectOptions,
    argument: "path",
    run: inspect,
    print: inspectionSummary,
  }),
];

/// <reference lib="esnext.disposable" preserve="true" />
export { InputError } from "./base/errors.js";
export type { Call, Progress } from "./base/progress.js";
export type { Message, Text } from "./base/text.js";
export { demo, type DemoOptions, type DemoResult } from "./commands/demo.js";
export { evalReward, type EvalRewardOptions, type EvalRewardResult } from "./commands/eval-reward.js";
export { generate, type GenerateOptions, type GenerateResult } from "./commands/generate.js";
export { inspect, type InspectOptions, type InspectResult } from "./commands/inspect.js";
export { type GeneratorOptions, type LoadedGenerator, loadGenerator } from "./commands/load-generator.js";
export { type LoadedScorer, loadScorer, type ScorerOptions } from "./commands/load-scorer.js";
export { merge, type MergeOptions } from "./commands/merge.js";
export { score, type ScoreOptions, type ScoreResult } from "./commands/score.js";
export { trainReward, type TrainRewardOptions, type TrainRewardResult } from "./commands/train-reward.js";
export type { Sample, Sampling, Score, Scorer, TextGenerator } from "./inference/types.js";
export type { Evaluation } from "./reward/metrics.js";
export type { Ranked } from "./reward/scorer.js";

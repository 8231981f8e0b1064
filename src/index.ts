/// <reference lib="esnext.disposable" preserve="true" />
export type { AuditResult } from "./audit/result.js";
export type { Rung, Verdict } from "./audit/types.js";
export type { Finding } from "./base/finding.js";
export { InputError } from "./base/errors.js";
export type { Call, Progress } from "./base/progress.js";
export {
  type Message,
  type MessageInput,
  type Text,
  type TextInput,
  type Tool,
  type ToolCall,
  withTools,
} from "./base/text.js";
export { audit, type AuditOptions } from "./commands/audit/audit.js";
export { demo, type DemoOptions, type DemoResult } from "./commands/reward/demo.js";
export { evalReward, type EvalRewardOptions, type EvalRewardResult } from "./commands/reward/eval.js";
export { generate, type GenerateOptions, type GenerateResult } from "./commands/policy/generate.js";
export { inspect, type InspectOptions } from "./commands/tools/inspect.js";
export type { InspectResult } from "./inspect/inspect.js";
export { type GeneratorOptions, type LoadedGenerator, loadGenerator } from "./commands/shared/load-generator.js";
export { type LoadedScorer, loadScorer, type ScorerOptions } from "./commands/shared/load-scorer.js";
export { merge, type MergeOptions, type MergeResult } from "./commands/tools/merge.js";
export { worker, type WorkerOptions, type WorkerResult } from "./commands/tools/worker.js";
export { score, type ScoreOptions, type ScoreResult } from "./commands/reward/score.js";
export type { ScoreFileResult } from "./reward/scoring/score-file.js";
export { type RewardServer, serve, type ServeOptions } from "./commands/reward/serve.js";
export type { TrainCriticResult } from "./critic/train.js";
export { trainCritic, type TrainCriticOptions } from "./commands/critic/train.js";
export { debias, type DebiasOptions } from "./commands/reward/debias.js";
export type { DebiasResult } from "./reward/correction/debias.js";
export { trainReward, type TrainRewardOptions, type TrainRewardResult } from "./commands/reward/train.js";
export type { TrainPolicyResult } from "./commands/policy/methods.js";
export { trainPolicy, type TrainPolicyOptions } from "./commands/policy/train.js";
export type { RewardFunction } from "./policy/reward-source.js";
export type {
  Beams,
  Comparison,
  ResponsePair,
  Sample,
  Sampling,
  Score,
  ScoreFunction,
  Scorer,
  ScorerCost,
  ScorerRow,
  TextGenerator,
} from "./inference/types.js";
export type { Evaluation } from "./reward/metrics.js";
export type { Ranked } from "./reward/scorer.js";
export type { CollectLatentResult } from "./latent/collection-job.js";
export { collectLatent, type CollectLatentOptions } from "./commands/latent/collect.js";
export { evalFirstError, type EvalFirstErrorResult, evalPrm, type EvalPrmOptions } from "./commands/latent/eval-prm.js";
export type { EvalPrmResult } from "./latent/prm/evaluate.js";
export { gradeAnswers, type GradeAnswersOptions } from "./commands/latent/grade-answers.js";
export type { GradeAnswersResult } from "./grading/grade-rows.js";
export { solve, type SolveOptions } from "./commands/latent/solve.js";
export type { SolveResult } from "./latent/solve.js";
export { trainPrm, type TrainPrmOptions } from "./commands/latent/train-prm.js";
export type { TrainPrmResult } from "./steps/train.js";
export type { CollectStepsResult } from "./steps/collect.js";
export { collectSteps, type CollectStepsOptions } from "./commands/steps/collect.js";
export { type Attempt, type Grade, gradeAnswer, type Grader } from "./grading/answers.js";
export { readCollection } from "./latent/files/read.js";
export type { LatentNode, LatentQuestion, Rollout } from "./latent/types.js";
export type { CollectResponsesResult } from "./critic/collect.js";
export { collectResponses, type CollectResponsesOptions } from "./commands/critic/collect.js";
export { gradeShots, type GradeShotsOptions } from "./commands/selector/grade-shots.js";
export type { GradeShotsResult } from "./selector/regrade.js";
export { gradeVqa, type GradeVqaOptions } from "./commands/selector/grade-vqa.js";
export type { GradeVqaResult } from "./grading/vqa/accuracy-report.js";
export { type GenerationGrade, gradeGeneration, type GradingRule } from "./grading/vqa/metric.js";
export { readRlFile, type RlFile, type RlQuery } from "./selector/files/rl-file.js";
export {
  type LoadedSelector,
  loadSelector,
  select,
  type SelectOptions,
  type SelectorOptions,
  type SelectorQuery,
} from "./commands/selector/select.js";
export type { SelectResult } from "./selector/select.js";
export type { TrainSelectorOptions } from "./commands/selector/train.js";
export { trainSelector } from "./commands/selector/train.js";
export type { TrainSelectorResult } from "./selector/training/train.js";
export { collectShotBeams, type CollectShotBeamsOptions } from "./commands/selector/collect-beams.js";
export type { CollectShotBeamsResult } from "./selector/pipeline/beam-stage.js";
export type { CollectShotsOptions } from "./commands/selector/collect-shots.js";
export { collectShots } from "./commands/selector/collect-shots.js";
export type { CollectShotsResult } from "./selector/pipeline/collect.js";
export { evalSelector, type EvalSelectorOptions } from "./commands/selector/eval.js";
export type { EvalSelectorResult } from "./selector/evaluation/evaluate.js";
export type { Answerer } from "./selector/answering/answerer.js";
export type { ShotPrompt } from "./selector/types.js";

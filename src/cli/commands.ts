import type { z } from "zod";
import { CollectLatentOptions } from "../commands/collect-latent-settings.js";
import { collectLatent } from "../commands/collect-latent.js";
import { CollectResponsesOptions } from "../commands/collect-responses-options.js";
import { collectResponses } from "../commands/collect-responses.js";
import { collectShotBeams, CollectShotBeamsOptions } from "../commands/collect-shot-beams.js";
import { CollectShotsOptions } from "../commands/collect-shots-options.js";
import { collectShots } from "../commands/collect-shots.js";
import { demo, DemoOptions } from "../commands/demo.js";
import { evalPrm, EvalPrmOptions } from "../commands/eval-prm.js";
import { evalReward, EvalRewardOptions } from "../commands/eval-reward.js";
import { evalSelector, EvalSelectorOptions } from "../commands/eval-selector.js";
import { generate, GenerateOptions } from "../commands/generate.js";
import { gradeAnswers, GradeAnswersOptions } from "../commands/grade-answers.js";
import { gradeShots, GradeShotsOptions } from "../commands/grade-shots.js";
import { gradeVqa, GradeVqaOptions } from "../commands/grade-vqa.js";
import { inspect, InspectOptions } from "../commands/inspect.js";
import { merge, MergeOptions } from "../commands/merge.js";
import { score, ScoreOptions } from "../commands/score.js";
import { select, SelectOptions } from "../commands/select.js";
import { serve, ServeOptions } from "../commands/serve.js";
import { solve, SolveOptions } from "../commands/solve.js";
import { TrainCriticOptions } from "../commands/train-critic-options.js";
import { trainCritic } from "../commands/train-critic.js";
import { TrainPolicyOptions } from "../commands/train-policy-options.js";
import { trainPolicy } from "../commands/train-policy.js";
import { trainPrm, TrainPrmOptions } from "../commands/train-prm.js";
import { trainReward, TrainRewardOptions } from "../commands/train-reward.js";
import { TrainSelectorOptions } from "../commands/train-selector-options.js";
import { trainSelector } from "../commands/train-selector.js";
import { worker, WorkerOptions } from "../commands/worker.js";
import { counted } from "../reward/data/counts.js";
import { AuditFlags, auditStatus, runAuditCommand } from "./audit-command.js";
import { auditSummary } from "./audit-summary.js";
import { criticSummary } from "./critic-summary.js";
import { gradeSummary } from "./grade-summary.js";
import { collectingSummary, solutionSummary } from "./latent-summaries.js";
import { policySummary } from "./policy-summary.js";
import { prmEvaluationSummary, prmTrainingSummary } from "./prm-summaries.js";
import { responsesSummary } from "./responses-summary.js";
import { selectionSummary, selectorTrainingSummary } from "./selector-training-summaries.js";
import { selectorEvaluationSummary, shotBeamsSummary, shotsSummary } from "./shot-collection-summaries.js";
import { demoSummary, evaluationSummary, inspectionSummary, trainingSummary } from "./summaries.js";
import { regradingSummary, vqaSummary } from "./vqa-summaries.js";

export interface CommandSpec<Result = unknown> {
  /** One word, or a group's name and one more. */
  name: string;
  summary: string;
  example: string;
  schema: z.ZodObject;
  /** The option that is given without a flag. */
  argument?: string;
  /** By option, its other names. */
  aliases?: Record<string, string[]>;
  run(options: never): Promise<Result>;
  print(result: Result): string;
  /** The exit status of a run that ended, if it can be other than 0. */
  status?(result: Result, options: never): number;
}

export const GROUPS: Record<string, string> = {
  collect: "Gather scored attempts",
  train: "Train a model",
  eval: "Measure a model on labelled data",
  grade: "Mark answers right or wrong",
};

const command = <Result>(spec: CommandSpec<Result>): CommandSpec => spec;

export const COMMANDS = [
  command({
    name: "demo",
    summary: "Train a reward model on bundled examples, rank answers with it, and audit it",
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
    name: "train critic",
    summary: "Train a reward model to put a teacher's responses above a student's",
    example: "--data teacher.jsonl --student HuggingFaceTB/SmolLM2-135M-Instruct --out runs/critic",
    schema: TrainCriticOptions,
    aliases: { temperatures: ["temperature"], testTemperatures: ["testTemperature"] },
    run: trainCritic,
    print: criticSummary,
  }),
  command({
    name: "train policy",
    summary: "Fine-tune a language model on scored responses, or by GRPO on a reward",
    example: "--method grpo --data prompts.jsonl --reward-model runs/reward --out runs/policy",
    schema: TrainPolicyOptions,
    run: trainPolicy,
    print: policySummary,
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
    name: "audit",
    summary: "Say why a reward model fails, or what shortcuts its data holds",
    example: "--model runs/critic --data train.jsonl --eval-data test.jsonl",
    schema: AuditFlags,
    run: runAuditCommand,
    print: auditSummary,
    status: auditStatus,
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
    name: "serve",
    summary: "Serve a reward model over HTTP, to OpenRLHF, verl or your own code",
    example: "--model runs/reward --port 8000",
    schema: ServeOptions,
    // The result is printed once the server is ready, and the server keeps the process alive until the signal.
    run: serve,
    print: ({ url }) => `Serving at ${url}`,
  }),
  command({
    name: "generate",
    summary: "Write a reply: sampled, by beam search, or the best of several by a reward model",
    example: '--prompt "Why is the sky blue?" --best-of 8 --reward-model runs/reward',
    schema: GenerateOptions,
    run: generate,
    print: ({ text }) => text,
  }),
  command({
    name: "merge",
    summary: "Turn an adapter into a whole model, or the folders of shards into one collection",
    example: "--model runs/reward --out runs/merged",
    schema: MergeOptions,
    run: merge,
    print: ({ out, items }) => `Saved ${items === undefined ? "" : `${counted(items, "item")} `}to ${out}`,
  }),
  command({
    name: "collect responses",
    summary: "Sample a student's responses beside a teacher's, and set a fixed test set aside",
    example: "--data prompts.jsonl --student HuggingFaceTB/SmolLM2-135M-Instruct --out runs/responses",
    schema: CollectResponsesOptions,
    aliases: { student: ["model"], studentEndpoint: ["endpoint"], temperatures: ["temperature"] },
    run: collectResponses,
    print: responsesSummary,
  }),
  command({
    name: "collect latent",
    summary: "Grow trees of latent thoughts, and label each node by the answers below it",
    example: "--model HuggingFaceTB/SmolLM2-135M-Instruct --task arithmetic --branching 4,2,2 --collect-prm-data",
    schema: CollectLatentOptions,
    aliases: { model: ["modelName"], out: ["prmOutputDir"], promptMode: ["prompt"] },
    run: collectLatent,
    print: collectingSummary,
  }),
  command({
    name: "train prm",
    summary: "Train a process reward model on latent trees",
    example: "--data output/prm_data --out runs/prm",
    schema: TrainPrmOptions,
    run: trainPrm,
    print: prmTrainingSummary,
  }),
  command({
    name: "eval prm",
    summary: "Compare a process reward model's choice of leaf with the majority vote",
    example: "--model runs/prm --data output/prm_data",
    schema: EvalPrmOptions,
    run: evalPrm,
    print: prmEvaluationSummary,
  }),
  command({
    name: "solve",
    summary: "Answer a question with a latent tree that a PRM prunes",
    example: '--prm runs/prm --question "Ana has 7 pens and buys 5 more. How many has she now?"',
    schema: SolveOptions,
    aliases: { model: ["modelName"], prm: ["rewardModel"] },
    run: solve,
    print: solutionSummary,
  }),
  command({
    name: "collect shot-beams",
    summary: "Search each query's pool for the examples that help an answering model most",
    example: "--data train.csv --pool-size 8 --beam-width 2 --sample-num 100 --out results/intents",
    schema: CollectShotBeamsOptions,
    aliases: { model: ["vqaModel"] },
    run: collectShotBeams,
    print: shotBeamsSummary,
  }),
  command({
    name: "collect shots",
    summary: "Grade the answers that proposed examples lead to, as RL data for a selector",
    example: "--train_ques_path questions.json --train_ann_path annotations.json --images images --strict_eval",
    schema: CollectShotsOptions,
    aliases: { model: ["vqaModel"], suffix: ["outputSuffix"], selector: ["sftCkpt"] },
    run: collectShots,
    print: shotsSummary,
  }),
  command({
    name: "train selector",
    summary: "Train an example selector on beam data, or further on an RL file's rewards",
    example: "--rl-data rl_data.json --selector runs/v2 --out runs/v3",
    schema: TrainSelectorOptions,
    run: trainSelector,
    print: selectorTrainingSummary,
  }),
  command({
    name: "eval selector",
    summary: "Compare selectors with random and retrieved examples on held-out queries",
    example: "--selector results/intents/model_cpk/v2 --selector results/intents/model_cpk/v3 --shots 2",
    schema: EvalSelectorOptions,
    aliases: { model: ["vqaModel"] },
    run: evalSelector,
    print: selectorEvaluationSummary,
  }),
  command({
    name: "select",
    summary: "Pick the solved examples to put before a new question",
    example: '--selector runs/v3 --question "My card has not arrived yet"',
    schema: SelectOptions,
    run: select,
    print: selectionSummary,
  }),
  command({
    name: "worker",
    summary: "Do the items of collect commands that were given --queue",
    example: "--queue redis://localhost:6379 --model models/student",
    schema: WorkerOptions,
    aliases: { model: ["student", "modelName", "vqaModel"], endpoint: ["studentEndpoint"] },
    run: worker,
    print: ({ items, failed }) => `Items finished: ${items}. Failed: ${failed}.`,
  }),
  command({
    name: "grade answers",
    summary: "Compare the answer in each response with its gold",
    example: "--data answers.jsonl",
    schema: GradeAnswersOptions,
    run: gradeAnswers,
    print: gradeSummary,
  }),
  command({
    name: "grade vqa",
    summary: "Score short answers by VQA accuracy",
    example: "--predictions predictions.json --annotations annotations.json",
    schema: GradeVqaOptions,
    aliases: { data: ["predictions"], variant: ["metric"] },
    run: gradeVqa,
    print: vqaSummary,
  }),
  command({
    name: "grade shots",
    summary: "Grade the generations in an RL file again, with no model",
    example: "--data rl_data.json --out regraded.json --metric official",
    schema: GradeShotsOptions,
    aliases: { metric: ["variant"] },
    run: gradeShots,
    print: regradingSummary,
  }),
  command({
    name: "inspect",
    summary: "Say what a data file, a model, a run or a latent collection holds",
    example: "pairs.jsonl",
    schema: InspectOptions,
    argument: "path",
    run: inspect,
    print: inspectionSummary,
  }),
];

import { type CommandSpec, implementation } from "./spec.js";

export const LATENT_COMMANDS: CommandSpec[] = [
  {
    name: "collect latent",
    summary: "Grow trees of latent thoughts, and label each node by the answers below it",
    example: "--model HuggingFaceTB/SmolLM2-135M-Instruct --task arithmetic --branching 4,2,2 --collect-prm-data",
    aliases: { model: ["modelName"], out: ["prmOutputDir"], promptMode: ["prompt"] },
    async load() {
      const { CollectLatentOptions } = await import("../../commands/collect-latent-settings.js");
      const { collectLatent } = await import("../../commands/collect-latent.js");
      const { collectingSummary } = await import("../latent-summaries.js");
      return implementation(CollectLatentOptions, collectLatent, collectingSummary);
    },
  },
  {
    name: "train prm",
    summary: "Train a process reward model on latent trees",
    example: "--data output/prm_data --out runs/prm",
    async load() {
      const { TrainPrmOptions, trainPrm } = await import("../../commands/train-prm.js");
      const { prmTrainingSummary } = await import("../prm-summaries.js");
      return implementation(TrainPrmOptions, trainPrm, prmTrainingSummary);
    },
  },
  {
    name: "eval prm",
    summary: "Compare a process reward model's choice of leaf with the majority vote",
    example: "--model runs/prm --data output/prm_data",
    async load() {
      const { EvalPrmOptions, evalPrm } = await import("../../commands/eval-prm.js");
      const { prmEvaluationSummary } = await import("../prm-summaries.js");
      return implementation(EvalPrmOptions, evalPrm, prmEvaluationSummary);
    },
  },
  {
    name: "solve",
    summary: "Answer a question with a latent tree that a PRM prunes",
    example: '--prm runs/prm --question "Ana has 7 pens and buys 5 more. How many has she now?"',
    aliases: { model: ["modelName"], prm: ["rewardModel"] },
    async load() {
      const { SolveOptions, solve } = await import("../../commands/solve.js");
      const { solutionSummary } = await import("../latent-summaries.js");
      return implementation(SolveOptions, solve, solutionSummary);
    },
  },
  {
    name: "grade answers",
    summary: "Compare the answer in each response with its gold",
    example: "--data answers.jsonl",
    async load() {
      const { GradeAnswersOptions, gradeAnswers } = await import("../../commands/grade-answers.js");
      const { gradeSummary } = await import("../grade-summary.js");
      return implementation(GradeAnswersOptions, gradeAnswers, gradeSummary);
    },
  },
];

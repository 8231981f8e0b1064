import { type CommandSpec, implementation } from "./spec.js";

export const SELECTOR_COMMANDS: CommandSpec[] = [
  {
    name: "collect shot-beams",
    summary: "Search each query's pool for the examples that help an answering model most",
    example: "--data train.csv --pool-size 8 --beam-width 2 --sample-num 100 --out results/intents",
    aliases: { model: ["vqaModel"] },
    async load() {
      const { CollectShotBeamsOptions, collectShotBeams } = await import("../../commands/collect-shot-beams.js");
      const { shotBeamsSummary } = await import("../shot-collection-summaries.js");
      return implementation(CollectShotBeamsOptions, collectShotBeams, shotBeamsSummary);
    },
  },
  {
    name: "collect shots",
    summary: "Grade the answers that proposed examples lead to, as RL data for a selector",
    example: "--train_ques_path questions.json --train_ann_path annotations.json --images images --strict_eval",
    aliases: { model: ["vqaModel"], suffix: ["outputSuffix"], selector: ["sftCkpt"] },
    async load() {
      const { CollectShotsOptions } = await import("../../commands/collect-shots-options.js");
      const { collectShots } = await import("../../commands/collect-shots.js");
      const { shotsSummary } = await import("../shot-collection-summaries.js");
      return implementation(CollectShotsOptions, collectShots, shotsSummary);
    },
  },
  {
    name: "train selector",
    summary: "Train an example selector on beam data, or further on an RL file's rewards",
    example: "--rl-data rl_data.json --selector runs/v2 --out runs/v3",
    async load() {
      const { TrainSelectorOptions } = await import("../../commands/train-selector-options.js");
      const { trainSelector } = await import("../../commands/train-selector.js");
      const { selectorTrainingSummary } = await import("../selector-summaries.js");
      return implementation(TrainSelectorOptions, trainSelector, selectorTrainingSummary);
    },
  },
  {
    name: "eval selector",
    summary: "Compare selectors with random and retrieved examples on held-out queries",
    example: "--selector results/intents/model_cpk/v2 --selector results/intents/model_cpk/v3 --shots 2",
    aliases: { model: ["vqaModel"] },
    async load() {
      const { EvalSelectorOptions, evalSelector } = await import("../../commands/eval-selector.js");
      const { selectorEvaluationSummary } = await import("../shot-collection-summaries.js");
      return implementation(EvalSelectorOptions, evalSelector, selectorEvaluationSummary);
    },
  },
  {
    name: "select",
    summary: "Pick the solved examples to put before a new question",
    example: '--selector runs/v3 --question "My card has not arrived yet"',
    async load() {
      const { SelectOptions, select } = await import("../../commands/select.js");
      const { selectionSummary } = await import("../selector-summaries.js");
      return implementation(SelectOptions, select, selectionSummary);
    },
  },
  {
    name: "grade vqa",
    summary: "Score short answers by VQA accuracy",
    example: "--predictions predictions.json --annotations annotations.json",
    aliases: { data: ["predictions"], variant: ["metric"] },
    async load() {
      const { GradeVqaOptions, gradeVqa } = await import("../../commands/grade-vqa.js");
      const { vqaSummary } = await import("../vqa-summaries.js");
      return implementation(GradeVqaOptions, gradeVqa, vqaSummary);
    },
  },
  {
    name: "grade shots",
    summary: "Grade the generations in an RL file again, with no model",
    example: "--data rl_data.json --out regraded.json --metric official",
    aliases: { metric: ["variant"] },
    async load() {
      const { GradeShotsOptions, gradeShots } = await import("../../commands/grade-shots.js");
      const { regradingSummary } = await import("../vqa-summaries.js");
      return implementation(GradeShotsOptions, gradeShots, regradingSummary);
    },
  },
];

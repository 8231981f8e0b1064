import { type CommandSpec, implementation } from "./spec.js";

export const RESPONSE_COMMANDS: CommandSpec[] = [
  {
    name: "generate",
    summary: "Write a reply: sampled, by beam search, or the best of several by a reward model",
    example: '--prompt "Why is the sky blue?" --best-of 8 --reward-model runs/reward',
    async load() {
      const { GenerateOptions, generate } = await import("../../commands/generate.js");
      return implementation(GenerateOptions, generate, ({ text }) => text);
    },
  },
  {
    name: "collect responses",
    summary: "Sample a student's responses beside a teacher's, and set a fixed test set aside",
    example: "--data prompts.jsonl --student HuggingFaceTB/SmolLM2-135M-Instruct --out runs/responses",
    aliases: { student: ["model"], studentEndpoint: ["endpoint"], temperatures: ["temperature"] },
    async load() {
      const { CollectResponsesOptions } = await import("../../commands/collect-responses-options.js");
      const { collectResponses } = await import("../../commands/collect-responses.js");
      const { responsesSummary } = await import("../responses-summary.js");
      return implementation(CollectResponsesOptions, collectResponses, responsesSummary);
    },
  },
  {
    name: "train critic",
    summary: "Train a reward model to put a teacher's responses above a student's",
    example: "--data teacher.jsonl --student HuggingFaceTB/SmolLM2-135M-Instruct --out runs/critic",
    aliases: { temperatures: ["temperature"], testTemperatures: ["testTemperature"] },
    async load() {
      const { TrainCriticOptions } = await import("../../commands/train-critic-options.js");
      const { trainCritic } = await import("../../commands/train-critic.js");
      const { criticSummary } = await import("../critic-summary.js");
      return implementation(TrainCriticOptions, trainCritic, criticSummary);
    },
  },
  {
    name: "train policy",
    summary: "Fine-tune a language model on scored responses, or by GRPO on a reward",
    example: "--method grpo --data prompts.jsonl --reward-model runs/reward --out runs/policy",
    async load() {
      const { TrainPolicyOptions } = await import("../../commands/train-policy-options.js");
      const { trainPolicy } = await import("../../commands/train-policy.js");
      const { policySummary } = await import("../policy-summary.js");
      return implementation(TrainPolicyOptions, trainPolicy, policySummary);
    },
  },
];

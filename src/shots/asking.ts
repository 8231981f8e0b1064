import type { GradingRule } from "../grading/vqa.js";
import { buildPrompt, systemMessage } from "./prompt.js";
import type { Item, ShotPrompt } from "./types.js";

/** What collection and evaluation share, so that both prompt and grade alike. */
export interface Asking {
  train: readonly Item[];
  labels?: readonly string[];
  rule: GradingRule;
  /** By global index: the file that has the item's answers. */
  answerSources: readonly ("train" | "val" | "plain" | "fallback" | "none")[];
}

/** `examples` are global indices. */
export function promptFor({ train, labels }: Asking, examples: readonly number[], query: Item): ShotPrompt {
  const shown = examples.map((index) => train[index]!);
  return buildPrompt(systemMessage(labels), shown, query);
}

export function ruleFor({ rule, answerSources }: Asking, index: number): GradingRule {
  return answerSources[index] === "fallback" ? { ...rule, metric: "fallback" } : rule;
}

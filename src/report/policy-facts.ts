import { percent } from "../base/numbers.js";
import { counted } from "../base/words.js";
import type { Gain, GrpoComparison } from "../policy/grpo-evaluation.js";
import { between, type Fact } from "./figures.js";

function change({ value, interval: [low, high] }: Gain, show: (value: number) => string): string {
  const signed = (own: number): string => `${own > 0 ? "+" : ""}${show(own)}`;
  const verdict = low > 0 || high < 0 ? "" : ", which may be no change";
  return `${signed(value)}, 95% interval ${signed(low)} to ${signed(high)}${verdict}`;
}

/** A bootstrap over fewer is far too narrow: over one prompt, its interval has no width. */
const LEAST_FOR_BOOTSTRAP = 10;

const points = (share: number): string => (100 * share).toFixed(1);

/** Before and after, on the held-out prompts. */
export function comparisonFacts({
  prompts,
  before,
  after,
  rewardGain,
  accuracyGain,
  baseline,
  bothAnswered,
}: GrpoComparison): Fact[] {
  const both = (
    key: Exclude<keyof typeof before, "interval" | "rewardInterval">,
    show: (value: number) => string,
  ): string => `${show(before[key]!)} → ${show(after[key]!)}`;
  const fine = (value: number): string => value.toFixed(3);
  const facts: (Fact | undefined)[] = [
    accuracyGain && {
      name: "Accuracy",
      value: both("accuracy", percent),
      note: `points: ${change(accuracyGain, points)}; after: ${between(after.interval!)}`,
    },
    accuracyGain && { name: "Baseline", value: percent(baseline!), note: "always the most frequent answer" },
    accuracyGain && { name: "No answer", value: both("noAnswerShare", percent) },
    bothAnswered && {
      name: "Accuracy where both answered",
      value: `${percent(bothAnswered.before)} → ${percent(bothAnswered.after)}`,
      note: `${counted(bothAnswered.prompts, "prompt")}; points: ${change(bothAnswered.gain, points)}`,
    },
    {
      name: "Reward",
      value: both("reward", fine),
      note: prompts < LEAST_FOR_BOOTSTRAP ? "too few prompts for an interval" : change(rewardGain, fine),
    },
    { name: "Length", value: both("length", (tokens) => tokens.toFixed(1)), note: "tokens" },
    { name: "Cut off", value: both("truncatedShare", percent) },
  ];
  return facts.filter((fact) => fact !== undefined);
}

import { evaluateScores, type Evaluation } from "../reward/metrics.js";
import type { CriticPrompt } from "./prompts.js";

export type TemperatureAccuracy = { temperature: number } & Pick<
  Evaluation,
  "accuracy" | "interval" | "lengthBaseline" | "lengthRule" | "prompts" | "pairs"
>;

/** From the lowest temperature up. Samples whose row gives none are in no entry. */
export function accuracyByTemperature(
  test: readonly CriticPrompt[],
  scores: readonly number[][],
  trainedRule?: Evaluation["lengthRule"],
): TemperatureAccuracy[] {
  const found = new Set(test.flatMap(({ pairs }) => pairs.flatMap(({ row }) => row.sampling.temperature ?? [])));
  return [...found]
    .sort((a, b) => a - b)
    .map((temperature) => {
      const narrowed = test.map((prompt) => ({
        ...prompt,
        pairs: prompt.pairs.filter(({ row }) => row.sampling.temperature === temperature),
      }));
      const isKept = (_: unknown, index: number): boolean => narrowed[index]!.pairs.length > 0;
      const evaluation = evaluateScores(narrowed.filter(isKept), scores.filter(isKept), { lengthRule: trainedRule });
      const { accuracy, interval, lengthBaseline, lengthRule, prompts, pairs } = evaluation;
      return { temperature, accuracy, interval, lengthBaseline, lengthRule, prompts, pairs };
    });
}

/** The metrics log takes plain numbers only, so intervals and temperatures are spelled out: `accuracy_t0.6`. */
export function testMetrics(test: readonly CriticPrompt[], scores: readonly number[][]): { accuracy: number } {
  const flat = (figures: Omit<TemperatureAccuracy, "temperature">, suffix: string): [string, number][] => [
    [`accuracy${suffix}`, figures.accuracy],
    [`intervalLow${suffix}`, figures.interval[0]],
    [`intervalHigh${suffix}`, figures.interval[1]],
    [`lengthBaseline${suffix}`, figures.lengthBaseline],
  ];
  const evaluation = evaluateScores(test, scores);
  const byTemperature = accuracyByTemperature(test, scores).flatMap((entry) => flat(entry, `T${entry.temperature}`));
  return { ...evaluation, ...Object.fromEntries([...flat(evaluation, ""), ...byTemperature]) };
}

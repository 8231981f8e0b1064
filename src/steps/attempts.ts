// What a model writes for one question, and the labels that follow from it.
import { z } from "zod";
import { mean } from "../base/numbers.js";
import { gradeAnswer } from "../grading/answers.js";
import type { Sample } from "../inference/types.js";
import { unifySpellings } from "../latent/labels.js";
import type { Rollout } from "../latent/types.js";
import { splitSteps, type StepUnit } from "./split.js";
import { NO_PREFIX, type Prefix, prefixText, type Session } from "./writers.js";

const Written = z.object({ text: z.string(), truncated: z.boolean() });
type Written = z.output<typeof Written>;

/** Raw text alone. The rollouts of a branch are what followed its prefix. */
export const Attempts = z.object({
  solutions: z.array(Written).min(1),
  branches: z.array(z.object({ prefix: z.string(), rollouts: z.array(Written) })),
});
export type Attempts = z.output<typeof Attempts>;

export interface Solution {
  steps: string[];
  /** For each step, from 0 to 1. */
  labels: number[];
  /** Only a collection's solutions have it. */
  grade?: Rollout;
}

/** Whether the solutions of a question end unlike. Only then can it teach a PRM to choose. */
export const isMixed = (solutions: readonly Solution[]): boolean =>
  new Set(solutions.map(({ labels }) => labels.at(-1))).size > 1;

/** Samples solutions, and then rollouts from the end of each step but the last. Equal prefixes share their rollouts. */
export async function attemptSteps(
  session: Session,
  { samples, rollouts, stepUnit }: { samples: number; rollouts: number; stepUnit: StepUnit },
): Promise<Attempts> {
  const written = ({ text, finishReason }: Sample, start = 0): Written => ({
    text: text.slice(start),
    truncated: finishReason === "length",
  });
  const solutions = (await session.write([NO_PREFIX], samples))[0]!;
  const inner = solutions.flatMap((of) =>
    splitSteps(of.text, stepUnit)
      .slice(0, -1)
      .map(({ end }): Prefix => ({ of, length: end })),
  );
  const prefixes = [...new Map(inner.map((prefix) => [prefixText(prefix), prefix])).values()];
  const continued = rollouts > 0 ? await session.write(prefixes, rollouts) : [];
  return {
    solutions: solutions.map((solution) => written(solution)),
    branches: continued.map((own, i) => ({
      prefix: prefixText(prefixes[i]!),
      rollouts: own.map((rollout) => written(rollout, prefixes[i]!.length)),
    })),
  };
}

/**
 * Math-Shepherd's soft label: the share of right answers among the texts that go on from a step. Those are its rollouts
 * and the solutions themselves. A last step has its solution's grade. A solution with no text has one empty step.
 */
export function labelSteps({ solutions, branches }: Attempts, gold: string, unit: StepUnit): Required<Solution>[] {
  const grade = (decodedAnswer: string, truncated: boolean): Rollout => {
    const { correct, answer } = gradeAnswer({ gold, response: decodedAnswer, truncated });
    return { decodedAnswer, truncated, extractedAnswer: answer, isCorrect: correct };
  };
  const outcomes = new Map<string, number[]>();
  const add = (prefix: string, { isCorrect }: Rollout): unknown =>
    outcomes.set(prefix, [...(outcomes.get(prefix) ?? []), Number(isCorrect)]);
  for (const { prefix, rollouts } of branches)
    for (const { text, truncated } of rollouts) add(prefix, grade(prefix + text, truncated));

  const graded = solutions.map(({ text, truncated }) => {
    const steps = splitSteps(text, unit);
    return { steps, prefixes: steps.slice(0, -1).map(({ end }) => text.slice(0, end)), grade: grade(text, truncated) };
  });
  unifySpellings(graded.map(({ grade }) => grade));
  for (const { prefixes, grade } of graded) for (const prefix of prefixes) add(prefix, grade);
  return graded.map(({ steps, prefixes, grade }) => ({
    steps: steps.length > 0 ? steps.map(({ text }) => text) : [""],
    labels: [...prefixes.map((prefix) => mean(outcomes.get(prefix)!)), Number(grade.isCorrect)],
    grade,
  }));
}

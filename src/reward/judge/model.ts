import type { Call } from "../../base/progress.js";
import type { Sample, Sampling, Usage } from "../../inference/types.js";
import type { Answer, Question } from "./question.js";
import { findVerdict, type Scale, valueAtStart, valueAtVerdict } from "./verdicts.js";

/** The language model behind a judge: local, or on a server. */
export interface JudgeModel {
  name: string;
  identity: string;
  usage: Usage & { storedAnswers?: number };
  /** In the order of the questions. */
  ask(questions: readonly Question[], scale: Scale, call: Call): Promise<Answer[]>;
}

/** Greedy, with room for a judge that explains itself. A thought gets tokens on top of these. */
export const judgeSampling = (think: boolean): Required<Sampling> => ({
  ...{ samples: 1, temperature: 0, topP: 1, topK: 0, seed: 0 },
  ...{ maxNewTokens: think ? 2048 : 512, think },
});

/** What a judge wrote, without its thought. */
export interface Reply extends Pick<Sample, "text" | "finishReason"> {
  /** The likeliest tokens where its verdict begins, or else where it does, with their log-probabilities. */
  listed?: [string, number][];
}

export function readReply(scale: Scale, { text, finishReason, listed }: Reply): Omit<Answer, "truncated"> {
  const verdict = findVerdict(scale, text, finishReason === "length");
  if (verdict) return { value: (listed && valueAtVerdict(scale, verdict, listed)) ?? verdict.value };
  const value = listed && valueAtStart(scale, listed);
  return value === undefined ? { value: NaN, unparsed: text } : { value };
}

export const reportJudged = (call: Call, done: number, total: number): void =>
  call.onProgress?.({ kind: "advance", task: "Judging", done, total, unit: "verdicts" });

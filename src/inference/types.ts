import type { Call } from "../base/progress.js";
import type { Message, Text, Tool } from "../base/text.js";

export interface Score {
  /** Higher is better. Only differences between responses to one prompt have a meaning, unless it was trained on ratings. */
  score: number;
  /** The text was longer than the model takes, and was cut. */
  truncated: boolean;
  /**
   * From a calibrated model: the chance of a good rating, or if it had only pairs, of being the chosen one of a pair.
   * From a loaded judge: its score on a scale from 0 to 1, by default the chance of Yes, which is not calibrated.
   */
  probability?: number;
  /**
   * A judge's reply in which there was no verdict; it may be empty. `score` is then NaN, which JSON writes as null.
   * Count such a row and leave it out. It is never a low score.
   */
  unparsed?: string;
}

export interface ScorerRow {
  prompt: Text;
  response: Text;
  tools?: Tool[];
}

export interface Scorer {
  /** In row order. Rows that start alike share the work. */
  score(rows: readonly ScorerRow[], call?: Call): Promise<Score[]>;
}

/** A caller's own score for one row. Higher is better. */
export type ScoreFunction = (row: ScorerRow) => number | Promise<number>;

export interface ResponsePair {
  prompt: Text;
  a: Text;
  b: Text;
  tools?: Tool[];
}

/** A pairwise judge's verdicts in both orders. Each number is the chance that `a` is the better response. */
export interface Comparison {
  /** The mean of the two orders, so 0.5 for a judge that goes by position alone. NaN if either order is. */
  preference: number;
  /** With `a` shown first. NaN if that reply held no verdict. */
  aFirst: number;
  /** With `b` shown first. A judge that favours the first position has `aFirst` above `bFirst`. */
  bFirst: number;
  truncated: boolean;
  /** A reply in which there was no verdict, as in `Score`. */
  unparsed?: string;
}

/** What a model has read and written. A server's tokens are those that it reports, so 0 if it reports none. */
export interface Usage {
  inputTokens: number;
  outputTokens: number;
  /** Those that a server answered. */
  requests: number;
}

/** Totals since a scorer was opened. */
export interface ScorerCost extends Usage {
  /** Wall-clock time in which it was scoring. Loading is left out. */
  seconds: number;
  /** A judge's answers that an earlier run had paid for. They add no tokens and no requests. */
  storedAnswers: number;
}

export interface Sampling {
  /** Samples per prompt. */
  samples?: number;
  maxNewTokens?: number;
  /** 0 is greedy. */
  temperature?: number;
  topP?: number;
  topK?: number;
  seed?: number;
  /** Lets a model with a thinking mode use it. */
  think?: boolean;
}

/** Beam search in place of sampling. Only a local model has it. */
export interface Beams {
  /** The width. It gives one reply for each prompt. */
  beams?: number;
  /** α in score / length^α, by which finished beams are compared. */
  lengthPenalty?: number;
  /** The search of the teaching script that docs/policy.md describes, with its defects. */
  literal?: boolean;
}

export interface Sample {
  text: string;
  /** The new tokens, without the one that ended the text. */
  tokenIds: number[];
  finishReason: "stop" | "length";
  /** What a model on a server thought before its answer, as far as the server shows it. */
  reasoning?: string;
  /** The reply as a message, if it calls tools. `text` then spells the calls out. */
  message?: Message;
  /** The temperature that a server used, if it would not take the one that was asked for. */
  temperature?: number;
}

export interface TextGenerator {
  /** The samples of each prompt. A single sample of a single prompt is also streamed, as "text" progress events. */
  generate(prompts: readonly Text[], options?: Sampling & Beams & Call): Promise<Sample[][]>;
}

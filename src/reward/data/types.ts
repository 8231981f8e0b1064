import type { Text } from "../../base/text.js";

/** All the feedback on one prompt. Pairs and ratings point into `responses`, so each response is encoded once. */
export interface PromptGroup {
  prompt: Text;
  /** The prompt was cut from two strings: prompt + response is the original text, to be encoded plain, with no separator. */
  joined: boolean;
  /** Cleaned, distinct, and each used by a pair or a rating. */
  responses: Text[];
  pairs: Pair[];
  ratings: Rating[];
}

export interface Pair {
  chosen: number;
  rejected: number;
  margin: number;
}

export interface Rating {
  response: number;
  /** From 0 (bad) to 1 (good). */
  target: number;
}

export type RowKind = "pair" | "teacher" | "ranked" | "scored" | "rated";

export interface FeedbackCounts {
  rows: number;
  rowsByKind: Record<RowKind, number>;
  /** Distinct prompts in the file. Those with neither a pair nor a rating are counted here but get no group. */
  prompts: number;
  pairs: number;
  ratings: number;
  /** Comparisons skipped because the two scores or ranks are equal. */
  ties: number;
  /** Pairs skipped because their sides are equal after cleaning. */
  identicalPairs: number;
  /** Pairs, identical ones included, in which that side lost an end marker; and ratings whose response lost one. */
  markersRemoved: { chosen: number; rejected: number; rated: number };
  teacherRowsWithoutStudents: number;
}

export interface Feedback {
  groups: PromptGroup[];
  counts: FeedbackCounts;
}

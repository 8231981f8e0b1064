import type { Text } from "../base/text.js";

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
  /** If rows are traced: the indices of those that hold its two sides. */
  rows?: number[];
}

export interface Rating {
  response: number;
  /** From 0 (bad) to 1 (good). */
  target: number;
  /** What the loss adds to the score. */
  offset?: number;
  rows?: number[];
}

/** What became of a row that sets responses against each other. */
export interface RowTrace {
  group: PromptGroup;
  /** The indices of its best responses, in the row's order. One that is in no pair, since its rivals equal it, is -1. */
  chosen: number[];
  rejected: number[];
}

/** What one row says, checked but not yet cleaned. In `values` and `value`, higher is better. */
export type Judgement =
  | { kind: "pair"; prompt: Text; chosen: Text; rejected: Text; margin: number }
  | { kind: "pair"; prompt: undefined; chosen: string; rejected: string; margin: number }
  | { kind: "teacher"; prompt: Text; teacher: Text; students: Text[] }
  // With `sides`, the values only say which side a response is on. Two of one side were never compared.
  | { kind: "ranked"; prompt: Text; responses: Text[]; values: number[]; sides?: { margin: number } }
  | { kind: "scored" | "rated"; prompt: Text; response: Text; value: number };

export type RowKind = Judgement["kind"];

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
  /** Scored rows skipped because their prompt has no other response. */
  loneScores: number;
}

export interface Feedback {
  groups: PromptGroup[];
  counts: FeedbackCounts;
  /** If rows are traced: one entry for each row. */
  traces?: (RowTrace | undefined)[];
}

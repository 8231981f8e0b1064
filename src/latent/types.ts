/** The agents that think in vectors, in order. A node's depth is its agent's index. */
export const AGENTS = ["planner", "critic", "refiner"] as const;

/** `expanded` has children, `graded` is a decoded leaf, and `unexplored` survived but was not chosen as a parent. */
export const NODE_STATUSES = ["expanded", "graded", "unexplored", "pruned", "merged"] as const;

/** What a latent step reads: the last hidden state, or a mix of the likeliest tokens' embeddings. */
export const FEEDBACKS = ["hidden", "soft"] as const;
export type Feedback = (typeof FEEDBACKS)[number];

/** One answer that the judger decoded from a leaf. */
export interface Rollout {
  decodedAnswer: string;
  /** Normalised, so that equal values are equal strings. Null if the text has no answer. */
  extractedAnswer: string | null;
  /** Null if the grader failed. */
  isCorrect: boolean | null;
  /** The text hit the token limit. */
  truncated: boolean;
  /** The mean inner state over the answer's tokens. A file may lack this and the next two. */
  state?: Float32Array;
  /** Of its tokens, at temperature 1. */
  meanLogProbability?: number;
  /** Without the token that ended the text. */
  tokens?: number;
}

/** One agent's latent steps. */
export interface LatentNode {
  /** From 0 within a question, level by level, so a parent's is lower than its children's. */
  id: number;
  /** 0 planner, 1 critic, 2 refiner. */
  agent: number;
  parentId: number | null;
  /** One vector per step: what the model read in place of a token's embedding. */
  latents: Float32Array[];
  /** The state after the last step. */
  hidden: Float32Array;
  /** A decoded leaf's inner state before the judger's first token. A file may lack it. */
  judgerState?: Float32Array;
  /** The heuristic score. It uses no gold. */
  score: number;
  /** The share of right answers below this node (`prm_score` in files). Null if none was graded. */
  label: number | null;
  status: (typeof NODE_STATUSES)[number];
  /** Empty except on graded leaves, and there too in files that kept no text. */
  rollouts: Rollout[];
  temperature?: number;
  diversityStrategy?: string;
  baseScore?: number;
  latentConsistency?: number;
  mergedInto?: number;
  mergedScore?: number;
}

export interface LatentQuestion {
  /** `q_` and the question's index in its split. Other tools' files may repeat ids. */
  id: string;
  question: string;
  goldAnswer: string;
  /** The majority over the leaves' answers. Gold plays no part in it. */
  finalAnswer: string | null;
  isCorrect: boolean;
  /** By rising id. Empty for the `baseline` method, which thinks in text. */
  nodes: LatentNode[];
  /** The `baseline` method's answers, which belong to no node. */
  rollouts?: Rollout[];
}

/** The latent steps of each node from a root down to one node: what a PRM reads. */
export type Chain = readonly (readonly Float32Array[])[];

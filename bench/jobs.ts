// What a contestant reads and prints. Inputs are token ids, so that both sides get the same and neither pays for tokenising.

export interface Group {
  /** A prompt with each of its responses. */
  sequences: number[][];
  promptLength?: number;
  pairs: { chosen: number; rejected: number }[];
}

export type Work =
  | { kind: "product"; rows: number; count: number }
  | { kind: "score"; model: string; prompts: Group[] }
  | { kind: "train"; model: string; prompts: Group[]; batchSize: number; warmUps: number }
  | { kind: "decode"; model: string; newTokens: number }
  | {
      kind: "latent";
      model: string;
      /** Each agent's, and last the judger's. */
      prompts: number[][];
      paths: number;
      steps: number;
      newTokens: number;
      temperature: number;
      topP: number;
    };

export type Job<Kind = Work["kind"]> = Extract<Work, { kind: Kind }> & { threads: number; repeats: number };

export interface Timing {
  seconds: number[];
  peak_mb: number;
  /** The kernel, or the precision and the versions of the libraries. */
  using: string;
}
